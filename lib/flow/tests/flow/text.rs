//! The simplified text, and the names in it.

use std::borrow::Cow;

use perfpipe_flow::{NameKind, Program, Symbol, Syntax, VariableLocation, is_known_not_to_return};

use crate::elf::Elf;
use crate::support::{build, fixture, texts};

#[test]
fn both_syntaxes_are_simplified() {
    require!("cc");
    let elf = build("cc", "-shared", "text.s");
    let source = std::fs::read_to_string(fixture("text.s")).unwrap();
    let answers = source.lines().filter_map(|line| line.split_once(" # ")?.1.split_once(" | "));
    let (att, intel): (Vec<_>, Vec<_>) = answers.unzip();
    for (syntax, expected) in [(Syntax::Att, att), (Syntax::Intel, intel)] {
        let found = texts(elf, "words", syntax, elf);
        assert_eq!(found.iter().map(|text| &*text.simple).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn raw_text_has_objdumps_addresses_and_symbols() {
    require!("cc");
    let elf = build("cc", "-shared", "text.s");
    let (graph, texts) = (elf.graph("words"), texts(elf, "words", Syntax::Att, elf));
    let target = |index: usize| graph.instructions[index].target.unwrap();
    assert_eq!(texts[0].raw, format!("call {:x} <puts@plt>", target(0)));
    assert_eq!(texts[16].raw, format!("jne {:x} <words+0x4b>", target(16)));
    let table = u64::from_str_radix(&texts[6].names[0].operand[2..], 16).unwrap() + 16;
    let distance = table - graph.instructions[7].address;
    assert_eq!(texts[6].raw, format!("lea {distance:#x}(%rip),%rsi # {table:x} <table+0x10>"));

    let callees: Vec<_> =
        graph.instructions[..5].iter().map(|i| i.target_symbol.as_deref()).collect();
    assert_eq!(callees, [Some("puts"), Some("puts"), None, None, Some("locals")]);
}

/// Debug info for `locals`, in which `%rdi` changes hands at the second instruction.
struct WithVariables<'a>(&'a Elf);

impl Program for WithVariables<'_> {
    fn bytes(&self, address: u64) -> &[u8] {
        self.0.bytes(address)
    }

    fn symbol(&self, address: u64) -> Option<Symbol> {
        self.0.symbol(address)
    }

    fn variable(&self, address: u64, location: VariableLocation) -> Option<Cow<'_, str>> {
        let name = match (address - self.0.function("locals").entry, location) {
            (..6, VariableLocation::Register(5)) => "count",
            (6.., VariableLocation::Register(5)) => "cursor",
            (_, VariableLocation::Register(18)) => "sum",
            (3.., VariableLocation::Memory { base: 6, displacement: -0x14 }) => "saved",
            (_, VariableLocation::Memory { base: 6, displacement: -0x40 }) => "terms",
            _ => return None,
        };
        Some(name.into())
    }
}

#[test]
fn operands_are_named_and_the_names_explained() {
    require!("cc");
    let elf = build("cc", "-shared", "text.s");
    let att = texts(elf, "locals", Syntax::Att, &WithVariables(elf));
    let expected = [
        "mov %edi:count,saved(%rbp)",
        "mov %rsi,%rdi:cursor",
        "test %rdi:cursor,%rdi",
        "addsd terms(%rbp,%rax,8),%xmm1:sum",
        "add table+4,%eax",
    ];
    assert_eq!(att.iter().map(|text| &*text.simple).collect::<Vec<_>>(), expected);
    assert_eq!(att[0].raw, "mov %edi,-0x14(%rbp)");
    let legend =
        |i: usize| att[i].names.iter().map(|n| (&*n.name, &*n.operand)).collect::<Vec<_>>();
    assert_eq!(legend(0), [("count", "%edi"), ("saved", "-0x14(%rbp)")]);
    assert_eq!(legend(2), [("cursor", "%rdi")]);
    assert_eq!(
        (att[0].names[0].kind, att[4].names[0].kind),
        (NameKind::Variable, NameKind::Symbol)
    );

    let intel = texts(elf, "locals", Syntax::Intel, &WithVariables(elf));
    assert_eq!(intel[0].simple, "mov [rbp+saved],edi:count");
    assert_eq!(intel[3].simple, "addsd xmm1:sum,[rbp+rax*8+terms]");
}

#[test]
fn well_known_names_are_recognised_in_any_form() {
    for name in [
        "abort@GLIBC_2.2.5",
        "_ZSt20__throw_length_errorPKc",
        "std::__throw_bad_alloc()",
        "std::terminate()",
        "core::panicking::panic_bounds_check",
        "core::slice::index::slice_end_index_len_fail",
    ] {
        assert!(is_known_not_to_return(name), "{name}");
    }
    for name in ["error", "atexit", "abort_transfer", "_ZSt4sortv", "std::panicking::try"] {
        assert!(!is_known_not_to_return(name), "{name}");
    }
}
