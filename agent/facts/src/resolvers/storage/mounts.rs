//! `mountpoints`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use ragent_release::FactChange;
use serde_json::json;

use super::signatures::{self, unescape_octal};
use crate::host::Host;
use crate::resolver::Output;
use crate::resolvers::units;
use crate::timeout;
use crate::tree::Tree;

/// The paths that a thread is waiting on, so that a dead mount doesn't gain a thread on every run.
static PENDING_PATHS: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

pub(super) struct Mount {
    pub device: String,
    pub path: String,
    filesystem: String,
    options: Vec<String>,
}

#[derive(Default)]
struct Usage {
    size: u64,
    available: u64,
    used: u64,
}

fn parse_mount(line: &str) -> Option<Mount> {
    let mut fields = line.split(' ').map(unescape_octal);
    Some(Mount {
        device: fields.next()?,
        path: fields.next()?,
        filesystem: fields.next()?,
        options: fields.next()?.split(',').map(String::from).collect(),
    })
}

/// Leaves out the kernel's own file systems, and automounts, which a look would set off.
fn is_listed(mount: &Mount) -> bool {
    let is_kernels = ["/proc", "/sys"].iter().any(|dir| Path::new(&mount.path).starts_with(dir));
    mount.filesystem != "autofs" && (!is_kernels || mount.filesystem == "tmpfs")
}

pub(super) fn list(host: &Host) -> Vec<Mount> {
    let table = std::fs::read(host.path("/proc/self/mounts")).unwrap_or_default();
    let mut mounts: Vec<_> =
        String::from_utf8_lossy(&table).lines().filter_map(parse_mount).filter(is_listed).collect();
    for mount in mounts.iter_mut().filter(|mount| mount.device == "/dev/root") {
        if let Some(device) = root_device(host) {
            mount.device = device;
        }
    }
    mounts
}

/// The kernel's `root=`, which may be a tag such as `PARTUUID=...`.
fn root_device(host: &Host) -> Option<String> {
    let command_line = host.read("/proc/cmdline")?;
    let root = command_line.split_whitespace().find_map(|word| word.strip_prefix("root="))?;
    let Some((tag, value)) = root.split_once('=') else { return Some(root.to_owned()) };
    let link = std::fs::read_link(host.path(format!("/dev/disk/by-{}/{value}", tag.to_lowercase()))).ok();
    let by_udev = link.and_then(|target| Some(format!("/dev/{}", target.file_name()?.to_str()?)));
    let by_blkid = || {
        let mut devices = signatures::blkid(host).ok()?.into_iter();
        devices.find(|(_, tags)| tags.get(tag).is_some_and(|found| found == value)).map(|(path, _)| path)
    };
    Some(by_udev.or_else(by_blkid).unwrap_or_else(|| root.to_owned()))
}

/// Facter reads the mounts with the sys-filesystem gem, which Debian's package does not bring along.
pub(super) fn are_known_to_facter(host: &Host) -> bool {
    let is_debians =
        host.exists("/usr/lib/ruby/vendor_ruby/facter.rb") && !host.exists("/opt/puppetlabs/puppet/bin/ruby");
    let has_gem = |ruby: &String| {
        host.list(&format!("/var/lib/gems/{ruby}/gems")).iter().any(|gem| gem.starts_with("sys-filesystem-"))
    };
    !is_debians
        || !host.exists("/var/lib/dpkg/status")
        || host.exists("/var/lib/dpkg/info/ruby-sys-filesystem.list")
        || host.exists("/usr/lib/ruby/vendor_ruby/sys/filesystem.rb")
        || host.list("/var/lib/gems").iter().any(has_gem)
}

pub(super) fn mountpoints(host: &Host, out: &mut Output) -> Result<()> {
    if !are_known_to_facter(host) {
        out.set("mountpoints", host.has(FactChange::EmptyMountpoints).then(Tree::new));
        return Ok(());
    }
    // Of several mounts on one path, only the last can be seen.
    let mut seen = BTreeSet::new();
    let mut mounts = list(host);
    mounts.reverse();
    mounts.retain(|mount| seen.insert(mount.path.clone()));
    let jobs = mounts.iter().map(|mount| host.path(&mount.path)).map(|path| move || usage(&path));
    let mut facts = Tree::new();
    for (mount, answer) in mounts.iter().zip(timeout::run_all(jobs, host.timeout / 6)) {
        let Usage { size, available, used } = answer.ok().flatten().unwrap_or_else(|| {
            out.fatal(format!("{} does not answer", mount.path));
            Usage::default()
        });
        let capacity = match (used, available) {
            (_, 0) => "100%".to_owned(),
            (0, _) => "0%".to_owned(),
            _ => units::percent(used, used.saturating_add(available)),
        };
        let entry = json!({
            "available": units::bytes(available),
            "available_bytes": available,
            "capacity": capacity,
            "device": mount.device,
            "filesystem": mount.filesystem,
            "options": mount.options,
            "size": units::bytes(size),
            "size_bytes": size,
            "used": units::bytes(used),
            "used_bytes": used,
        });
        facts.insert(mount.path.clone(), entry);
    }
    if !facts.is_empty() {
        out.set("mountpoints", facts);
    }
    Ok(())
}

/// `None` if an earlier call still hasn't returned. A mount that refuses to say, as another user's
/// FUSE mount does, has no size.
#[allow(clippy::useless_conversion, reason = "the fields are narrower on 32-bit targets")]
fn usage(path: &Path) -> Option<Usage> {
    if !pending_paths().insert(path.to_owned()) {
        return None;
    }
    let answer = nix::sys::statvfs::statvfs(path);
    pending_paths().remove(path);
    let Ok(stats) = answer else { return Some(Usage::default()) };
    let bytes = |blocks| u64::from(blocks).saturating_mul(stats.fragment_size().into());
    let size = bytes(stats.blocks());
    let free = bytes(stats.blocks_free());
    Some(Usage { size, available: bytes(stats.blocks_available()), used: size.abs_diff(free) })
}

fn pending_paths() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    PENDING_PATHS.lock().unwrap_or_else(PoisonError::into_inner)
}
