//! `ragent filebucket`

use std::fs::File;
use std::io::Seek;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use clap::{Arg, ValueHint};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use ragent_base::checksum::{Algorithm, Checksum};
use ragent_base::remote::{BucketServer, Download, Remote};
use ragent_base::{atomic, bucket, log};
use ragent_config::{Config, Section};
use ragent_net::{Client, Files};

use crate::cli::arguments::Arguments;
use crate::cli::definition::{Subcommand, option, setting, switch};
use crate::cli::{output, setup};
use crate::display::{printable, printable_name};

pub const COMMAND: Subcommand = Subcommand {
    name: "filebucket",
    summary: "List, print or restore backups of files",
    usage: &["ragent filebucket ACTION [OPTIONS]"],
    description: "\
Gets at the backups of files that runs replaced or removed. Unless a flag says which bucket is meant, this host's is
tried first and then the server's.",
    actions: &[
        ("list", "List this host's backups, by path and then by time"),
        ("get CHECKSUM", "Print a backup"),
        (
            "restore FILE CHECKSUM",
            "Put a backup in the place of FILE, whose content is first kept in this host's bucket",
        ),
    ],
    flags,
    ..Subcommand::DEFAULT
};

fn flags() -> Vec<Arg> {
    vec![
        switch("local").short('l').help("Use only this host's bucket, clientbucketdir"),
        option("bucket", "DIRECTORY")
            .short('b')
            .value_hint(ValueHint::AnyPath)
            .help("Use only the bucket in this directory"),
        switch("remote").short('r').help("Use only the server's bucket"),
        option("fromdate", "DATE")
            .short('f')
            .help("With list: leave out older backups. Write 2026-12-24 or '2026-12-24 18:00:00'"),
        option("todate", "DATE").short('t').help("With list: leave out newer backups"),
        setting("noop").help("With restore: change nothing"),
    ]
}

struct Buckets {
    config: Arc<Config>,
    directory: PathBuf,
    use_local: bool,
    use_remote: bool,
}

pub fn run(line: Arguments) -> Result<u8> {
    let is_local = line.has("local") || line.has("bucket");
    let is_remote = line.has("remote");
    ensure!(!(is_local && is_remote), "--remote contradicts --local and --bucket");
    // The output may be a file's content, which no message must get into.
    crate::logging::keep_off_stdout();
    let config = setup::configure(&line, Section::Agent)?;
    let directory = line.value("bucket").map_or_else(|| config.clientbucketdir.path.clone(), PathBuf::from);
    let buckets = Buckets { config, directory, use_local: !is_remote, use_remote: !is_local };
    match line.words()[..] {
        ["list"] if is_remote => bail!("A server's bucket can't be listed"),
        ["list"] => list(&buckets.directory, &line),
        ["get", checksum] => output::print_bytes(&buckets.get(&parse_checksum(checksum)?)?),
        ["restore", file, checksum] => {
            let restored = buckets.restore(Path::new(file), &parse_checksum(checksum)?, line.has_noop_flag());
            restored.with_context(|| format!("Could not restore {file}")).map(|()| 0)
        }
        _ => Err(line.wrong_action()),
    }
}

/// As a log has it, `{sha256}73cb...`, or the digits alone, whose number tells the algorithm.
fn parse_checksum(text: &str) -> Result<Checksum> {
    let value = text.rsplit('}').next().unwrap_or(text).to_ascii_lowercase();
    let all =
        [Algorithm::Sha256, Algorithm::Md5, Algorithm::Sha1, Algorithm::Sha224, Algorithm::Sha384, Algorithm::Sha512];
    let algorithm = all.into_iter().find(|algorithm| algorithm.of(b"").value.len() == value.len());
    match algorithm {
        Some(algorithm) if value.bytes().all(|byte| byte.is_ascii_hexdigit()) => Ok(Checksum { algorithm, value }),
        _ => bail!("'{text}' is not a whole checksum"),
    }
}

/// In seconds since the epoch.
fn time_given(line: &Arguments, flag: &str) -> Result<Option<i64>> {
    let Some(text) = line.value(flag) else { return Ok(None) };
    let time = text.parse::<jiff::civil::DateTime>().and_then(|time| time.to_zoned(TimeZone::system()));
    Ok(Some(time.with_context(|| format!("--{flag} is not a date"))?.timestamp().as_second()))
}

fn list(directory: &Path, line: &Arguments) -> Result<u8> {
    let from = time_given(line, "fromdate")?.unwrap_or(i64::MIN);
    let to = time_given(line, "todate")?.unwrap_or(i64::MAX);
    let mut text = String::new();
    for backup in bucket::list(directory)? {
        let time = Timestamp::try_from(backup.time)?;
        if (from..=to).contains(&time.as_second()) {
            let time = time.to_zoned(TimeZone::system()).strftime("%F %T");
            text += &format!("{} {time} {}\n", backup.checksum, printable_name(&backup.origin));
        }
    }
    output::print(&printable(&text))
}

impl Buckets {
    fn get(&self, checksum: &Checksum) -> Result<Vec<u8>> {
        let path = bucket::contents_path(&self.directory, checksum)?;
        let local = if self.use_local { ragent_store::read(&path)? } else { None };
        let content = match local {
            Some(content) => content,
            None if self.use_remote => {
                let files = Files::new(Rc::new(Client::new(Arc::clone(&self.config))), &self.config.environment);
                let wanted = Download::Bucket(BucketServer::default(), checksum.clone());
                let mut content = Vec::new();
                let tried = if self.use_local { ", and this host's bucket has none" } else { "" };
                let downloaded = files.download(&wanted, &mut content);
                downloaded.with_context(|| format!("Could not get {checksum} from the server{tried}"))?;
                content
            }
            None => bail!("The bucket {} has no {checksum}", self.directory.display()),
        };
        let found = checksum.algorithm.of(&content);
        ensure!(found == *checksum, "The backup of {checksum} is damaged: its checksum is {found}");
        Ok(content)
    }

    /// The file keeps its owner and mode. A new one is private, since nothing says who could read the original.
    fn restore(&self, file: &Path, checksum: &Checksum, noop: bool) -> Result<()> {
        let content = self.get(checksum)?;
        let path = std::path::absolute(file)?;
        let present = match path.symlink_metadata() {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => None,
            found => Some(found?),
        };
        ensure!(present.as_ref().is_none_or(|found| found.is_file()), "it is not a regular file");
        let mut old = present.as_ref().map(|_| File::open(&path)).transpose()?;
        let old_checksum = old.as_ref().map(|old| checksum.algorithm.of_stream(old)).transpose()?;
        if old_checksum.as_ref() == Some(checksum) {
            log::info!("{} has that content already", path.display());
            return Ok(());
        } else if noop {
            log::notice!("Would restore {} to {checksum} (noop)", path.display());
            return Ok(());
        }
        if let (Some(old), Some(old_checksum)) = (&mut old, old_checksum) {
            old.rewind()?;
            bucket::store(&self.directory, &old_checksum, &path, old)?;
            log::notice!("Filebucketed {} with sum {}", path.display(), old_checksum.value);
        }
        atomic::write(&path, &content, present.map_or(0o600, |found| found.permissions().mode() & 0o7777))
    }
}
