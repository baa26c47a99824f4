//! Which of the interpreter's own functions run Python's, and which only pass calls on.

use std::ops::Range;

use memchr::memmem;
use perfpipe_binary::{Machine, Program};

pub const EVAL: &str = "_PyEval_EvalFrameDefault";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It is an activation.
    Eval,
    /// It leads from a call to what is called.
    Dispatch,
    /// It has a name, and does work of its own.
    Work,
    /// A stripped file does not say.
    Unnamed,
}

pub struct Roles {
    /// By file offsets, in order.
    functions: Vec<(Range<u64>, Role)>,
    /// The addresses of the parts of [`EVAL`].
    pub eval: Vec<Range<u64>>,
}

impl Roles {
    pub fn new(program: &Program, eval: Range<u64>) -> Self {
        let named = program.functions().into_iter().map(|(range, name)| (range, role_of(name)));
        let mut all: Vec<_> = named.filter(|it| !it.0.is_empty()).collect();
        all.extend(cold_parts(program, &eval).into_iter().map(|part| (part, Role::Eval)));
        all.sort_by_key(|it| (it.0.start, it.1 != Role::Eval));
        all.dedup_by_key(|it| it.0.start);
        let eval = all.iter().filter(|it| it.1 == Role::Eval).map(|it| it.0.clone()).collect();
        let functions =
            all.iter().filter_map(|(range, role)| Some((program.offsets(range)?, *role)));
        let mut functions: Vec<_> = functions.collect();
        functions.sort_by_key(|it| it.0.start);
        Self { functions, eval }
    }

    pub fn at(&self, offset: u64) -> Role {
        let before =
            self.functions[..self.functions.partition_point(|it| it.0.start <= offset)].last();
        before.filter(|it| offset < it.0.end).map_or(Role::Unnamed, |it| it.1)
    }
}

fn role_of(name: &[u8]) -> Role {
    // Compilers add suffixes such as `.cold` and `.lto_priv.0`.
    let name = name.split(|&it| it == b'.').next().unwrap_or(name);
    const STARTS: [&str; 17] = [
        "_PyEval_Eval",
        "PyEval_Eval",
        "_PyEval_Vector",
        "_PyEvalFrame",
        "_TAIL_CALL_",
        "slot_",
        "wrap_",
        "gen_send",
        "gen_iternext",
        "_PyGen_Send",
        "PyGen_am_send",
        "PyIter_Send",
        "run_mod",
        "run_eval_code",
        "call_",
        "do_call_",
        "property_descr_",
    ];
    const PARTS: [&str; 8] = [
        "ectorcall",
        "ectorCall",
        "astcall",
        "Object_Call",
        "Object_FastCall",
        "MakeTpCall",
        "CFunction_Call",
        "_Py_BuiltinCall",
    ];
    let has = |part: &&str| memmem::find(name, part.as_bytes()).is_some();
    let is_dispatch = STARTS.iter().any(|start| name.starts_with(start.as_bytes()))
        || name.ends_with(b"_call")
        || PARTS.iter().any(has) && !has(&"Calloc") && !has(&"Finalizer");
    match () {
        () if name == EVAL.as_bytes() => Role::Eval,
        () if is_dispatch => Role::Dispatch,
        () => Role::Work,
    }
}

/// The parts that the compiler split from a function, which have no names in a stripped file. They
/// are what its conditional jumps lead to.
fn cold_parts(program: &Program, function: &Range<u64>) -> Vec<Range<u64>> {
    /// The bytes are not decoded, so some only look like jumps.
    const MIN_JUMPS: usize = 8;
    let code = program.bytes(function.start).get(..(function.end - function.start) as usize);
    let code = code.filter(|_| program.machine() == Machine::X86_64).unwrap_or_default();
    let targets =
        code.windows(6).zip(function.start + 6..).filter_map(|(bytes, next)| match *bytes {
            [0x0f, 0x80..=0x8f, a, b, c, d] => {
                next.checked_add_signed(i32::from_le_bytes([a, b, c, d]).into())
            }
            _ => None,
        });
    let outside = targets.filter(|it| !function.contains(it) && !program.bytes(*it).is_empty());
    let mut parts = program.unwind_ranges(outside);
    parts.sort_by_key(|it| it.start);
    parts
        .chunk_by(|a, b| a == b)
        .filter(|it| it.len() >= MIN_JUMPS)
        .map(|it| it[0].clone())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_passes_a_call_on_is_dispatch() {
        let roles = |names: &str| Vec::from_iter(names.split(' ').map(|it| role_of(it.as_bytes())));
        assert_eq!(roles("_PyEval_EvalFrameDefault.cold"), [Role::Eval]);
        let dispatch = "call_function.lto_priv.0 _PyFunction_Vectorcall type_call slot_tp_init";
        assert_eq!(roles(dispatch), [Role::Dispatch; 4]);
        assert_eq!(roles("_PyObject_Calloc list_sort PyEval_RestoreThread"), [Role::Work; 3]);
    }
}
