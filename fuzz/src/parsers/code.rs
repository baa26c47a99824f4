//! Programs: their files, the names of their generated code, and their instructions.

use anyhow::{Context, Result};
use perfpipe_binary::{Detail, Finder, ObjectId, Search, Stores};
use perfpipe_flow::{Analyzer, Architecture, FunctionRanges, InstructionText, Program, Syntax};
use perfpipe_runtimes::jit::JitCode;

use super::{Parser, file_of, made_by, texts, words};

/// Where the seeds have their code.
const START: u64 = 0x1000;

pub const PERF_MAP: Parser = Parser {
    name: "perf_map",
    read: |bytes| generated(bytes, JitCode::add_perf_map),
    seeds: || texts(&["1000 20 LazyCompile:*f a.js:1\n0x1010 0x8 é\r\nffffffffffffff00 200 g\n"]),
};

pub const JITDUMP: Parser = Parser {
    name: "jitdump",
    read: |bytes| generated(bytes, JitCode::add_jitdump),
    seeds: || {
        let header = words(&[0x4a69_5444 | 1 << 32, 40 | 62 << 32, 0, 0, 0]);
        let load = words(&[72 << 32, 1, 0, START, START, 8, 1, 0x66, 0xc3]);
        let moved = words(&[1 | 64 << 32, 9, 0, 0, START, START + 16, 8, 1]);
        vec![[header, load, moved].concat()]
    },
};

/// The file grows while it is read, as a runtime's does.
fn generated(bytes: &[u8], add: fn(&mut JitCode, std::fs::File)) -> Result<()> {
    let (mut code, (file, _)) = (JitCode::default(), file_of(&bytes[..bytes.len() / 2]));
    add(&mut code, file.try_clone()?);
    code.refresh();
    std::os::unix::fs::FileExt::write_all_at(&file, bytes, 0)?;
    code.refresh();
    for address in (START..START + 64).chain([0, u64::MAX - 1]) {
        for symbol in [5, u64::MAX].iter().filter_map(|&time| code.find(address, time)) {
            let symbol = code.symbol(symbol);
            assert!(address - symbol.start < symbol.size);
        }
    }
    code.find(START, 5).map(drop).context("nothing is there")
}

pub const ELF: Parser = Parser {
    name: "elf",
    read: |bytes| {
        let (_file, path) = file_of(bytes);
        let finder = Finder::with_stores(Search::default(), Stores::default());
        let id = ObjectId { path: path.display().to_string(), build_id: None, file_id: None };
        let detail = Detail { lines: true, inlines: true, demangle: true, symbols_only: false };
        let mut names = finder.names(&id, detail).ok().context("it is no object")?;
        names.lookup_all(&Vec::from_iter((0..4096).step_by(64).chain([u64::MAX])));
        let _ = (names.variable(START), finder.unwind_tables(&id));
        let code = finder.code(&id).ok().context("it has no code")?;
        let (mut debug_reader, mut types) = (code.debug_reader(), code.types());
        for function in code.functions().iter().take(16) {
            let _ = (code.landing_pads(function), code.bytes(function, function.entry()));
            let variables = debug_reader.variables(function, &mut types);
            for register in 0..16 {
                let pointee = variables.pointee((function.entry(), register), None, &mut types);
                let _ = pointee.map(|it| (types.field(it, 8), types.target(it)));
            }
            let _ = (debug_reader.inlined(function), types.global("statistics"));
        }
        Ok(())
    },
    seeds: || {
        made_by(&[
            "cc -O2 -g -shared -fPIC -nostdlib -Wl,-z,noseparate-code -o out $F/named.c",
            "c++ -O2 -g -gz -shared -fPIC -nostdlib -Wl,-z,noseparate-code -o out $F/retry.cc",
            "cc -O2 -g -shared -fPIC -nostdlib -Wl,-z,noseparate-code -o out $F/fields.c",
        ])
    },
};

const EM_386: u16 = 3;
const EM_AARCH64: u16 = 183;
const EM_X86_64: u16 = 62;

struct Image<'a>(&'a [u8]);

impl Program for Image<'_> {
    fn bytes(&self, address: u64) -> &[u8] {
        self.0.get(address.wrapping_sub(START) as usize..).unwrap_or_default()
    }
}

pub const FLOW_GRAPH: Parser = Parser {
    name: "flow_graph",
    read: |bytes| {
        let (&choice, bytes) = bytes.split_first().context("it is empty")?;
        let elf_machine =
            [EM_X86_64, EM_386, EM_AARCH64, EM_AARCH64][usize::from(choice & 1 | choice >> 1 & 2)];
        let architecture = Architecture::from_elf_machine(elf_machine).context("no decoder")?;
        let syntax = [Syntax::Att, Syntax::Intel][usize::from(choice >> 1 & 1)];
        // What follows the function is there for its tables and its callees.
        let range = START..START + bytes.len() as u64 * 3 / 4;
        let function = FunctionRanges { entry: START, ranges: std::slice::from_ref(&range) };
        let (mut analyzer, mut text) =
            (Analyzer::new(architecture, syntax), InstructionText::default());
        let graph = analyzer.analyze(&function, &Image(bytes));
        let mut next = START;
        for instruction in &graph.instructions {
            assert_eq!(instruction.address, next);
            next += u64::from(instruction.length);
            analyzer.format(&graph, instruction, &Image(bytes), &mut text);
            assert!(!text.raw.is_empty());
        }
        assert_eq!(next, range.end);
        Ok(())
    },
    seeds: || {
        // A loop around a call and a bounded jump through a table of two distances.
        let code =
            b"\0\x83\xf8\x01\x77\x17\x48\x8d\x15\x14\0\0\0\x48\x63\x04\x82\x48\x01\xd0\xff\xe0\
                     \xe8\x02\0\0\0\xeb\xe4\xc3\x90\x90\x90\xf5\xff\xff\xff\xfc\xff\xff\xff";
        vec![code.to_vec()]
    },
};
