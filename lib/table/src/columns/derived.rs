//! The table of the keys that come from other columns of a row. A new key is a row here: every
//! stage, `pagg --help`, `schemas/` and the manual follow.

use super::column::Rule::*;
use super::column::{Column, Kind, columns};
use super::stored::{
    BRANCHES, DATA_ADDR, DSO, FILE, FUNC, IP, LINE, STACK, SYM, SYM_OFFSET, WAKER_STACK,
};
use crate::value::Value;

columns! {
    /// Keys that any stage derives when it is asked for them.
    DERIVED_COLUMNS by "pagg" {
        /// `sym` and `sym_offset`, as `main+0x79`
        SYMOFF "symoff" Text .title("Symbol Offset")
            .from(&[SYM, SYM_OFFSET], Text(|it| Some(symoff(it[0].text()?, it[1].address()))));
        /// `srcfile` and `line`, as `main.c:12`
        SRCLINE "srcline" Text .title("Source:Line")
            .from(&[FILE, LINE], SourceFile(|it| Some(srcline(it[0].text()?, it[1]))));
        /// The name of `file`. Files of one name get the folders that tell them apart: `net/mod.rs`
        SRCFILE "srcfile" Text .title("Source File")
            .from(&[FILE], SourceFile(|it| it[0].text().map(str::to_owned)));
        /// The real function that called `sym`
        CALLER "caller" Text .title("Caller") .from(&[STACK], Caller);
        /// The real function of the stack's innermost frame in user mode: the code that entered
        /// the kernel, or the leaf of a sample in user mode
        USER_SYM "user_sym" Text .title("User Symbol") .from(&[STACK], UserFrame(&[SYM, FUNC]));
        /// The object of that frame
        USER_DSO "user_dso" Text .title("User Object") .from(&[STACK], UserFrame(&[DSO]));
        /// The innermost function that has a `language`, or else the innermost outside the kernel and
        /// the standard libraries
        APP_SYM "app_sym" Text .title("App Symbol") .from(&[STACK], AppFrame);
        /// The same in the stack of the thread that ended the wait
        WAKER_SYM "waker_sym" Text .title("Waker Symbol") .from(&[WAKER_STACK], AppFrame);
        /// `ip`, rounded down to 4096 bytes. A page of a file's code has one address for all
        /// processes: that of its first sample
        CODE_PAGE "code_page" Address .from(&[IP], CodePage);
        /// `data_addr`, rounded down to 4096 bytes
        DATA_PAGE "data_page" Address .from(&[DATA_ADDR], RoundedDown(4096));
        /// `data_addr`, rounded down to 64 bytes
        CACHELINE "cacheline" Address .title("Data Cacheline") .from(&[DATA_ADDR], RoundedDown(64));
        /// The function that a branch left
        SYMBOL_FROM "symbol_from" Text .title("Source Symbol") .from(&[BRANCHES], BranchFrom(SYM));
        /// The function that it reached
        SYMBOL_TO "symbol_to" Text .title("Target Symbol") .from(&[BRANCHES], BranchTo(SYM));
        /// The object that a branch left
        DSO_FROM "dso_from" Text .title("Source Shared Object") .from(&[BRANCHES], BranchFrom(DSO));
        /// The object that it reached
        DSO_TO "dso_to" Text .title("Target Shared Object") .from(&[BRANCHES], BranchTo(DSO));
        /// Where a branch left, as `main+0x79`
        ADDR_FROM "addr_from" Text .from(&[BRANCHES], BranchFrom(SYMOFF));
        /// Where it arrived
        ADDR_TO "addr_to" Text .from(&[BRANCHES], BranchTo(SYMOFF));
        /// The source line that a branch left, as `main.c:12`
        SRCLINE_FROM "srcline_from" Text .from(&[BRANCHES], BranchFrom(SRCLINE));
        /// The source line that it reached
        SRCLINE_TO "srcline_to" Text .from(&[BRANCHES], BranchTo(SRCLINE));
        /// Whether a branch was mispredicted
        MISPREDICT "mispredict" Bool .title("Branch Mispredicted") .from(&[BRANCHES], Mispredicted);
    }
}

pub fn symoff(sym: &str, offset: Option<u64>) -> String {
    offset.map_or_else(|| sym.to_owned(), |offset| format!("{sym}+{offset:#x}"))
}

/// Line 0 is DWARF's mark for code that belongs to no line.
pub fn srcline(file: &str, line: Value) -> String {
    format!("{file}:{}", if line == Value::Null { Value::Int(0) } else { line })
}
