//! Names the stubs of the procedure linkage table.
//!
//! Linkers agree on neither the order nor the size of stubs, so each is decoded to find the GOT
//! slot that it jumps through; the relocation of that slot names the function.

use std::ops::Range;
use std::sync::OnceLock;

use foldhash::HashMap;
use object::elf;

use super::dynamic::dynamic_value;
use super::relocations::Relocation;
use super::table::SymbolTable;
use crate::elf::{Elf, SectionInfo};
use crate::intervals::{Intervals, Span};

const SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];

/// Code is in one of the first few. A damaged file may list the same bytes thousands of times.
const MAX_SEGMENTS: usize = 8;

/// The stubs of one object. They are decoded when an address first falls into one of their
/// sections.
pub struct Plt {
    sections: Vec<Range<u64>>,
    stubs: OnceLock<Stubs>,
}

impl Plt {
    pub fn new(elf: &Elf) -> Self {
        if elf.sections.is_empty() {
            let stubs = Stubs::search(elf);
            let starts = stubs.slots.iter().map(|it| it.start);
            let range = starts.min().zip(stubs.slots.iter().map(|it| it.end).max());
            return Self {
                sections: Vec::from_iter(range.map(|it| it.0..it.1)),
                stubs: stubs.into(),
            };
        }
        let sections = elf.sections.iter().filter(|section| section.is_code && is_plt(section));
        Self { sections: sections.map(SectionInfo::range).collect(), stubs: OnceLock::new() }
    }

    pub fn contains(&self, address: u64) -> bool {
        self.sections.iter().any(|section| section.contains(&address))
    }

    /// The stub that holds an address, and the name of the function that it leads to.
    pub fn find<'a>(
        &self,
        elf: &'a Elf,
        symbols: &'a SymbolTable,
        address: u64,
    ) -> Option<(Range<u64>, &'a [u8])> {
        let Stubs { slots, relocations } = self.contains(address).then(|| self.stubs(elf))?;
        let stub = slots.covering(address).next()?;
        Some((stub.start..stub.end, relocations.get(&stub.value)?.name(elf, symbols)?))
    }

    /// The addresses of the stubs that lead to a function.
    pub fn starts(&self, elf: &Elf) -> impl Iterator<Item = u64> {
        let Stubs { slots, relocations } = self.stubs(elf);
        slots.iter().filter(|it| relocations.contains_key(&it.value)).map(|it| it.start)
    }

    fn stubs(&self, elf: &Elf) -> &Stubs {
        self.stubs.get_or_init(|| Stubs::decode(elf))
    }
}

struct Stubs {
    /// Each stub with the address of its GOT slot.
    slots: Intervals<u64>,
    relocations: HashMap<u64, Relocation>,
}

impl Stubs {
    fn decode(elf: &Elf) -> Self {
        let mut stubs = Vec::new();
        for section in elf.sections.iter().filter(|section| is_plt(section)) {
            match elf.architecture {
                elf::EM_X86_64 | elf::EM_386 => {
                    decode_x86(elf, section.address, &section.data, |it| stubs.push(it))
                }
                elf::EM_AARCH64 => decode_words(section, aarch64_stub, &mut stubs),
                elf::EM_ARM => decode_words(section, arm_stub, &mut stubs),
                _ => {}
            }
        }
        let slots: foldhash::HashSet<u64> = stubs.iter().map(|stub| stub.value).collect();
        let relocations = Relocation::all(elf)
            .filter(|relocation| slots.contains(&relocation.slot))
            .map(|relocation| (relocation.slot, relocation));
        Self { relocations: relocations.collect(), slots: stubs.into() }
    }

    /// Without section headers nothing says where the PLT is. But only its stubs jump through the
    /// slots that its relocations name.
    fn search(elf: &Elf) -> Self {
        let relocations =
            HashMap::from_iter(Relocation::loaded_jump_slots(elf).map(|it| (it.slot, it)));
        let mut stubs = Vec::new();
        if matches!(elf.architecture, elf::EM_X86_64 | elf::EM_386) && !relocations.is_empty() {
            for segment in elf.segments.iter().take(MAX_SEGMENTS) {
                let start = segment.address.wrapping_add(15) & !15;
                decode_x86(elf, start, elf.bytes_from(start).unwrap_or_default(), |stub| {
                    stubs.extend(relocations.contains_key(&stub.value).then_some(stub))
                });
            }
        }
        Self { relocations, slots: stubs.into() }
    }
}

fn is_plt(section: &SectionInfo) -> bool {
    SECTIONS.iter().any(|name| section.name == name.as_bytes())
}

