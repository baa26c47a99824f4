//! Says how to get the symbols of a stripped object. It asks no server.

mod packages;

use std::fs;
use std::path::Path;

use perfpipe_binary::{Debuginfod, ObjectId, has_debug_link};

use self::packages::Package;

#[derive(Clone, Copy, PartialEq)]
enum Distribution {
    Debian,
    Ubuntu,
    RedHat,
    Suse,
    Arch,
    Alpine,
}

impl Distribution {
    /// A derivative counts as the first that it says it is like.
    fn of(root: &Path) -> Option<Self> {
        let read = |path| fs::read_to_string(root.join(path)).ok();
        let release = read("etc/os-release").or_else(|| read("usr/lib/os-release"))?;
        let ids = ["ID=", "ID_LIKE="].into_iter().filter_map(|it| packages::field(&release, it));
        ids.flat_map(|it| it.split(['"', '\'', ' '])).find_map(|id| match id {
            "debian" => Some(Self::Debian),
            "ubuntu" => Some(Self::Ubuntu),
            "fedora" | "rhel" | "centos" => Some(Self::RedHat),
            "opensuse" | "suse" => Some(Self::Suse),
            "arch" => Some(Self::Arch),
            "alpine" => Some(Self::Alpine),
            _ => None,
        })
    }
}

/// The machine that the advice is for.
struct Host<'a> {
    root: &'a Path,
    is_root_user: bool,
    /// The debuginfod servers that were asked already.
    servers: Vec<String>,
}

pub(crate) fn hint(id: &ObjectId) -> String {
    let Some(has_debug_link) = has_debug_link(id) else {
        return "this machine has no such build at that path; pass --debug-dir with its debug \
                file, or set DEBUGINFOD_URLS to its distribution's server"
            .to_owned();
    };
    let host = Host {
        root: Path::new("/"),
        is_root_user: rustix::process::geteuid().is_root(),
        servers: Debuginfod::from_env().map(|it| it.urls).unwrap_or_default(),
    };
    host.packaged_hint(&id.path, has_debug_link)
        .unwrap_or_else(|| unpackaged_hint(&id.path, has_debug_link))
}

