//! The tarball and the Debian package, with their man pages and completions.

use crate::support::*;

#[test]
fn each_package_runs_the_main_pipeline_and_has_clean_pages() {
    need!(can_sample(), SAMPLING);
    need!(works("command -v dpkg-deb && command -v mandoc"), "dpkg-deb and mandoc");
    let shell = Shell::with_split("");
    shell.run("$F/../../scripts/package --binaries \"$(dirname \"$(command -v psample)\")\" .");
    shell.run("mkdir tar && tar -C tar --strip-components 1 -xf *.tar.gz && dpkg-deb -x *.deb deb");
    shell.run("gunzip deb/usr/share/man/man?/*");
    for prefix in ["tar", "deb/usr"] {
        let line = "psample -- ./split | psym | pagg -k sym | prender";
        let report = body(&shell.out(&format!("PATH=$PWD/{prefix}/bin; {line}")));
        assert!(report[0].ends_with("shared_leaf"), "{report:?}");
        shell.run(&format!("PATH=$PWD/{prefix}/bin; perfpipe record ./split 3; perfpipe report"));
        assert_eq!(shell.out(&format!("find {prefix}/bin -type f -printf %f")), "perfpipe");
        let lint = shell.try_run(&format!("mandoc -Tlint {prefix}/share/man/man?/*"));
        assert_eq!((lint.status, lint.stdout.as_str()), (0, ""));
    }
    let overview = shell.out("cat tar/share/man/man7/perfpipe.7");
    for command in COMMANDS {
        assert!(overview.contains(&format!(".BR {command} (1)")));
        let page = shell.out(&format!("mandoc -Thtml tar/share/man/man1/{command}.1"));
        assert!(page.contains("--quiet") && page.contains("EXAMPLES"), "{page}");
    }
    for name in SUBCOMMANDS {
        let page = shell.out(&format!("mandoc -Thtml tar/share/man/man1/perfpipe-{name}.1"));
        assert!(page.contains("--explain") && page.contains("EXAMPLES"), "{page}");
    }
    assert!(shell.out("cat deb/usr/share/doc/perfpipe/THIRD-PARTY").contains("gimli"));
    assert!(shell.out("dpkg-deb --field *.deb Depends").starts_with("libc6 (>= 2."));
}

#[test]
fn each_help_has_an_example() {
    for command in COMMANDS {
        let help = Shell::new().out(&format!("{command} --help"));
        assert!(help.split_once("\nExample").is_some_and(|it| it.1.contains(command)), "{help}");
    }
}

#[test]
fn each_shell_completes_flags() {
    need!(works("command -v zsh && command -v fish"), "zsh and fish");
    let shell = Shell::new();
    let bash = "COMP_WORDS=(pagg --dis) COMP_CWORD=1; _pagg pagg --dis pagg; echo $COMPREPLY";
    assert_eq!(shell.out(&format!(". <(pagg --generate bash); {bash}")), "--distinct\n");
    let fish = shell.out("fish -N -c 'pagg --generate fish | source; complete -C \"pagg --dis\"'");
    assert!(fish.starts_with("--distinct\t"), "{fish}");
    let fish =
        "fish -N -c 'perfpipe --generate fish | source; complete -C \"perfpipe report --dis\"'";
    assert!(shell.out(fish).starts_with("--distinct\t"));
    for command in COMMANDS.into_iter().chain(["perfpipe"]) {
        for (name, check) in [("bash", "bash -n"), ("zsh", "zsh -n"), ("fish", "fish -N -n")] {
            shell.run(&format!("{command} --generate {name} > script && {check} script"));
        }
    }
    assert!(shell.out("pagg --generate zsh").contains("--distinct="));
}
