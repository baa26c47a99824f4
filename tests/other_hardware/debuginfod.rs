//! The settings of debuginfod-client-config(7), against a mock server on loopback.

use serde_json::json;

use crate::support::*;

/// With a sample in `main` of a program that only the server has.
fn with_sample() -> Shell {
    let shell = Shell::new();
    shell.build("cc -O2 -g -pie -fPIE -Wl,--build-id=0x12345678 -o served $F/split.c");
    let address = shell.out("nm served | awk '$3 == \"main\" { printf \"0x%s\", $1 }'");
    let row = json!({"dso_path": "/none/app", "build_id": "12345678", "dso_offset": address});
    shell.write("in", format!("{row}\n"));
    shell.write("headers", "\nAuthorization: Bearer mock\nno header\n");
    shell
}

/// Whether the sample gets its name, how many requests the server had, and what `psym` said.
fn ask(shell: &Shell, settings: &str) -> (bool, usize, String) {
    let settings = settings.replace('%', "DEBUGINFOD_");
    let line = format!("DEBUGINFOD_CACHE_PATH=client {settings} psym in --to jsonl");
    let ran = shell.run(&format!("python3 $F/mock_debuginfod.py served '{line}'"));
    let requests = shell.out("cat requests").lines().count();
    (parse(&ran.stdout)[0]["sym"] == "main", requests, ran.stderr)
}

#[test]
fn the_settings_of_elfutils_are_followed() {
    need!(works("python3 -V"), "python3");
    let shell = with_sample();
    shell.run("install -D served 'a tree/buildid/12345678/executable'");
    for (settings, is_named, words) in [
        ("%URLS=$URL/flaky", true, ""),
        ("%URLS=$URL/flaky %RETRY_LIMIT=0", false, "503"),
        ("%URLS=$URL/broken", true, ""),
        ("%URLS=$URL/slow %TIMEOUT=0", true, ""),
        ("%URLS=$URL/slow %TIMEOUT=1", false, "giving up"),
        ("%URLS=$URL/trickle %TIMEOUT=1", false, "giving up"),
        ("%URLS=$URL/trickle %MAXTIME=1", false, "timeout"),
        ("%URLS=\"$URL/silent $URL/plain\" %TIMEOUT=-1", true, ""),
        ("%URLS=$URL/plain %MAXSIZE=100", false, "limit"),
        ("%URLS=$URL/plain %MAXSIZE=0", true, ""),
        ("%URLS=$URL/private", false, "401"),
        ("%URLS=$URL/private %HEADERS_FILE=headers", true, ""),
        ("%URLS=${URL#http://}/plain", true, ""),
        ("%URLS=file://$PWD/a$(printf \"\\045\")20tree", true, ""),
        ("%URLS=$URL/plain all_proxy=socks5://${URL#http://}", false, "SOCKS"),
    ] {
        shell.run("rm -rf client");
        let found = ask(&shell, settings);
        assert!(found.0 == is_named && found.2.contains(words), "{settings}: {found:?}");
    }
}

#[test]
fn a_proxy_serves_its_own_scheme_and_gets_the_whole_url() {
    need!(works("python3 -V"), "python3");
    let shell = with_sample();
    for (settings, start) in [
        ("%URLS=$URL/proxied http_proxy=a:b@${URL#http://}", "http://127.0.0.1:"),
        ("%URLS=$URL/plain ALL_PROXY=$URL", "http://127.0.0.1:"),
        ("%URLS=$URL/plain https_proxy=$URL HTTP_PROXY=$URL", "/plain"),
        ("%URLS=$URL/plain http_proxy=$URL no_proxy=127.0.0.1", "/plain"),
    ] {
        shell.run("rm -rf client");
        assert!(ask(&shell, settings).0, "{settings}");
        assert!(shell.out("cat requests").starts_with(start), "{settings}");
    }
}

#[test]
fn no_file_is_taken_that_needs_a_signature() {
    need!(works("python3 -V"), "python3");
    let shell = with_sample();
    let (is_named, requests, said) = ask(&shell, "%URLS=\"ima:enforcing $URL/plain\"");
    assert!(!is_named && requests == 0 && said.contains("cannot verify"), "{said}");
    assert!(ask(&shell, "%URLS=\"ima:enforcing $URL/missing ima:ignore $URL/plain\"").0);
}

#[test]
fn a_miss_is_remembered_for_as_long_as_the_cache_says() {
    need!(works("python3 -V"), "python3");
    let shell = with_sample();
    assert!(ask(&shell, "%URLS=$URL/missing").1 > 0);
    assert_eq!(ask(&shell, "%URLS=$URL/plain").1, 0);
    shell.write("client/cache_miss_s", "0\n");
    assert!(ask(&shell, "%URLS=$URL/plain").0);
}
