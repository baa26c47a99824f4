//! From the runtime's symbols to the names that its stack traces have.

use perfpipe_table::Language;

use crate::frame::SourceFrame;

/// A symbol is `int64 [app] Demo.Program::Spin(int64)[OptimizedTier1]`: a result, an assembly, a type
/// and a method, its parameters, and a tier. That one is named `Demo.Program.Spin`.
pub fn parse(symbol: &str) -> Option<SourceFrame> {
    let (before, after) = symbol.split_once("::")?;
    let (method, owner) = (after.split_once('(')?.0, without_type_arguments(before));
    let owner = owner.rsplit(' ').next()?;
    Some(SourceFrame::generated(Language::DotNet, format!("{owner}.{method}"), None))
}

/// ``List`1[System.__Canon]`` becomes ``List`1``, since all its instances have one source.
fn without_type_arguments(text: &str) -> String {
    let mut depth = 0usize;
    let is_outside = |letter: &char| {
        let before = depth;
        depth = (depth + usize::from(*letter == '[')).saturating_sub(usize::from(*letter == ']'));
        before == 0 && depth == 0
    };
    text.chars().filter(is_outside).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_method_has_one_name_in_every_tier_and_instance() {
        let name = |symbol| parse(symbol).and_then(|it| it.function.name.clone());
        for (symbol, expected) in [
            ("int64 [app] Demo.Program::Spin(int64)[OptimizedTier1]", "Demo.Program.Spin"),
            (
                "instance !0[] [Lib] A.List`1[A.Pair`2[B, C]]::.ctor(int32)[PreJIT]",
                "A.List`1..ctor",
            ),
            ("instance int32 [app] P+<>c::<Main>b__6_0(string)[QuickJitted]", "P+<>c.<Main>b__6_0"),
        ] {
            assert_eq!(name(symbol).as_deref(), Some(expected));
        }
        assert_eq!(name("stub CreateHelper<DynamicHelper>"), None);
    }
}