impl Host<'_> {
    /// `None` if no package owns the file.
    fn packaged_hint(&self, path: &str, has_debug_link: bool) -> Option<String> {
        let is_under = |folders: &[&str]| folders.iter().any(|it| path.starts_with(it));
        let is_system =
            is_under(&["/usr/", "/lib", "/bin/", "/sbin/"]) && !is_under(&["/usr/local/"]);
        if !is_system && !is_under(&["/opt/"]) {
            return None;
        }
        let Some(distribution) = Distribution::of(self.root) else {
            let hint = "install its debug package, pass --debug-dir, or set DEBUGINFOD_URLS";
            return is_system.then(|| hint.to_owned());
        };
        let package = match distribution {
            Distribution::Debian | Distribution::Ubuntu => packages::dpkg_owner(self.root, path)?,
            Distribution::Arch => packages::pacman_owner(self.root, path)?,
            Distribution::Alpine => packages::apk_owner(self.root, path)?,
            // RPM's database needs RPM to read it, so the command asks for the owner.
            Distribution::RedHat | Distribution::Suse => {
                return (is_system && has_debug_link).then(|| self.rpm_hint(distribution, path));
            }
        };
        let name = &package.name;
        if !has_debug_link {
            return Some(format!(
                "the package {name} was built without a debug file; use a build that has symbols"
            ));
        }
        let apt = |debug: String| self.install(&format!("apt install {debug}"), name);
        let add_archive = || {
            format!(
                "add the archive of debug packages to apt's sources, then {}",
                apt(format!("{name}-dbgsym"))
            )
        };
        Some(match (distribution, debian_debug_package(&package)) {
            (Distribution::Alpine, _) => {
                self.install(&format!("apk add {}-dbg", package.source), name)
            }
            (Distribution::Arch, _) => {
                self.debuginfod("https://debuginfod.archlinux.org").unwrap_or_else(|| {
                    format!("debuginfod has nothing for it; rebuild {name} with the option !strip")
                })
            }
            (_, Some(debug)) => apt(debug),
            _ if packages::apt_has_debug_archive(self.root) => apt(format!("{name}-dbgsym")),
            (Distribution::Ubuntu, _) => {
                self.debuginfod("https://debuginfod.ubuntu.com").unwrap_or_else(add_archive)
            }
            _ => self.debuginfod("https://debuginfod.debian.net").unwrap_or_else(add_archive),
        })
    }

    fn rpm_hint(&self, distribution: Distribution, path: &str) -> String {
        let path = format!("'{}'", path.replace('\'', r"'\''"));
        let command = match distribution {
            Distribution::Suse => {
                let package = "%{NAME}-debuginfo=%{VERSION}-%{RELEASE}";
                format!("zypper --plus-content debug install $(rpm -qf --qf '{package}' {path})")
            }
            _ => format!("dnf debuginfo-install $(rpm -qf {path})"),
        };
        self.run_as_root(&command)
    }

    /// An archive keeps only its latest version, whose debug package fits no other.
    fn install(&self, command: &str, package: &str) -> String {
        format!("{}, and record again if that upgrades {package}", self.run_as_root(command))
    }

    fn run_as_root(&self, command: &str) -> String {
        format!("run `{}{command}`", if self.is_root_user { "" } else { "sudo " })
    }

    /// `None` if that server was asked already.
    fn debuginfod(&self, url: &str) -> Option<String> {
        let is_new = !self.servers.iter().any(|it| it.trim_end_matches('/') == url);
        is_new.then(|| {
            format!("run `export DEBUGINFOD_URLS={url}`, and perfpipe will download its symbols")
        })
    }
}

/// The common debug packages that are in the main archive of Debian and Ubuntu. Searching apt's
/// compressed lists for the few others would take longer than most reports.
fn debian_debug_package(Package { name, source }: &Package) -> Option<String> {
    let is_version = |text: &str| text.bytes().all(|it| it.is_ascii_digit());
    let is_runtime =
        ["python3.", "openjdk-"].iter().any(|it| source.strip_prefix(it).is_some_and(is_version));
    if is_runtime {
        Some(format!("{source}-dbg"))
    } else {
        (name == "libc6").then(|| "libc6-dbg".to_owned())
    }
}

