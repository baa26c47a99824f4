//! Recognises calls that do not return.
//!
//! A compiler puts an unrelated block after such a call. An edge into that block often closes a
//! cycle that does not exist.

use foldhash::{HashMap, HashSet};

use crate::callees::Callees;
use crate::graph::Flow;
use crate::isa::{CodeBytes, Decoded, InstructionSet, Target};
use crate::program::Program;

const NAMES: &[&str] = &[
    // C libraries. `error` is missing because it returns when its status is 0.
    "abort",
    "exit",
    "_exit",
    "_Exit",
    "quick_exit",
    "thrd_exit",
    "pthread_exit",
    "__pthread_unwind_next",
    "longjmp",
    "_longjmp",
    "siglongjmp",
    "__longjmp_chk",
    "__assert",
    "__assert_fail",
    "__assert_perror_fail",
    "__chk_fail",
    "__fortify_fail",
    "__libc_fatal",
    "__libc_start_main",
    "__stack_chk_fail",
    "__stack_chk_fail_local",
    // C++ runtimes.
    "_Unwind_Resume",
    "__cxa_bad_cast",
    "__cxa_bad_typeid",
    "__cxa_call_terminate",
    "__cxa_call_unexpected",
    "__cxa_deleted_virtual",
    "__cxa_pure_virtual",
    "__cxa_rethrow",
    "__cxa_throw",
    "__cxa_throw_bad_array_new_length",
    "__clang_call_terminate",
    "_ZSt9terminatev",
    "std::terminate",
    "std::rethrow_exception",
    "std::__glibcxx_assert_fail",
    // Rust.
    "rust_begin_unwind",
    "rust_panic",
    "alloc::alloc::handle_alloc_error",
    "alloc::raw_vec::capacity_overflow",
    "alloc::raw_vec::handle_error",
    "core::option::expect_failed",
    "core::option::unwrap_failed",
    "core::result::unwrap_failed",
    "core::str::slice_error_fail",
    "std::panic::resume_unwind",
    "std::process::abort",
    "std::process::exit",
    // CPython, for its extension modules.
    "Py_Exit",
    "Py_FatalError",
    "_Py_FatalErrorFunc",
    // Linux.
    "do_group_exit",
    "make_task_dead",
    "fortify_panic",
    "__fortify_panic",
];

/// These are trusted only when they are imported, because programs have their own of the same name.
const COMMON_NAMES: &[&str] = &["err", "errx", "verr", "verrx"];

const PREFIXES: &[&str] = &[
    "std::__throw_",
    "std::__1::__throw_",
    "_ZSt17rethrow_exception",
    "_ZSt21__glibcxx_assert_fail",
    "core::panicking::",
    "_ZN4core9panicking",
    "core::cell::panic_already_",
    "std::panicking::begin_panic",
];

/// Whether a name is that of a well-known function that never returns, such as `abort`,
/// `__cxa_throw` or a Rust panic. It may be demangled, and may carry a version or `@plt`.
pub fn is_known_not_to_return(name: &str) -> bool {
    let name = name.split(['@', '(']).next().unwrap_or(name);
    let is_mangled_throw = name.strip_prefix("_ZSt").is_some_and(|rest| {
        rest.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with("__throw_")
    });
    is_mangled_throw
        || NAMES.contains(&name)
        || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || (name.starts_with("core::slice::index::slice_") && name.ends_with("_fail"))
}

/// How many wrappers deep a callee is read.
const DEPTH: u8 = 4;
/// A callee with more instructions than this is taken to return.
const MAX_INSTRUCTIONS: usize = 400;

#[derive(Default)]
pub struct NoReturn {
    /// The depth that was left is part of the key, or an answer would depend on which function was
    /// analysed first.
    answers: HashMap<(u64, u8), bool>,
}

impl NoReturn {
    pub fn holds_for(
        &mut self,
        callee: Target,
        isa: &dyn InstructionSet,
        callees: &mut Callees,
        program: &dyn Program,
    ) -> bool {
        CalleeReader { answers: &mut self.answers, isa, callees, program }
            .never_returns(callee, DEPTH)
    }
}

