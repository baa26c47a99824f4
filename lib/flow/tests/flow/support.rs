//! Compilers, and programs that are only bytes.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, OnceLock};

use perfpipe_flow::{
    Analyzer, Architecture, FunctionRanges, Graph, InstructionText, Program, Syntax,
};

use crate::elf::Elf;

/// Writes to stderr directly, because the test harness would hide `eprintln!`.
pub fn skip(what: &str) {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    std::io::stderr().write_all(format!("SKIPPED {test}: it needs {what}\n").as_bytes()).unwrap();
}

pub fn is_installed(tool: &str) -> bool {
    Command::new(tool).arg("--version").output().is_ok_and(|output| output.status.success())
}

pub fn x86_64() -> Architecture {
    Architecture::from_elf_machine(object::elf::EM_X86_64.0).unwrap()
}

pub fn x86_32() -> Architecture {
    Architecture::from_elf_machine(object::elf::EM_386.0).unwrap()
}

pub fn aarch64() -> Architecture {
    Architecture::from_elf_machine(object::elf::EM_AARCH64.0).unwrap()
}

pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/flow/fixtures").join(name)
}

/// Compiles each program once, however many tests read it.
pub fn build(compiler: &str, flags: &str, source: &str) -> &'static Elf {
    static PROGRAMS: Mutex<BTreeMap<[String; 3], &OnceLock<Elf>>> = Mutex::new(BTreeMap::new());
    let key = [compiler, flags, source].map(str::to_owned);
    let program = *PROGRAMS.lock().unwrap().entry(key).or_insert_with(|| Box::leak(Box::default()));
    program.get_or_init(|| compile(compiler, flags, source))
}

/// Links without any library, so that 32-bit code needs nothing but the compiler.
fn compile(compiler: &str, flags: &str, source: &str) -> Elf {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("fixture");
    let mut command = Command::new(compiler);
    command.args(flags.split(' ')).arg("-nostdlib").arg(fixture(source));
    output_of(command.arg("-o").arg(&path));
    Elf::open(&path)
}

pub fn texts(elf: &Elf, name: &str, syntax: Syntax, program: &dyn Program) -> Vec<InstructionText> {
    let mut analyzer = elf.analyzer(syntax);
    let graph = analyzer.analyze(&elf.function(name), program);
    format_all(&mut analyzer, &graph, program)
}

pub fn format_all(
    analyzer: &mut Analyzer,
    graph: &Graph,
    program: &dyn Program,
) -> Vec<InstructionText> {
    let texts = graph.instructions.iter().map(|instruction| {
        let mut text = InstructionText::default();
        analyzer.format(graph, instruction, program, &mut text);
        text
    });
    texts.collect()
}

pub fn depths(graph: &Graph) -> Vec<u32> {
    graph.instructions.iter().map(|i| i.in_loop.map_or(0, |found| found.depth)).collect()
}

pub struct Image {
    pub start: u64,
    pub bytes: Vec<u8>,
}

impl Image {
    /// Takes the first `length` bytes for one x86-64 function.
    pub fn graph(&self, length: usize) -> Graph {
        let range = self.start..self.start + length as u64;
        let function = FunctionRanges { entry: self.start, ranges: std::slice::from_ref(&range) };
        Analyzer::new(x86_64(), Syntax::Att).analyze(&function, self)
    }
}

impl Program for Image {
    fn bytes(&self, address: u64) -> &[u8] {
        let offset = address.checked_sub(self.start).and_then(|offset| offset.try_into().ok());
        offset.and_then(|offset: usize| self.bytes.get(offset..)).unwrap_or_default()
    }
}
