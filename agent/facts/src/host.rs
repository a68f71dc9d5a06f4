//! Everything that facts are read from. Tests swap the file-system root and the rest for fixtures.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use ragent_base::process::{self, Command};
use ragent_base::text::decode;
use ragent_release::{FactChange, Version};

use crate::Options;

const METADATA_SERVICE: (Ipv4Addr, u16) = (Ipv4Addr::new(169, 254, 169, 254), 80);

pub(crate) struct Host {
    pub root: PathBuf,
    /// The release of Facter whose facts to give.
    pub facter: Version,
    pub env: Vec<(String, String)>,
    pub kernel: Kernel,
    pub is_root: bool,
    /// The name that a hypervisor shows through the CPUID instruction.
    pub hypervisor_signature: Option<String>,
    /// Where the cloud's metadata service listens.
    pub metadata_service: Option<SocketAddr>,
    /// The time allowed for all core facts.
    pub timeout: Duration,
    /// Asks the name service for a host's canonical name.
    pub canonical_name: fn(&str) -> Option<String>,
    /// Runs a command, for its standard output.
    pub output_of: fn(&Command) -> Result<Vec<u8>>,
}

/// What uname(2) says.
#[derive(Default)]
pub(crate) struct Kernel {
    pub name: String,
    pub release: String,
    pub version: String,
    pub machine: String,
    pub hostname: String,
}

impl Host {
    pub fn live(options: &Options) -> Host {
        let text = |value: &std::ffi::OsStr| value.to_string_lossy().into_owned();
        let kernel = nix::sys::utsname::uname().map(|uname| Kernel {
            name: text(uname.sysname()),
            release: text(uname.release()),
            version: text(uname.version()),
            machine: text(uname.machine()),
            hostname: text(uname.nodename()),
        });
        Host {
            root: PathBuf::from("/"),
            facter: options.facter,
            env: std::env::vars_os().map(|(name, value)| (text(&name), text(&value))).collect(),
            kernel: kernel.unwrap_or_default(),
            is_root: nix::unistd::getuid().is_root(),
            hypervisor_signature: hypervisor_signature(),
            metadata_service: Some(METADATA_SERVICE.into()),
            timeout: options.timeout,
            canonical_name: crate::resolvers::hostname::canonical_name,
            output_of,
        }
    }

    pub fn has(&self, change: FactChange) -> bool {
        change.is_in(self.facter)
    }

    /// The time allowed for one step of a fact, short enough that the fact can go on without it.
    pub fn step_timeout(&self) -> Duration {
        self.timeout / 2
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        self.root.join(path.strip_prefix("/").unwrap_or(path))
    }

    pub fn exists(&self, path: &str) -> bool {
        self.path(path).exists()
    }

    /// A file's text, or `None` if it is missing or unreadable, as much of /proc and /sys may be.
    pub fn read(&self, path: &str) -> Option<String> {
        fs::read(self.path(path)).ok().map(|bytes| decode(&bytes))
    }

    /// A file's trimmed text, or `None` if there is none.
    pub fn value(&self, path: &str) -> Option<String> {
        Some(self.read(path)?.trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// The sorted names in a directory.
    pub fn list(&self, path: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(path)).into_iter().flatten().flatten();
        let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort();
        names
    }

    pub fn env(&self, name: &str) -> Option<&str> {
        self.env.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// Finds a program where Facter would: in Puppet's own package, on PATH, then in sbin.
    pub fn which(&self, program: &str) -> Option<PathBuf> {
        let on_path = self.env("PATH").unwrap_or("/usr/bin:/bin").split(':').filter(|dir| dir.starts_with('/'));
        let dirs = ["/opt/puppetlabs/puppet/bin"].into_iter().chain(on_path).chain(["/sbin", "/usr/sbin"]);
        dirs.map(|dir| self.path(dir).join(program)).find(|path| is_executable(path))
    }

    /// Puppet's own prefix comes first, since Puppet would use what is there.
    pub fn library_dirs(&self) -> Vec<PathBuf> {
        let multiarch = match self.kernel.machine.as_str() {
            "i586" | "i686" => "i386-linux-gnu".to_owned(),
            "armv6l" | "armv7l" => "arm-linux-gnueabihf".to_owned(),
            "ppc64le" => "powerpc64le-linux-gnu".to_owned(),
            machine => format!("{machine}-linux-gnu"),
        };
        let dirs = ["/opt/puppetlabs/puppet/lib", &format!("/usr/lib/{multiarch}"), "/usr/lib64", "/usr/lib"];
        dirs.map(|dir| self.path(dir)).into()
    }

    /// A program's standard output, whatever its exit status.
    pub fn run(&self, program: &Path, arguments: &[&str]) -> Result<String> {
        self.output(&Command::new(program).args(arguments).timeout(self.step_timeout()))
    }

    pub fn output(&self, command: &Command) -> Result<String> {
        Ok(decode(&(self.output_of)(command)?))
    }
}

pub(crate) fn output_of(command: &Command) -> Result<Vec<u8>> {
    Ok(process::run(command).with_context(|| format!("running '{command}'"))?.stdout)
}

#[cfg(target_arch = "x86_64")]
fn hypervisor_signature() -> Option<String> {
    use std::arch::x86_64::__cpuid;
    if __cpuid(1).ecx >> 31 == 0 {
        return None;
    }
    let signature = |leaf: u32| {
        let registers = __cpuid(leaf);
        let bytes = [registers.ebx, registers.ecx, registers.edx].map(u32::to_le_bytes).concat();
        String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned()
    };
    // KVM and Xen move their own name up a range when they pose as Hyper-V.
    let hidden = Some(signature(0x4000_0100)).filter(|name| name == "KVMKVMKVM" || name == "XenVMMXenVMM");
    Some(hidden.unwrap_or_else(|| signature(0x4000_0000)))
}

#[cfg(not(target_arch = "x86_64"))]
fn hypervisor_signature() -> Option<String> {
    None
}

pub(crate) fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}
