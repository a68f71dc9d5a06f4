//! `os.selinux`.

use crate::host::Host;
use crate::resolver::Output;

pub(super) fn describe(host: &Host, out: &mut Output) {
    out.set("os.selinux.enabled", false);
    let Some(config) = host.value("/etc/selinux/config") else { return };
    let Some(mountpoint) = mountpoint(host) else { return };
    out.set("os.selinux.enabled", true);
    let setting = |prefix: &str| config.lines().rev().find_map(|line| line.strip_prefix(prefix)).map(str::trim);
    let enforced = host.value(&format!("{mountpoint}/enforce")).as_deref() == Some("1");
    out.set("os.selinux.config_mode", setting("SELINUX="));
    out.set("os.selinux.config_policy", setting("SELINUXTYPE="));
    out.set("os.selinux.current_mode", if enforced { "enforcing" } else { "permissive" });
    out.set("os.selinux.enforced", enforced);
    out.set("os.selinux.policy_version", host.value(&format!("{mountpoint}/policyvers")));
}

fn mountpoint(host: &Host) -> Option<String> {
    host.read("/proc/self/mounts")?.lines().find_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, path, "selinuxfs", ..] => Some(path.to_owned()),
        _ => None,
    })
}
