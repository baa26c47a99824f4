//! Gives a function, an object or a source file the same name in every build and run.

use std::borrow::Cow;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use perfpipe_calltree::Stacks;
use perfpipe_table::branches::Branches;
use perfpipe_table::columns::*;
use perfpipe_table::view::Text;
use perfpipe_table::{RecordBatch, named_columns, with_columns};
use regex::{Regex, RegexSet};

use crate::derive::{base_name, suffixes};
use crate::keys::names_functions;
use crate::reshape::renamed;

/// What varies in the names of functions, and what takes its place. `symoff` adds an offset.
const FUNCTIONS: [(&str, &str); 14] = [
    // Clones and parts by GCC and LLVM, demangled and not.
    (r"( \[clone [^\]]*\]| \(\.[\w.]+\))+", ""),
    (
        concat!(
            r"^([^.]+|_ZN.*E)(?:\.(?:cold|localalias|argelim|argprom)(?:\.\d+)?|",
            r"\.(?:constprop|isra|part|lto_priv|llvm|__uniq|specialized|clone)\.[0-9A-F]+)+",
            r"(\+0x\w+)?$"
        ),
        "$1$2",
    ),
    // A local symbol that LTO has numbered.
    (r"^([A-Za-z_][\w:]*)\.\d+(\+0x\w+)?$", "$1$2"),
    // Rust's hashes, of a symbol and of a crate.
    (r"::h[0-9a-f]{16}\b", ""),
    (r"^(_ZN.*)17h[0-9a-f]{16}E", "${1}E"),
    (r"(\w)\[[0-9a-f]{8,16}\]::", "$1::"),
    // The JVM's generated classes.
    (r"(\$\$Lambda)\$\d+([/.]\d+\b)?", "$1"),
    (r"(\w)[/.]0x[0-9a-f]{8,16}", "$1"),
    (r"(\$Proxy|Generated\w*Accessor|CGLIB\$\$)[0-9a-f]+", "$1"),
    // V8's tiers, and the line of a function that has a name.
    (r"^(?:JS|LazyCompile|Function|InterpretedFunction):[~^+*]?'?", "JS:"),
    (r"^(JS:\S.* \S+?):\d+(?::\d+)?$", "$1"),
    // The tiers of .NET, the tag of a BPF program, and OCaml's stamps.
    (
        r"\[(?:Optimized\w*|QuickJitted|PreJIT|ReadyToRun|MinOptJitted|Tier-?[01]\w*|InstrumentedTier\w*)\]$",
        "",
    ),
    (r"^bpf_prog_[0-9a-f]{16}_", "bpf_prog_"),
    (r"^(caml[A-Z]\w*(?:__|[.$])\w+?)_\d+$", "$1"),
];

/// The same for objects: generated code by its process, and the hash that Cargo gives a build.
const OBJECTS: [(&str, &str); 3] = [
    (r"^(?:\[JIT\] .*|jitted-\d+-\d+\.so|perf-\d+\.map)$", "[JIT]"),
    (r"-[0-9a-f]{16}(\.so)?$", "$1"),
    (r"^bpf_prog_[0-9a-f]{16}_", "bpf_prog_"),
];

struct Rules {
    any: RegexSet,
    each: Vec<(Regex, &'static str)>,
    /// The names so far. Few change.
    known: HashMap<String, Option<String>>,
}

impl Rules {
    fn new(rules: &[(&str, &'static str)]) -> Result<Self> {
        // Names are matched as bytes would be, which spares the tables of Unicode's classes.
        let pattern = |it: &(&str, _)| {
            it.0.replace(r"\w", "[[:word:]]").replace(r"\d", "[0-9]").replace(r"\b", r"(?-u:\b)")
        };
        let each = rules.iter().map(|it| Ok((Regex::new(&pattern(it))?, it.1)));
        let any = RegexSet::new(rules.iter().map(pattern))?;
        Ok(Self { any, each: each.collect::<Result<_>>()?, known: HashMap::default() })
    }

    fn apply<'a>(&mut self, name: &'a str) -> Cow<'a, str> {
        if !self.known.contains_key(name) {
            let replace = |name: String, (regex, with): &(Regex, &str)| {
                regex.replace_all(&name, *with).into_owned()
            };
            let stable =
                self.any.is_match(name).then(|| self.each.iter().fold(name.into(), replace));
            self.known.insert(name.to_owned(), stable.filter(|it| !it.is_empty()));
        }
        self.known[name].clone().map_or(name.into(), Cow::Owned)
    }
}

pub(super) struct StableNames {
    functions: Rules,
    objects: Rules,
    /// The source files of earlier runs, by their base names.
    files: HashMap<String, Vec<String>>,
    /// The files of the run at hand that earlier runs had in another folder.
    moved: HashMap<String, String>,
}

impl StableNames {
    pub fn new() -> Result<Self> {
        let (functions, objects) = (Rules::new(&FUNCTIONS)?, Rules::new(&OBJECTS)?);
        Ok(Self { functions, objects, files: HashMap::default(), moved: HashMap::default() })
    }