fn decode_x86(elf: &Elf, address: u64, code: &[u8], mut add: impl FnMut(Span<u64>)) {
    let got = elf.global_offset_table().or_else(|| dynamic_value(elf, elf::DT_PLTGOT));
    let jump_slots = elf.section(".rela.plt").or_else(|| elf.section(".rel.plt"));
    let slot_of = |start: u64, stub: &[u8]| {
        let mut code = stub;
        loop {
            code = match *code {
                // endbr; the bnd prefix; mold's `mov $INDEX, %r11d` and `mov $OFFSET, %ecx`
                [0xf3, 0x0f, 0x1e, 0xfa | 0xfb, ..] => &code[4..],
                [0xf2, ..] => &code[1..],
                [0x41, 0xbb, _, _, _, _, ..] => &code[6..],
                [0xb9, _, _, _, _, ..] => &code[5..],
                // jmp *SLOT, in its three addressing modes
                [0xff, mode @ (0x25 | 0xa3), a, b, c, d, ..] => {
                    let base = match (mode, elf.architecture) {
                        (0xa3, _) => got?,
                        (_, elf::EM_386) => return Some(u32::from_le_bytes([a, b, c, d]).into()),
                        _ => start.wrapping_add((stub.len() - code.len() + 6) as u64),
                    };
                    return Some(base.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()));
                }
                // push $RELOCATION: the lazy half of a stub whose other half is in `.plt.sec`
                [0x68, a, b, c, d, ..] => {
                    let operand = u32::from_le_bytes([a, b, c, d]) as usize;
                    let index = if elf.architecture == elf::EM_386 { operand / 8 } else { operand };
                    return Some(Relocation::read(elf, jump_slots?, index)?.slot);
                }
                _ => return None,
            };
        }
    };
    // A stub that is never bound lazily is just a jump and a two-byte no-op.
    let size = match code {
        [0xff, 0x25 | 0xa3, _, _, _, _, 0x66, 0x90, ..] => 8,
        _ => 16,
    };
    for (index, stub) in code.chunks_exact(size).enumerate() {
        let start = address.wrapping_add((index * size) as u64);
        if let Some(value) = slot_of(start, stub) {
            add(Span { start, end: start.saturating_add(size as u64), value });
        }
    }
}

/// For instruction sets of 32-bit words. A stub ends where the next begins.
fn decode_words(
    section: &SectionInfo,
    stub_at: fn(u64, &[u32]) -> Option<u64>,
    stubs: &mut Vec<Span<u64>>,
) {
    const BTI_C: u32 = 0xd503_245f;
    let words: Vec<u32> =
        section.data.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
    let mut end = section.range().end;
    for index in (0..words.len()).rev() {
        let address = section.address.wrapping_add(index as u64 * 4);
        if let Some(value) = stub_at(address, &words[index..]) {
            let has_landing_pad = words[..index].last() == Some(&BTI_C);
            let start = if has_landing_pad { address.wrapping_sub(4) } else { address };
            stubs.push(Span { start, end, value });
            end = start;
        }
    }
}

/// `adrp x16, PAGE; ldr x17, [x16, OFFSET]`
fn aarch64_stub(address: u64, words: &[u32]) -> Option<u64> {
    let &[adrp, ldr] = words.first_chunk()?;
    if adrp & 0x9f00_001f != 0x9000_0010 || ldr & 0xffc0_03ff != 0xf940_0211 {
        return None;
    }
    let pages = (adrp >> 5 & 0x7_ffff) << 2 | adrp >> 29 & 3;
    let distance = i64::from((pages << 11) as i32) << 1;
    Some(
        (address & !0xfff)
            .wrapping_add_signed(distance)
            .wrapping_add(u64::from(ldr >> 10 & 0xfff) * 8),
    )
}

/// `add ip, pc, A; add ip, ip, B; ...; ldr pc, [ip, C]!`
fn arm_stub(address: u64, words: &[u32]) -> Option<u64> {
    let rotated = |word: u32| (word & 0xff).rotate_right((word >> 8 & 0xf) * 2);
    let (&first, rest) = words.split_first().filter(|&(&first, _)| first >> 12 == 0xe28fc)?;
    let mut slot = (address as u32).wrapping_add(8).wrapping_add(rotated(first));
    for &word in rest {
        match word >> 12 {
            0xe28cc => slot = slot.wrapping_add(rotated(word)),
            0xe5bcf => return Some(slot.wrapping_add(word & 0xfff).into()),
            _ => break,
        }
    }
    None
}
