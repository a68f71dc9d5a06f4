//! Creating, changing and deleting a user with the shadow tools.

use std::path::Path;

use ragent_api::{Context, Reader, Result, Writer, anyhow, bail, ensure};

use super::files::AccountFiles;
use super::source::Source;
use super::user_spec::{AGES, Spec};

fn run(spec: &Spec, host: &mut Writer, program: &str, arguments: &[impl AsRef<str>]) -> Result<()> {
    let arguments = arguments.iter().map(AsRef::as_ref);
    super::run(host, program, |command| command.args(arguments).arg(&spec.name).sensitive(spec.sensitive))
}

fn check_shell(shell: &str, host: &Reader) -> Result<()> {
    ensure!(host.exists(shell), "Shell {shell} must exist");
    ensure!(host.is_executable(Path::new(shell)), "Shell {shell} must be executable");
    Ok(())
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

/// The arguments that give the user a number.
fn numbering(spec: &Spec, host: &Reader) -> Result<Vec<String>> {
    let Some(uid) = spec.uid else { return Ok(Vec::new()) };
    if spec.source == Source::Files && !spec.allow_duplicate {
        let taken = AccountFiles::new(host)?.users(host)?.numbered(uid).is_some();
        ensure!(!taken, "UID {uid} already exists, use allowdupe to force user creation");
    }
    let shared = (spec.allow_duplicate || spec.source == Source::Files).then(|| "-o".to_owned());
    Ok(["-u".to_owned(), uid.to_string()].into_iter().chain(shared).collect())
}

fn expiry(spec: &Spec) -> String {
    spec.expiry.flatten().map(|date| date.to_string()).unwrap_or_default()
}

pub fn create(spec: &Spec, host: &mut Writer) -> Result<()> {
    spec.shell.first().map_or(Ok(()), |shell| check_shell(shell, host))?;
    let mut arguments = Vec::new();
    // useradd would refuse to make the user's own group a second time.
    let own_group = Source::Nss.group(&spec.name, &AccountFiles::new(host)?, host)?.map(|_| spec.name.as_str());
    let gid = if spec.gid.is_empty() { own_group } else { Some(primary_group(spec, host)?) };
    let values = [
        ("-c", spec.comment.first().cloned()),
        ("-g", gid.map(str::to_owned)),
        ("-G", spec.groups.as_deref().map(|groups| groups.join(","))),
        ("-d", spec.home.first().cloned()),
        ("-s", spec.shell.first().cloned()),
    ];
    for (option, value) in values {
        arguments.extend(value.filter(|value| !value.is_empty()).into_iter().flat_map(|value| [option.into(), value]));
    }
    arguments.extend(spec.expiry.into_iter().flat_map(|_| ["-e".into(), expiry(spec)]));
    arguments.extend(numbering(spec, host)?);
    arguments.push(if spec.manage_home { "-m" } else { "-M" }.into());
    arguments.extend(spec.system.then(|| "-r".into()));
    let shadows_directory = Source::Nss.user(&spec.name, &AccountFiles::new(host)?, host)?.is_some();
    super::add(host, "useradd", shadows_directory, |command| {
        command.args(arguments).arg(&spec.name).sensitive(spec.sensitive)
    })?;

    let ages = AGES.iter().zip(spec.ages).filter_map(|((_, option), days)| Some([(*option).into(), days?.to_string()]));
    let ages: Vec<String> = ages.flatten().collect();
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
    run(spec, host, "userdel", &Vec::from_iter(spec.manage_home.then_some("-r")))
}

/// `property` is one that the spec manages.
pub fn set(spec: &Spec, property: &str, host: &mut Writer) -> Result<()> {
    let pair = |option: &str, value: &str| vec![option.to_owned(), value.to_owned()];
    let arguments = match property {
        "home" => pair("-d", &spec.home[0]),
        "uid" => numbering(spec, host)?,
        "gid" => pair("-g", primary_group(spec, host)?),
        "comment" => pair("-c", &spec.comment[0]),
        "shell" => check_shell(&spec.shell[0], host).map(|()| pair("-s", &spec.shell[0]))?,
        "expiry" => pair("-e", &expiry(spec)),
        // Appending leaves alone the groups that a directory gives the user.
        "groups" => {
            pair(if spec.inclusive { "-G" } else { "-aG" }, &spec.groups.as_deref().unwrap_or_default().join(","))
        }
        "password" => return set_password(spec, host),
        age => {
            let wanted = AGES
                .iter()
                .zip(spec.ages)
                .find_map(|((name, option), days)| Some(option).zip(days.filter(|_| *name == age)));
            let (option, days) = wanted.with_context(|| format!("{age} is not managed"))?;
            return run(spec, host, "chage", &pair(option, &days.to_string()));
        }
    };
    run(spec, host, "usermod", &arguments)
}

/// The hash travels on standard input, where `ps` can't show it.
fn set_password(spec: &Spec, host: &mut Writer) -> Result<()> {
    let Some(hash) = &spec.password else { return Ok(()) };
    let set = super::run(host, "chpasswd", |command| command.arg("-e").input(format!("{}:{hash}\n", spec.name)));
    set.map_err(|error| if hash.is_empty() { error } else { anyhow!(format!("{error:#}").replace(hash, "[redacted]")) })
}
