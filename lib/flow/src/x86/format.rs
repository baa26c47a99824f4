//! Writes an instruction twice: as objdump does, and without the details of its encoding.
//!
//! Most instructions occur many times with the same bytes, and iced's formatter is slow. So the
//! text for each byte sequence is made once, and only its target and its names are filled in each
//! time.

use foldhash::HashMap;
use iced_x86::{InstructionInfoFactory, Register};

use super::template::{Template, Templates};
use super::{decode, names};
use crate::hex::write_hex;
use crate::isa::CodeBytes;
use crate::text::{self, FormatContext, InstructionText, Syntax};

/// The cache starts again when it holds this many templates, which take about 3 MB.
const MAX_TEMPLATES: usize = 1 << 14;

pub struct TextWriter {
    bitness: u32,
    syntax: Syntax,
    buffers: Templates,
    templates: Vec<Template>,
    /// Indexes into `templates`.
    by_bytes: HashMap<[u8; 16], u32>,
}

impl TextWriter {
    pub fn new(bitness: u32, syntax: Syntax) -> Self {
        let (buffers, templates, by_bytes) = Default::default();
        Self { bitness, syntax, buffers, templates, by_bytes }
    }

    pub fn format(
        &mut self,
        code: CodeBytes<'_>,
        context: &FormatContext<'_>,
        info: &mut InstructionInfoFactory,
        text: &mut InstructionText,
    ) {
        let index = self.template_for(code, context.instruction.target.is_some(), info);
        let (template, Self { bitness, syntax, buffers, .. }) = (&self.templates[index], &*self);
        let mut instruction = template.instruction;
        instruction.set_ip(code.address);

        text.raw.push_str(&buffers.raw[template.raw.clone()]);
        if instruction.memory_base() == Register::RIP {
            let address = instruction.memory_displacement64();
            text.raw.push_str(" # ");
            write_hex(address, &mut text.raw);
            if let Some(symbol) = context.data_symbol(address) {
                text::write_raw_symbol(&symbol.name, "", symbol.offset, &mut text.raw);
            }
        }
        let mnemonic = &buffers.simple[template.simple.start..template.mnemonic_end];
        if let Some(target) = context.instruction.target {
            text.simple.extend([mnemonic, " "]);
            return context.write_target(target, text);
        } else if let Some(callee) = &context.instruction.target_symbol {
            text.simple.extend([mnemonic, " "]);
            return text::write_call(callee, &mut text.simple);
        }
        let mut copied = template.simple.start;
        for operand in &buffers.operands[template.operands.clone()] {
            text.simple.push_str(&buffers.simple[copied..operand.text.end]);
            copied = operand.text.end;
            let operand = names::Operand {
                instruction: &instruction,
                number: operand.number,
                access: operand.access,
                text: &buffers.simple[operand.text.clone()],
                bitness: *bitness,
                syntax: *syntax,
            };
            operand.name(context, text);
        }
        text.simple.push_str(&buffers.simple[copied..template.simple.end]);
    }

    fn template_for(
        &mut self,
        code: CodeBytes<'_>,
        has_target: bool,
        info: &mut InstructionInfoFactory,
    ) -> usize {
        let key = cache_key(code.bytes, has_target);
        if let Some(&index) = key.and_then(|key| self.by_bytes.get(&key)) {
            return index as usize;
        }
        // The last template is in `by_bytes` unless it was made for a single use.
        if self.templates.len() > self.by_bytes.len()
            && let Some(last) = self.templates.pop()
        {
            self.buffers.remove_last(&last);
        }
        if self.templates.len() == MAX_TEMPLATES {
            self.buffers.clear();
            self.templates.clear();
            self.by_bytes.clear();
        }
        let (index, instruction) = (self.templates.len(), decode::first(self.bitness, code));
        self.templates.push(self.buffers.add(
            instruction,
            code.bytes,
            has_target,
            self.syntax,
            info,
        ));
        // The address of such an operand differs wherever the same bytes are.
        if let Some(key) = key.filter(|_| !instruction.is_ip_rel_memory_operand()) {
            self.by_bytes.insert(key, index as u32);
        }
        index
    }
}

/// The bytes and their number. The usual jumps and calls lose their displacement, which is no part
/// of a template.
fn cache_key(bytes: &[u8], has_target: bool) -> Option<[u8; 16]> {
    let kept = match bytes {
        [0x70..=0x7f | 0xeb, _] | [0xe8 | 0xe9, _, _, _, _] if has_target => 1,
        [0x0f, 0x80..=0x8f, _, _, _, _] if has_target => 2,
        _ if bytes.len() >= 16 => return None,
        _ => bytes.len(),
    };
    let mut key = [0; 16];
    key[..kept].copy_from_slice(&bytes[..kept]);
    key[15] = bytes.len() as u8;
    Some(key)
}