struct CalleeReader<'a> {
    answers: &'a mut HashMap<(u64, u8), bool>,
    isa: &'a dyn InstructionSet,
    callees: &'a mut Callees,
    program: &'a dyn Program,
}

impl CalleeReader<'_> {
    fn never_returns(&mut self, target: Target, depth: u8) -> bool {
        let (Target::Direct(address) | Target::Slot(address)) = target else { return false };
        if let Some(&answer) = self.answers.get(&(address, depth)) {
            return answer;
        }
        let callee = self.callees.get(target, self.isa, self.program);
        let name = callee.as_ref().filter(|callee| callee.offset == 0).map(|callee| &*callee.name);
        let body = self.body(target);
        let answer = self.program.never_returns(address)
            || name.is_some_and(is_known_not_to_return)
            || (body.is_none() && name.is_some_and(|name| COMMON_NAMES.contains(&name)))
            || (depth > 0 && body.is_some_and(|at| self.no_path_returns(at, depth - 1)));
        self.answers.insert((address, depth), answer);
        answer
    }

    /// Where the callee's code is, if it is in this object.
    fn body(&self, target: Target) -> Option<u64> {
        let slot = match target {
            Target::Direct(address) => {
                let code = CodeBytes { address, bytes: self.program.bytes(address) };
                match self.isa.stub_slot(code, self.program) {
                    Some(slot) => slot,
                    None => return Some(address),
                }
            }
            Target::Slot(slot) => slot,
            Target::None | Target::Computed => return None,
        };
        crate::callees::bound_to(slot, self.program)
    }

    /// Follows every path from an entry, and gives up at the first that may lead back to the
    /// caller.
    ///
    /// The callee's size is not needed. A path that runs off its end, after a call that was wrongly
    /// taken to return, finds a `ret` in the next function, which errs on the safe side.
    fn no_path_returns(&mut self, entry: u64, depth: u8) -> bool {
        let mut seen = HashSet::default();
        self.all_paths_end(vec![entry], &mut seen, depth) && {
            // A function that only throws can still return from its own `catch`.
            let pads = self.program.landing_pads(entry).iter().map(|pad| pad.pad).collect();
            self.all_paths_end(pads, &mut seen, depth)
        }
    }

    fn all_paths_end(&mut self, mut pending: Vec<u64>, seen: &mut HashSet<u64>, depth: u8) -> bool {
        // Calls wait until nothing else is left: a path without any often shows that the function
        // returns, and then no callee need be read.
        let (mut instructions, mut calls) = (0, Vec::<Decoded>::new());
        loop {
            let Some(address) = pending.pop() else {
                let Some(call) = calls.pop() else { return true };
                if !self.never_returns(call.target, depth) {
                    pending.push(call.end());
                }
                continue;
            };
            if !seen.insert(address) {
                continue;
            }
            let mut last: Option<Decoded> = None;
            let code = CodeBytes { address, bytes: self.program.bytes(address) };
            self.isa.decode(code, &mut |decoded| {
                last = Some(decoded);
                instructions += 1;
                decoded.flow == Flow::Next && instructions < MAX_INSTRUCTIONS
            });
            let Some(last) = last.filter(|_| instructions < MAX_INSTRUCTIONS) else {
                return false;
            };
            match (last.flow, last.target) {
                // A breakpoint is resumed, so only what follows it can tell.
                (Flow::Stop, _) if last.is_filler => pending.push(last.end()),
                (Flow::Stop, _) => {}
                (Flow::Jump, Target::Direct(to)) => pending.push(to),
                (Flow::Branch, Target::Direct(to)) => pending.extend([to, last.end()]),
                // A thunk for a retpoline calls ahead in itself and never comes back to that call.
                (Flow::Call, Target::Direct(to)) if to.wrapping_sub(last.end()) < 8 => {
                    pending.extend([last.end(), to]);
                }
                (Flow::Call, _) => calls.push(last),
                (Flow::Jump, to) if self.never_returns(to, depth) => {}
                _ => return false,
            }
        }
    }
}
