//! Why an object has no names, and what to do about it.

/// The reason that an object could not be used. `Display` gives it in a few words.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum Miss {
    /// No file is at the path, and no cache has one.
    #[error("not found")]
    NotFound,
    /// A file is there, but it is not the one that was sampled.
    #[error("another build")]
    OtherBuild,
    /// A file is there, but cannot be opened or is not ELF.
    #[error("unreadable: {0}")]
    Unreadable(String),
    /// The running kernel is not the one that was sampled, or the profile does not say which was.
    #[error("not known to be the running kernel")]
    OtherKernel,
    /// The kernel shows this user only zeros in `/proc/kallsyms`.
    #[error("kernel addresses are hidden")]
    HiddenAddresses,
    /// The process wrote no perf map.
    #[error("no JIT map")]
    NoJitMap,
    /// The perf map is another user's.
    #[error("the JIT map belongs to another user")]
    UntrustedJitMap,
    /// The memory is not backed by an object.
    #[error("not a file")]
    NoObject,
}

impl Miss {
    /// What the user can do to get names.
    pub fn cure(&self) -> &'static str {
        match self {
            Self::NotFound => {
                "copy the file here and pass --symfs or --debug-dir, or set DEBUGINFOD_URLS"
            }
            Self::OtherBuild => {
                "pass --symfs or --debug-dir with the build that was sampled, or record again"
            }
            Self::Unreadable(_) => {
                "check the file and its permissions, or pass --symfs with a copy"
            }
            Self::OtherKernel => "pass --kallsyms or --vmlinux from the kernel that was sampled",
            Self::HiddenAddresses => {
                "run as root, set the sysctl kernel.kptr_restrict to 0, or pass --vmlinux"
            }
            Self::NoJitMap => {
                "have the runtime write one: node --perf-basic-prof, java \
                 -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit, python -X perf"
            }
            Self::UntrustedJitMap => "run as the user who owns the map",
            Self::NoObject => "if this is generated code, have its runtime write a perf map",
        }
    }
}
