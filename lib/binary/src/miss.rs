//! Why an object has no names or no code, and what to do about it.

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
    /// Neither a symbol nor an unwind entry says where the function starts.
    #[error("no symbol")]
    NoSymbol,
    /// No vmlinux of the sampled kernel is here, and `/proc/kcore` cannot stand in.
    #[error("no vmlinux")]
    NoKernelCode,
    /// The user's vmlinux is not the one that was sampled.
    #[error("the vmlinux is of another build")]
    OtherVmlinux,
    /// The module is not loaded as it was sampled, or `/proc/kcore` cannot be read.
    #[error("module not in /proc/kcore")]
    NoModuleCode,
    /// The process wrote no jitdump, or it is gone. A perf map has only names.
    #[error("no jitdump")]
    NoJitDump,
    /// The jitdump lacks this code, or has only its bytes from before it was moved.
    #[error("not in the jitdump")]
    NotInJitDump,
    /// Several generated functions match the frame.
    #[error("the JIT reused the address")]
    ReusedAddress,
}

impl Miss {
    /// What the user can do to get names or code.
    pub fn hint(&self) -> &'static str {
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
                "run as root, pass --vmlinux, or set the sysctls kernel.kptr_restrict to 0 and \
                 kernel.perf_event_paranoid to 1"
            }
            Self::NoJitMap => {
                "have the runtime write one; if it does so at its exit, save the table and run \
                 psym on it again, or use `perfpipe record`"
            }
            Self::UntrustedJitMap => "run as the user who owns the map",
            Self::NoObject => "if this is generated code, have its runtime write a perf map",
            Self::NoSymbol => "install its debug package, or pass --debug-dir",
            Self::NoKernelCode => {
                "pass --vmlinux, install the kernel's debug package, or run as root where the \
                 sampled kernel offers /proc/kcore"
            }
            Self::OtherVmlinux => "pass --vmlinux from the kernel that was sampled",
            Self::NoModuleCode => "run as root on the sampled machine, with the module loaded",
            Self::NoJitDump => {
                "have the runtime write one, as node --perf-prof does, and leave it in place"
            }
            Self::NotInJitDump => "keep the dump of this very run, and let the runtime finish it",
            Self::ReusedAddress => {
                "keep the columns sym, sym_offset and sym_size, or record a shorter run"
            }
        }
    }
}
