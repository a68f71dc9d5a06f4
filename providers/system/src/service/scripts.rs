//! Init scripts, and Debian's tools for them.

use std::path::Path;

use ragent_api::{Command, Context, Reader, Result, Writer};

use super::spec::{Spec, Verb};
use crate::tools::{tool, with_system_path};

const DIRECTORY: &str = "/etc/init.d";
/// Scripts that are no services, and some of which act even when asked for their status.
const NOT_SERVICES: &str = "functions.sh reboot.sh shutdown.sh functions halt killall single linuxconf reboot boot \
    wait-for-state portmap-wait rcS rc module-init-tools plymouth-ready idmapd-mounting startpar-bridge \
    cryptdisks-udev statd-mounting gssd-mounting";

pub fn command(spec: &Spec, verb: Verb, host: &Reader) -> Result<Command> {
    let names = [spec.name.clone(), format!("{}.sh", spec.name)];
    let mut paths =
        names.iter().flat_map(|name| spec.directories.iter().map(move |directory| Path::new(directory).join(name)));
    let script = paths.find(|path| host.exists(path));
    let script = script.with_context(|| format!("Could not find init script for '{}'", spec.name))?;
    Ok(with_system_path(Command::new(script)).arg(verb.name()).keep_locale().combined())
}

pub fn exists(name: &str, host: &Reader) -> bool {
    host.exists(Path::new(DIRECTORY).join(name))
}

pub fn names(host: &Reader) -> Result<Vec<String>> {
    let names = host.list(DIRECTORY)?.unwrap_or_default().into_iter().filter_map(|name| name.into_string().ok());
    let is_service = |name: &String| !name.starts_with('.') && !NOT_SERVICES.split(' ').any(|other| other == name);
    Ok(names.filter(is_service).filter(|name| host.is_executable(&Path::new(DIRECTORY).join(name))).collect())
}

pub fn is_enabled(name: &str, host: &Reader) -> Result<bool> {
    match host.query(&tool(host, "invoke-rc.d")?.args(["--quiet", "--query", name, "start"]))?.code {
        // The start is allowed, or its fallback is.
        104 | 106 => Ok(true),
        // A policy forbids starting, or the runlevel is unknown: the links of the four usual runlevels decide.
        101 | 105 => {
            let mut links = 0;
            for level in "0123456S".chars() {
                let names = host.list(format!("/etc/rc{level}.d"))?.unwrap_or_default();
                let names = names.iter().filter_map(|link| link.to_str());
                links += names.filter(|link| link.starts_with('S') && link.get(3..) == Some(name)).count();
            }
            Ok(links >= 4)
        }
        _ => Ok(false),
    }
}

pub fn set_enabled(name: &str, enabled: bool, host: &mut Writer) -> Result<()> {
    let update = tool(host, "update-rc.d")?.combined();
    if enabled {
        host.run(&update.clone().args(["-f", name, "remove"]))?.checked()?;
    }
    host.run(&update.args([name, if enabled { "defaults" } else { "disable" }]))?.checked().map(drop)
}
