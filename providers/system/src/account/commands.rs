//! Running the shadow tools, for users and groups alike.

use std::rc::Rc;

use ragent_api::{Attributes, Change, Command, Context, Plan, Result, SafePath, Writer};
use ragent_base::selinux;

use super::source::Source;
use crate::tools::tool;

/// Makes useradd and groupadd look at the local files alone. They take a single slash for no prefix, and SELinux
/// would not recognise the files under `/.`.
const LOCAL_FILES_ONLY: [&str; 2] = ["--prefix", "//"];
const ACCOUNT_FILES: [&str; 6] = ["passwd", "shadow", "group", "gshadow", "subuid", "subgid"];

/// What the provider of users or of groups is to do.
pub enum Step<Spec> {
    Create(Rc<Spec>),
    Delete(Rc<Spec>),
    Set(Rc<Spec>, Vec<&'static str>),
}

impl<Spec> Step<Spec> {
    pub fn spec(&self) -> &Spec {
        let (Self::Create(spec) | Self::Delete(spec) | Self::Set(spec, _)) = self;
        spec
    }

    pub fn plan_update(spec: &Rc<Spec>, changes: Vec<Change>) -> Plan<Self> {
        let properties = changes.iter().map(|change| change.property).collect();
        Plan::of(changes, Self::Set(Rc::clone(spec), properties))
    }
}

/// The arguments that give an account its number. The tools would refuse one that only a directory has given out.
pub fn number_arguments(option: &str, number: u32, allow_duplicate: bool, source: Source) -> Vec<String> {
    let mut arguments = vec![option.to_owned(), number.to_string()];
    if allow_duplicate || source == Source::Files {
        arguments.push("-o".to_owned());
    }
    arguments
}

pub fn run(host: &mut Writer, program: &str, build: impl FnOnce(Command) -> Command) -> Result<()> {
    // Some versions read an expiry date in local time, and are then a day off.
    let command = build(tool(host, program)?.env("TZ", "UTC").combined());
    host.run(&command)?.checked().map(drop)
}

/// Runs useradd or groupadd. They refuse a name that NSS knows, unless told to look only in /etc.
pub fn add(
    host: &mut Writer,
    program: &str,
    is_known_to_nss: bool,
    build: impl FnOnce(Command) -> Command,
) -> Result<()> {
    if !is_known_to_nss {
        return run(host, program, build);
    }
    // Given a prefix, newer versions set no labels at all.
    let mut labels = Vec::new();
    if selinux::is_enabled() {
        for name in ACCOUNT_FILES {
            let file = SafePath::new(format!("/etc/{name}"));
            let backup = SafePath::new(format!("/etc/{name}-"));
            let label = host.label(&file)?;
            labels.extend([(file, label.clone()), (backup, label)]);
        }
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
pub fn set_each(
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
