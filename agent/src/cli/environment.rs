//! The environment variables that Puppet would run with. Change them before any thread is started.

use ragent_config::Config;
use ragent_release::Installation;

const VENDORS_COMMANDS: &str = "/opt/puppetlabs/bin";

/// They would mix another Ruby's code into the vendors'.
const CLEARED_FOR_VENDORS: [&str; 9] = [
    "DLN_LIBRARY_PATH",
    "GEM_HOME",
    "GEM_PATH",
    "LD_PRELOAD",
    "RUBYLIB",
    "RUBYLIB_PREFIX",
    "RUBYOPT",
    "RUBYPATH",
    "RUBYSHELL",
];

/// Red Hat's software collections need their libraries.
const KEPT_LIBRARIES: &str = "/opt/rh/";

pub fn set_up(config: &Config) {
    if let Some(agent) = &config.followed.installed {
        follow_vendors_wrapper(agent);
    }
    if config.path != "none" {
        set("PATH", &config.path);
    }
    for directory in ["/usr/sbin", "/sbin"] {
        append_to_path(directory);
    }
}

/// The vendors' `puppet` is a script that does this first.
pub fn follow_vendors_wrapper(agent: &Installation) {
    if !agent.has_vendor_ruby() {
        return;
    }
    for name in CLEARED_FOR_VENDORS {
        // SAFETY: no other thread has been started yet.
        unsafe { std::env::remove_var(name) };
    }
    if let Ok(libraries) = std::env::var("LD_LIBRARY_PATH") {
        let kept: Vec<_> = libraries.split(':').filter(|directory| directory.starts_with(KEPT_LIBRARIES)).collect();
        set("LD_LIBRARY_PATH", &kept.join(":"));
    }
    append_to_path(VENDORS_COMMANDS);
}

fn append_to_path(directory: &str) {
    let path = std::env::var("PATH").unwrap_or_else(|_| "/usr/bin:/bin".to_owned());
    if path.is_empty() {
        set("PATH", directory);
    } else if !path.split(':').any(|present| present == directory) {
        set("PATH", &format!("{path}:{directory}"));
    }
}

fn set(name: &str, value: &str) {
    // SAFETY: no other thread has been started yet.
    unsafe { std::env::set_var(name, value) };
}