fn unpackaged_hint(path: &str, has_debug_link: bool) -> String {
    let pyenv_version = path.split_once("pyenv/versions/").and_then(|it| it.1.split('/').next());
    let is_version =
        |it: &&str| it.bytes().all(|it| it.is_ascii_alphanumeric() || b".-".contains(&it));
    if has_debug_link {
        "its symbols were moved to a debug file; pass --debug-dir with that file's folder"
            .to_owned()
    } else if path.contains("/site-packages/") || path.contains("/dist-packages/") {
        "its Python package ships no symbols; build that from source, with `pip install \
         --force-reinstall --no-binary NAME NAME`, and record again"
            .to_owned()
    } else if Path::new(path).ancestors().any(|it| it.join("conda-meta").is_dir()) {
        "conda has no debug packages; record a build that has symbols, such as your own".to_owned()
    } else if let Some(version) = pyenv_version.filter(is_version) {
        format!("run `CFLAGS=-g LDFLAGS= pyenv install --force {version}`, and record again")
    } else {
        "no debug package is known for it; pass --debug-dir with an unstripped copy, or build it \
         with -g and without -s or strip, and record again"
            .to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DPKG: [(&str, &str); 4] = [
        ("var/lib/dpkg/info/python3.11-minimal.list", "/.\n/usr/bin/python3.11\n"),
        ("var/lib/dpkg/info/zlib1g:amd64.list", "/.\n/lib/libz.so.1\n"),
        ("var/lib/dpkg/info/other.list", "/.\n/usr/share/usr/bin/tool\n"),
        (
            "var/lib/dpkg/status",
            "Package: python3.11-minimal\nSource: python3.11 (3.11.2-6)\n\nPackage: zlib1g\nSource: zlib\n",
        ),
    ];

    fn root(release: &str, files: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files.iter().chain([&("etc/os-release", release)]) {
            fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
            fs::write(root.path().join(path), text).unwrap();
        }
        root
    }

    /// The command in the hint.
    fn command(release: &str, files: &[(&str, &str)], path: &str) -> Option<String> {
        let root = root(release, files);
        let host = Host { root: root.path(), is_root_user: false, servers: Vec::new() };
        Some(host.packaged_hint(path, true)?.split('`').nth(1).unwrap().to_owned())
    }

    #[test]
    fn each_distribution_has_its_command() {
        let ddebs = [&DPKG[..], &[("var/lib/apt/lists/ddebs.example_main_Packages", "")]].concat();
        let pacman = [("var/lib/pacman/local/zlib-1.3-2/files", "%FILES%\nusr/lib/libz.so.1\n")];
        let apk = [(
            "lib/apk/db/installed",
            "P:a\nF:lib\nR:libz.so.1\n\nP:libz\no:zlib\nF:usr/lib\nR:libz.so.1\n",
        )];
        for (release, files, expected) in [
            ("ID=debian", &DPKG[..], "export DEBUGINFOD_URLS=https://debuginfod.debian.net"),
            (
                "ID=pop\nID_LIKE=\"ubuntu debian\"",
                &DPKG,
                "export DEBUGINFOD_URLS=https://debuginfod.ubuntu.com",
            ),
            ("ID=ubuntu", &ddebs, "sudo apt install zlib1g-dbgsym"),
            ("ID=arch", &pacman, "export DEBUGINFOD_URLS=https://debuginfod.archlinux.org"),
            ("ID=alpine", &apk, "sudo apk add zlib-dbg"),
            ("ID=\"rhel\"", &[], "sudo dnf debuginfo-install $(rpm -qf '/usr/lib/libz.so.1')"),
            (
                "ID=\"opensuse-leap\"\nID_LIKE=\"suse opensuse\"",
                &[],
                "sudo zypper --plus-content debug install \
                 $(rpm -qf --qf '%{NAME}-debuginfo=%{VERSION}-%{RELEASE}' '/usr/lib/libz.so.1')",
            ),
        ] {
            assert_eq!(command(release, files, "/usr/lib/libz.so.1").unwrap(), expected);
            assert_eq!(command(release, files, "/usr/local/lib/libz.so.1"), None);
        }
        assert_eq!(
            command("ID=debian", &DPKG, "/usr/bin/python3.11").unwrap(),
            "sudo apt install python3.11-dbg"
        );
        assert_eq!(command("ID=debian", &DPKG, "/usr/bin/tool"), None);
    }

    #[test]
    fn what_cannot_help_is_not_advised() {
        let root = root("ID=debian", &[&DPKG[..], &[("env/conda-meta/history", "")]].concat());
        let servers = vec!["https://debuginfod.debian.net/".to_owned()];
        let host = Host { root: root.path(), is_root_user: true, servers };
        let hint =
            |has_debug_link| host.packaged_hint("/usr/lib/libz.so.1", has_debug_link).unwrap();
        assert!(hint(true).contains("sources, then run `apt install zlib1g-dbgsym`"));
        assert!(hint(false).contains("zlib1g was built without a debug file"));
        let conda = root.path().join("env/bin/python3");
        assert!(unpackaged_hint(conda.to_str().unwrap(), false).starts_with("conda has no"));
        assert!(
            unpackaged_hint("/a/.pyenv/versions/3.12.1/bin/python", false)
                .contains("--force 3.12.1`")
        );
    }
}
