//! Everything that facts are read from. Tests swap the file-system root and the rest for fixtures.

use std::ffi::{CStr, CString, OsStr};
use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use ragent_base::process::{self, Command};
use ragent_base::text::decode;
use ragent_release::{FactChange, Version};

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
    pub fn live(facter: Version, timeout: Duration) -> Host {
        let text = |value: &OsStr| value.to_string_lossy().into_owned();
        let kernel = nix::sys::utsname::uname().map(|uname| Kernel {
            name: text(uname.sysname()),
            release: text(uname.release()),
            version: text(uname.version()),
            machine: text(uname.machine()),
            hostname: text(uname.nodename()),
        });
        Host {
            root: PathBuf::from("/"),
            facter,
            env: std::env::vars_os().map(|(name, value)| (text(&name), text(&value))).collect(),
            kernel: kernel.unwrap_or_default(),
            is_root: nix::unistd::getuid().is_root(),
            hypervisor_signature: hypervisor_signature(),
            metadata_service: Some(METADATA_SERVICE.into()),
            timeout,
            canonical_name,
            output_of,
        }
    }

    /// For tests and fuzzing. It has no name service and no metadata service, and its programs are files that hold
    /// their output.
    pub fn fake(root: &Path) -> Host {
        Host {
            root: root.to_owned(),
            facter: Version(6, 0, 0),
            env: Vec::new(),
            kernel: Kernel {
                name: "Linux".into(),
                release: "5.14.0-427.el9.x86_64".into(),
                version: String::new(),
                machine: "x86_64".into(),
                hostname: "web1".into(),
            },
            is_root: true,
            hypervisor_signature: None,
            metadata_service: None,
            timeout: Duration::from_secs(10),
            canonical_name: |_| None,
            output_of: |command| Ok(fs::read(command.to_string().split(' ').next().unwrap_or_default())?),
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
        let search_path = self.env("PATH").unwrap_or("/usr/bin:/bin");
        let mut dirs = vec!["/opt/puppetlabs/puppet/bin"];
        dirs.extend(search_path.split(':').filter(|dir| dir.starts_with('/')));
        dirs.extend(["/sbin", "/usr/sbin"]);
        self.find_program(program, dirs)
    }

    pub fn find_program<'a>(&self, program: &str, dirs: impl IntoIterator<Item = &'a str>) -> Option<PathBuf> {
        dirs.into_iter().map(|dir| self.path(dir).join(program)).find(|path| is_executable(path))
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
    const HYPERVISOR_PRESENT: u32 = 1 << 31;
    if __cpuid(1).ecx & HYPERVISOR_PRESENT == 0 {
        return None;
    }
    let signature = |leaf: u32| {
        let registers = __cpuid(leaf);
        let bytes = [registers.ebx, registers.ecx, registers.edx].map(u32::to_le_bytes).concat();
        String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned()
    };
    // KVM and Xen move their own name up a range when they pose as Hyper-V.
    let moved = signature(0x4000_0100);
    if moved == "KVMKVMKVM" || moved == "XenVMMXenVMM" { Some(moved) } else { Some(signature(0x4000_0000)) }
}

#[cfg(not(target_arch = "x86_64"))]
fn hypervisor_signature() -> Option<String> {
    None
}

pub(crate) fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

fn canonical_name(name: &str) -> Option<String> {
    let name = CString::new(name).ok()?;
    // SAFETY: an all-zero `addrinfo` is a valid set of hints, and every pointer passed outlives the
    // call. The list is read only after success, and freed once, after its name has been copied.
    unsafe {
        let mut hints: libc::addrinfo = std::mem::zeroed();
        hints.ai_socktype = libc::SOCK_STREAM;
        hints.ai_flags = libc::AI_CANONNAME;
        let mut list = std::ptr::null_mut();
        if libc::getaddrinfo(name.as_ptr(), std::ptr::null(), &hints, &mut list) != 0 || list.is_null() {
            return None;
        }
        let canonical = (*list).ai_canonname;
        let canonical = (!canonical.is_null()).then(|| CStr::from_ptr(canonical).to_string_lossy().into_owned());
        libc::freeaddrinfo(list);
        canonical
    }
}
