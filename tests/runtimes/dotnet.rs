//! .NET.

use super::*;

const SETTINGS: &str = r#"{"runtimeOptions": {
    "framework": {"name": "Microsoft.NETCore.App", "version": "8.0.0"},
    "rollForward": "Major",
    "configProperties": {"System.Globalization.Invariant": true}
}}"#;

#[test]
fn known_shares_are_found_in_a_launched_and_a_running_program_and_no_file_is_left() {
    let roots = ["dotnet-8", "dotnet-10"].map(|name| installed(name, "lib/dotnet"));
    let [Some(sdk), Some(newer)] = &roots else { return skip(RUNTIMES) };
    let shell = Shell::new();
    let libraries =
        format!("{sdk}/shared/Microsoft.NETCore.App/*/System.{{Private.CoreLib,Runtime}}.dll");
    shell.run(&format!(
        "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 {sdk}/dotnet {sdk}/sdk/*/Roslyn/bincore/csc.dll -optimize \
         -out:app.dll $(printf -- '-r:%s ' {libraries}) $F/runtimes/Shares.cs"
    ));
    shell.write("app.runtimeconfig.json", SETTINGS);
    let is_clean = "! ls /tmp/{perf,perfinfo,jit}-$pid.* 2> /dev/null | grep .";
    for (root, (prefix, _)) in [sdk, newer].into_iter().zip(privileges().into_iter().cycle()) {
        let app = format!("{root}/dotnet app.dll");
        let launch =
            format!("{prefix} {SAMPLE} -- sh -c 'echo $$ > pid; exec {app} 1'; pid=$(cat pid)");
        // The second time shows that the first has left it as it was.
        let attach =
            format!("for _ in 1 2; do {SAMPLE} -p $pid --duration 0.6; done; kill -0 $pid");
        for line in [launch, once_it_makes("warm", &format!("{app} 30"), &attach)] {
            shell.run(&format!("{line} && {is_clean}"));
            let stacks = pure(&shell, "dotnet");
            let share =
                |name| stacks.of(&format!("Demo.Shares.Main;Demo.Shares.{name};Demo.Shares.Spin"));
            let (heavy, light) = (share("Heavy"), share("Light"));
            assert!(heavy + light > 70.0, "{line}: {stacks:#?}");
            assert!((100.0 * heavy / (heavy + light) - 75.0).abs() < 5.0, "{line}: {stacks:#?}");
        }
    }
}
