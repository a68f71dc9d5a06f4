//! Creating, changing and deleting a user with the shadow tools.

use std::path::Path;

use ragent_api::{Reader, Result, Writer, anyhow, bail, ensure};

use super::commands::{self, number_arguments};
use super::files::AccountFiles;
use super::source::Source;
use super::user_spec::{AGES, Spec};

pub fn create(spec: &Spec, host: &mut Writer) -> Result<()> {
    if let Some(shell) = spec.shell.first() {
        check_shell(shell, host)?;
    }
    let files = AccountFiles::new(host)?;
    let arguments = useradd_arguments(spec, &files, host)?;
    let is_known_to_nss = Source::Nss.user(&spec.name, &files, host)?.is_some();
    commands::add(host, "useradd", is_known_to_nss, |command| {
        command.args(arguments).arg(&spec.name).sensitive(spec.sensitive)
    })?;

    let ages = age_arguments(spec, |_| true);
    if !ages.is_empty() {
        run(spec, host, "chage", &ages)?;
    }
    // useradd leaves out the expiry of a system user.
    if spec.system && spec.expiry.flatten().is_some() {
        set(spec, "expiry", host)?;
    }
    set_password(spec, host)
}

pub fn delete(spec: &Spec, host: &mut Writer) -> Result<()> {
    let options: &[&str] = if spec.manage_home { &["-r"] } else { &[] };
    run(spec, host, "userdel", options)
}

/// `property` is one that the spec manages.
pub fn set(spec: &Spec, property: &str, host: &mut Writer) -> Result<()> {
    let pair = |option: &str, value: &str| vec![option.to_owned(), value.to_owned()];
    let arguments = match property {
        "home" => pair("-d", &spec.home[0]),
        "uid" => uid_arguments(spec, host)?,
        "gid" => pair("-g", primary_group(spec, host)?),
        "comment" => pair("-c", &spec.comment[0]),
        "shell" => {
            check_shell(&spec.shell[0], host)?;
            pair("-s", &spec.shell[0])
        }
        "expiry" => pair("-e", &expiry(spec)),
        // Appending leaves alone the groups that a directory gives the user.
        "groups" => {
            pair(if spec.inclusive { "-G" } else { "-aG" }, &spec.groups.as_deref().unwrap_or_default().join(","))
        }
        "password" => return set_password(spec, host),
        age => return run(spec, host, "chage", &age_arguments(spec, |name| name == age)),
    };
    run(spec, host, "usermod", &arguments)
}

/// The hash travels on standard input, where `ps` can't show it.
fn set_password(spec: &Spec, host: &mut Writer) -> Result<()> {
    let Some(hash) = &spec.password else { return Ok(()) };
    let set = commands::run(host, "chpasswd", |command| command.arg("-e").input(format!("{}:{hash}\n", spec.name)));
    set.map_err(|error| if hash.is_empty() { error } else { anyhow!(format!("{error:#}").replace(hash, "[redacted]")) })
}

fn useradd_arguments(spec: &Spec, files: &AccountFiles, host: &Reader) -> Result<Vec<String>> {
    // useradd would refuse to make the user's own group a second time.
    let own_group = Source::Nss.group(&spec.name, files, host)?.map(|_| spec.name.as_str());
    let gid = if spec.gid.is_empty() { own_group } else { Some(primary_group(spec, host)?) };
    let values = [
        ("-c", spec.comment.first().cloned()),
        ("-g", gid.map(str::to_owned)),
        ("-G", spec.groups.as_deref().map(|groups| groups.join(","))),
        ("-d", spec.home.first().cloned()),
        ("-s", spec.shell.first().cloned()),
    ];
    let mut arguments = Vec::new();
    for (option, value) in values {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            arguments.extend([option.into(), value]);
        }
    }
    if spec.expiry.is_some() {
        arguments.extend(["-e".into(), expiry(spec)]);
    }
    arguments.extend(uid_arguments(spec, host)?);
    arguments.push(if spec.manage_home { "-m" } else { "-M" }.into());
    if spec.system {
        arguments.push("-r".into());
    }
    Ok(arguments)
}

/// chage's arguments for the ageing properties that are managed and `is_chosen`.
fn age_arguments(spec: &Spec, is_chosen: impl Fn(&str) -> bool) -> Vec<String> {
    let mut arguments = Vec::new();
    for ((property, option), days) in AGES.into_iter().zip(spec.ages) {
        if let Some(days) = days
            && is_chosen(property)
        {
            arguments.extend([option.to_owned(), days.to_string()]);
        }
    }
    arguments
}

fn uid_arguments(spec: &Spec, host: &Reader) -> Result<Vec<String>> {
    let Some(uid) = spec.uid else { return Ok(Vec::new()) };
    if spec.source == Source::Files && !spec.allow_duplicate {
        let taken = AccountFiles::new(host)?.users(host)?.numbered(uid).is_some();
        ensure!(!taken, "UID {uid} already exists, use allowdupe to force user creation");
    }
    Ok(number_arguments("-u", uid, spec.allow_duplicate, spec.source))
}

/// The first of the wanted primary groups that exists.
fn primary_group<'a>(spec: &'a Spec, host: &Reader) -> Result<&'a str> {
    for wanted in &spec.gid {
        if host.group(wanted)?.is_some() {
            return Ok(wanted);
        }
    }
    bail!("Could not find group(s) {}", spec.gid.join(","))
}

fn check_shell(shell: &str, host: &Reader) -> Result<()> {
    ensure!(host.exists(shell), "Shell {shell} must exist");
    ensure!(host.is_executable(Path::new(shell)), "Shell {shell} must be executable");
    Ok(())
}

fn expiry(spec: &Spec) -> String {
    spec.expiry.flatten().map(|date| date.to_string()).unwrap_or_default()
}

fn run(spec: &Spec, host: &mut Writer, program: &str, arguments: &[impl AsRef<str>]) -> Result<()> {
    let arguments = arguments.iter().map(AsRef::as_ref);
    commands::run(host, program, |command| command.args(arguments).arg(&spec.name).sensitive(spec.sensitive))
}
