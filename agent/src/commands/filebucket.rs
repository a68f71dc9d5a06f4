//! `ragent filebucket`

use std::fs::File;
use std::io::Seek;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use ragent_base::checksum::{Algorithm, Checksum};
use ragent_base::remote::{BucketServer, Download, Remote};
use ragent_base::{atomic, bucket, log};
use ragent_config::{CommandLine, CommandOption, Config, Section, Takes};
use ragent_net::{Client, Files};

use crate::logging::DefaultLogTarget;
use crate::wording::printable;

const HELP: &str = "\
Usage: ragent filebucket ACTION [OPTIONS]

Gets at the backups of files that runs replaced or removed. Unless a flag says which bucket is meant, this host's is
tried first and then the server's.

Actions:
  list                    List this host's backups, by path and then by time
  get CHECKSUM            Print a backup
  restore FILE CHECKSUM   Put a backup in the place of FILE, whose content is first kept in this host's bucket

Options:
  -l, --local           Use only this host's bucket, clientbucketdir
  -b, --bucket DIRECTORY   Use only the bucket in this directory
  -r, --remote          Use only the server's bucket
  -f, --fromdate DATE   With list: leave out older backups. Write 2026-12-24 or '2026-12-24 18:00:00'
  -t, --todate DATE     With list: leave out newer backups
  --noop                With restore: change nothing
";

const OPTIONS: &[CommandOption] = &[
    CommandOption("local", Some('l'), Takes::Nothing),
    CommandOption("bucket", Some('b'), Takes::Value),
    CommandOption("remote", Some('r'), Takes::Nothing),
    CommandOption("fromdate", Some('f'), Takes::Value),
    CommandOption("todate", Some('t'), Takes::Value),
    CommandOption("noop", None, Takes::Nothing),
];

struct Buckets {
    config: Arc<Config>,
    directory: PathBuf,
    use_local: bool,
    use_remote: bool,
}

pub fn run(arguments: &[String]) -> Result<u8> {
    let Some(line) = super::parse(arguments, OPTIONS, HELP)? else { return Ok(0) };
    let is_local = line.has("local") || line.has("bucket");
    let is_remote = line.has("remote");
    ensure!(!(is_local && is_remote), "--remote contradicts --local and --bucket");
    // The output may be a file's content, which no message must get into.
    crate::logging::keep_off_stdout();
    let config = super::configure(&line, Section::Agent, DefaultLogTarget::Console)?;
    let directory = line.value("bucket").map_or_else(|| config.clientbucketdir.path.clone(), PathBuf::from);
    let buckets = Buckets { config, directory, use_local: !is_remote, use_remote: !is_local };
    match line.words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["list"] if is_remote => bail!("A server's bucket can't be listed"),
        ["list"] => list(&buckets.directory, &line),
        ["get", checksum] => super::print_bytes(&buckets.get(&parse_checksum(checksum)?)?),
        ["restore", file, checksum] => {
            let restored = buckets.restore(Path::new(file), &parse_checksum(checksum)?, line.has("noop"));
            restored.with_context(|| format!("Could not restore {file}")).map(|()| 0)
        }
        _ => Err(super::misused("filebucket", &line.words, HELP)),
    }
}

/// As a log has it, `{sha256}73cb...`, or the digits alone, whose number tells the algorithm.
fn parse_checksum(text: &str) -> Result<Checksum> {
    let value = text.rsplit('}').next().unwrap_or(text).to_ascii_lowercase();
    let all =
        [Algorithm::Sha256, Algorithm::Md5, Algorithm::Sha1, Algorithm::Sha224, Algorithm::Sha384, Algorithm::Sha512];
    let algorithm = all.into_iter().find(|algorithm| algorithm.of(b"").value.len() == value.len());
    let algorithm = algorithm.filter(|_| value.bytes().all(|byte| byte.is_ascii_hexdigit()));
    Ok(Checksum { algorithm: algorithm.with_context(|| format!("'{text}' is not a whole checksum"))?, value })
}

fn list(directory: &Path, line: &CommandLine) -> Result<u8> {
    let bound = |name| {
        let parse = |text: &str| text.parse::<jiff::civil::DateTime>()?.to_zoned(TimeZone::system());
        let time = line.value(name).map(parse).transpose().with_context(|| format!("--{name} is not a date"))?;
        anyhow::Ok(time.map(|time| time.timestamp().as_second()))
    };
    let wanted = bound("fromdate")?.unwrap_or(i64::MIN)..=bound("todate")?.unwrap_or(i64::MAX);
    let mut text = String::new();
    for backup in bucket::list(directory)? {
        let time = Timestamp::try_from(backup.time)?;
        if wanted.contains(&time.as_second()) {
            let time = time.to_zoned(TimeZone::system()).strftime("%F %T");
            text += &format!("{} {time} {}\n", backup.checksum, crate::wording::printable_name(&backup.origin));
        }
    }
    super::print(&printable(&text))
}

impl Buckets {
    fn get(&self, checksum: &Checksum) -> Result<Vec<u8>> {
        let path = bucket::contents_path(&self.directory, checksum)?;
        let content = match self.use_local.then(|| ragent_store::read(&path)).transpose()?.flatten() {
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
        if let Some((old, old_checksum)) = old.as_mut().zip(old_checksum) {
            old.rewind()?;
            bucket::store(&self.directory, &old_checksum, &path, old)?;
            log::notice!("Filebucketed {} with sum {}", path.display(), old_checksum.value);
        }
        atomic::write(&path, &content, present.map_or(0o600, |found| found.permissions().mode() & 0o7777))
    }
}
