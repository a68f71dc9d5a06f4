//! The `user` and `group` types, which read through NSS and write with the shadow tools.

pub(crate) mod entries;
mod files;
mod group;
mod nss;
mod nss_module;
mod nsswitch;
mod source;
mod user;
mod user_changes;
mod user_spec;

pub use group::Groups;
use ragent_api::{Attributes, Command, Context, Result, SafePath, Writer};
use ragent_base::selinux;
pub use user::Users;

use crate::tools::{check_operand, tool};

/// Makes useradd and groupadd look at the local files alone. They take a single slash for no prefix, and SELinux
/// would not recognise the files under `/.`.
const LOCAL_FILES_ONLY: [&str; 2] = ["--prefix", "//"];
const ACCOUNT_FILES: [&str; 6] = ["passwd", "shadow", "group", "gshadow", "subuid", "subgid"];

/// A name goes into files whose separators are the colon and the comma.
fn check_name(what: &str, name: &str) -> Result<()> {
    check_operand(what, name, ":,")
}

fn run(host: &mut Writer, program: &str, build: impl FnOnce(Command) -> Command) -> Result<()> {
    // Some versions read an expiry date in local time, and are then a day off.
    let command = build(tool(host, program)?.env("TZ", "UTC").combined());
    host.run(&command)?.checked().map(drop)
}

/// Runs useradd or groupadd. With `shadows_directory`, it adds an account that NSS knows already.
fn add(
    host: &mut Writer,
    program: &str,
    shadows_directory: bool,
    build: impl FnOnce(Command) -> Command,
) -> Result<()> {
    if !shadows_directory {
        return run(host, program, build);
    }
    // Given a prefix, newer versions set no labels at all.
    let mut labels = Vec::new();
    for name in ACCOUNT_FILES.iter().filter(|_| selinux::is_enabled()) {
        let label = host.label(&SafePath::new(format!("/etc/{name}")))?;
        labels
            .extend([format!("/etc/{name}"), format!("/etc/{name}-")].map(|path| (SafePath::new(path), label.clone())));
    }
    let added = run(host, program, |command| build(command.args(LOCAL_FILES_ONLY)));
    for (place, label) in labels {
        if host.label(&place)?.is_some_and(|now| Some(now) != label) {
            host.set_attributes(&place, &Attributes { label, ..Attributes::default() })?;
        }
    }
    added
}

/// Sets each property, even after another has failed.
fn set_each(
    reference: &str,
    properties: &[&'static str],
    host: &mut Writer,
    set: impl Fn(&str, &mut Writer) -> Result<()>,
) -> Result<()> {
    let mut result = Ok(());
    for property in properties {
        match set(property, host).with_context(|| format!("Could not set {property} on {reference}")) {
            Ok(()) => host.done(property),
            Err(error) => {
                host.failed(property, &error);
                result = Err(error);
            }
        }
    }
    result
}
