//! Functions of generated size.

use super::*;

#[test]
fn a_state_machine_takes_memory_in_proportion_to_its_size() {
    let shell = Shell::new();
    let state = |at: u32| format!("s{at}: if (*p++ == {}) goto s{};\n", at % 100, at * 7919 % 2000);
    let states: String = (0..2000).map(state).collect();
    shell.write("lex.c", format!("void lex(char *p) {{\n{states}}}"));
    shell.run("cc -g -shared -fPIC lex.c -o lex.so");
    need!(works("/usr/bin/time --version"), "GNU time");
    shell.run("/usr/bin/time -f %M -o kb pannotate --binary lex.so -s lex -o out.arrow");
    assert!(shell.out("cat kb").trim().parse::<u32>().unwrap() < 100_000);
}

#[test]
fn the_page_of_a_huge_function_stays_small() {
    need!(IS_X86, X86);
    let shell = Shell::new();
    let code =
        ".globl huge\n.type huge, @function\nhuge:\n.rept 60000\n1: dec %ecx\njnz 1b\n.endr\n";
    shell.write("huge.s", format!("{code}ret\n.size huge, . - huge\n"));
    shell.run("cc -shared -nostdlib huge.s -o huge.so");
    let page = shell.out("pannotate --binary huge.so | prender --to html");
    assert!(page.len() < 10 << 20 && page.contains("To keep this page small"), "{}", page.len());
}
