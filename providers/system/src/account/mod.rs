//! The `user` and `group` types, which read through NSS and write with the shadow tools.

pub(crate) mod database;
mod group;
mod user;
mod user_changes;
mod user_spec;

pub use group::Groups;
use ragent_api::{Command, Context, Result, Writer};
pub use user::Users;

use crate::tools::{check_operand, tool};

/// Makes useradd and groupadd look at the local files alone. They take a plain `/` for no prefix.
const LOCAL_FILES_ONLY: [&str; 2] = ["--prefix", "/."];

/// A name goes into files whose separators are the colon and the comma.
fn check_name(what: &str, name: &str) -> Result<()> {
    check_operand(what, name, ":,")
}

fn run(host: &mut Writer, program: &str, build: impl FnOnce(Command) -> Command) -> Result<()> {
    // Some versions read an expiry date in local time, and are then a day off.
    let command = build(tool(host, program)?.env("TZ", "UTC").combined());
    host.run(&command)?.checked().map(drop)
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