    /// Pairs each source file of a run with the earlier one whose path ends most alike, since two
    /// builds are seldom made in one folder.
    pub fn match_files(&mut self, run: &[RecordBatch]) {
        let mut paths: HashSet<String> = HashSet::default();
        for batch in run {
            let stacks = Stacks::new(batch).map(|it| it.frames().clone());
            let ends = Branches::new(batch).into_iter().flat_map(|it| it.ends().clone());
            for table in ends.chain(stacks).chain([batch.clone()]) {
                paths.extend(Text::new(&table, FILE).dictionary().map(str::to_owned));
            }
        }
        let mut pairs = Vec::new();
        for path in &paths {
            let earlier = self.files.get(base_name(path)).map_or(&[][..], Vec::as_slice);
            let others =
                earlier.iter().filter(|it| !paths.contains(*it) && !earlier.contains(path));
            pairs.extend(others.map(|other| {
                let ends = suffixes(path).rev().zip(suffixes(other).rev());
                (ends.take_while(|(a, b)| a == b).count(), path, other)
            }));
        }
        pairs.sort_unstable_by(|a, b| b.cmp(a));
        let mut taken = HashSet::default();
        self.moved.clear();
        for (_, path, other) in pairs {
            if !self.moved.contains_key(path) && taken.insert(other) {
                self.moved.insert(path.clone(), other.clone());
            }
        }
        for path in paths.into_iter().filter(|path| !self.moved.contains_key(path)) {
            let known = self.files.entry(base_name(&path).to_owned()).or_default();
            known.extend((!known.contains(&path)).then_some(path));
        }
    }

    pub fn apply(&mut self, batch: &RecordBatch) -> RecordBatch {
        let stacks =
            Stacks::new(batch).map(|it| (STACK, it.with_frames(self.of_table(it.frames()))));
        let branches = Branches::new(batch)
            .map(|it| (BRANCHES, it.with_ends(it.ends().each_ref().map(|it| self.of_table(it)))));
        with_columns(&self.of_table(batch), stacks.into_iter().chain(branches))
    }

    fn of_table(&mut self, table: &RecordBatch) -> RecordBatch {
        let changed = named_columns(table).filter_map(|(name, column)| {
            let column = match name {
                DSO | USER_DSO | DSO_FROM | DSO_TO => renamed(&column, |it| self.objects.apply(it)),
                FILE => {
                    renamed(&column, |it| self.moved.get(it).cloned().map_or(it.into(), Cow::Owned))
                }
                TARGET_SYM | DATA_SYM => renamed(&column, |it| self.functions.apply(it)),
                _ if names_functions(name) => renamed(&column, |it| self.functions.apply(it)),
                _ => None,
            };
            Some((name, column?))
        });
        with_columns(table, changed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_varies_between_builds_is_dropped() {
        let mut rules = Rules::new(&FUNCTIONS).unwrap();
        for (name, stable) in [
            ("f(int) [clone .constprop.0] [clone .cold]", "f(int)"),
            ("f(int) (.llvm.123)", "f(int)"),
            ("f.isra.0.part.12.cold", "f"),
            ("crunch.llvm.8814092071543+0x1f", "crunch+0x1f"),
            ("f.__uniq.1234.llvm.99", "f"),
            ("helper.7", "helper"),
            ("app::run::h0123456789abcdef", "app::run"),
            ("_ZN3app3run17h0123456789abcdefE.llvm.1", "_ZN3app3runE"),
            ("app[9f8e7d6c5b4a3210]::run", "app::run"),
            ("void App$$Lambda$14/0x00007f1c0c001a00.run()", "void App$$Lambda.run()"),
            ("App$$Lambda.0x0000000800c03000::run", "App$$Lambda::run"),
            ("App$$Lambda$1/1831932724.run", "App$$Lambda.run"),
            ("LambdaForm$MH/0x0000000800c01400.invoke", "LambdaForm$MH.invoke"),
            ("jdk.proxy1.$Proxy12.get", "jdk.proxy1.$Proxy.get"),
            ("JS:*parse /app/x.js:10:5", "JS:parse /app/x.js"),
            ("LazyCompile:~parse /app/x.js:12", "JS:parse /app/x.js"),
            ("JS:^ /app/x.js:10:5", "JS: /app/x.js:10:5"),
            ("void [app] P::Run()[OptimizedTier1]", "void [app] P::Run()"),
            ("bpf_prog_6deef7357e7b4530_sd_fw", "bpf_prog_sd_fw"),
            ("camlApp__loop_1207", "camlApp__loop"),
        ] {
            assert_eq!(rules.apply(name), stable);
        }
    }

    #[test]
    fn different_functions_stay_apart() {
        let mut rules = Rules::new(&FUNCTIONS).unwrap();
        let names = "sub_1a2b0|main.run.func1|main.run.func1.2|main._omp_fn.1|sha256_2|f<16>(int)|\
                     operator[]|main.part|bytes.clone|main.init.0|main.(*T).cold";
        names.split('|').for_each(|name| assert_eq!(rules.apply(name), name));
    }
}
