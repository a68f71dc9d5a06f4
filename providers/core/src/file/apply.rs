//! Carries out a planned change. Nothing old is removed before its replacement is whole and has been accepted.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use ragent_api::checksum::Checksum;
use ragent_api::log::Level;
use ragent_api::{Attributes, Command, FileKind, Place, Reader, Result, Writer, bail, ensure};

use super::content::Content;
use super::spec::Options;
use super::tree::{self, Descent};

pub struct Step {
    pub(super) place: Place,
    pub(super) action: Action,
    pub(super) attributes: Attributes,
    pub(super) obstacle: Option<String>,
    pub(super) options: Rc<Options>,
}

pub enum Action {
    /// Only attributes change.
    Keep,
    /// `None` makes an empty file.
    Write(Option<(Checksum, Content)>),
    MakeFolder,
    MakeLink(PathBuf),
    Remove {
        only_if_empty: bool,
    },
}

impl Step {
    pub fn apply(&self, host: &mut Writer) -> Result<()> {
        let Self { place, attributes, .. } = self;
        if let Some(obstacle) = &self.obstacle {
            bail!("{obstacle}");
        }
        match &self.action {
            Action::Keep => host.set_attributes(place, attributes),
            Action::Write(content) => self.write(content.as_ref(), host),
            Action::MakeFolder => {
                if self.make_way(host)? {
                    host.remove_file(place)?;
                }
                host.create_folder(place, attributes)
            }
            Action::MakeLink(target) => {
                self.make_way(host)?;
                host.link(place, target)?;
                host.set_attributes(place, attributes)
            }
            Action::Remove { only_if_empty: true } => host.remove_empty_folder(place),
            Action::Remove { .. } if self.make_way(host)? => host.remove_file(place),
            Action::Remove { .. } => Ok(()),
        }
    }

    fn write(&self, content: Option<&(Checksum, Content)>, host: &mut Writer) -> Result<()> {
        let rare = self.options.rare.as_deref();
        let mut staged = host.stage_in(&self.place, rare.and_then(|rare| rare.staging_location.as_deref()))?;
        if let Some((expected, content)) = content {
            content.write_to(&mut staged, expected, host)?;
        }
        let Some((command, token)) = rare.and_then(|rare| rare.validation.as_ref()).filter(|_| content.is_some())
        else {
            self.make_way(host)?;
            return host.commit(staged, &self.attributes);
        };
        host.seal(&mut staged, &self.attributes)?;
        // A validator quotes the lines that it objects to.
        let command =
            Command::line(&with_path(command, token, &staged.path())).combined().sensitive(self.options.is_secret);
        let output = host.run(&command)?.checked()?;
        if !self.options.is_secret {
            output.text().lines().for_each(|line| host.log(Level::Debug, line));
        }
        self.make_way(host)?;
        host.put_in_place(staged)
    }

    /// Backs up what is at the path, and removes it if it is a folder.
    /// Returns whether something else is still there, which a rename can replace in one step.
    fn make_way(&self, host: &mut Writer) -> Result<bool> {
        let Self { place, options, .. } = self;
        let Some(stat) = host.lstat(place)? else { return Ok(false) };
        match stat.kind {
            FileKind::BlockDevice | FileKind::CharacterDevice => {
                bail!("Could not remove files of type {}", stat.kind.name())
            }
            FileKind::Directory => {
                ensure!(options.force, "Not removing directory {place}; use 'force' to override");
                refuse_if_mounted(place, host)?;
                let contents = tree::walk_from(place.clone(), &Descent::default(), |_| false, host)?;
                options.backup.keep(&contents, options.is_secret, host)?;
                for found in contents.iter().rev() {
                    if found.stat.kind == FileKind::Directory {
                        host.remove_empty_folder(&found.place)
                    } else {
                        host.remove_file(&found.place)
                    }?;
                }
                Ok(false)
            }
            _ => {
                options.backup.keep(
                    &[tree::Found { place: place.clone(), stat, was_followed: false }],
                    options.is_secret,
                    host,
                )?;
                Ok(true)
            }
        }
    }
}

/// Removing a tree with a mount in it would empty that file system, and then fail anyway.
fn refuse_if_mounted(folder: &Place, host: &Reader) -> Result<()> {
    let Some(real) = host.canonical(folder.path())? else { return Ok(()) };
    let mut escaped = Vec::new();
    for &byte in real.as_os_str().as_bytes() {
        if b" \t\n\\".contains(&byte) { escaped.extend(format!("\\{byte:03o}").bytes()) } else { escaped.push(byte) }
    }
    let table = host.read("/proc/self/mountinfo")?.unwrap_or_default();
    let mut points = table.split(|byte| *byte == b'\n').filter_map(|line| line.split(|byte| *byte == b' ').nth(4));
    match points.find(|point| {
        point.strip_prefix(&escaped[..]).is_some_and(|rest| matches!(rest, [] | [b'/', ..]) || escaped == b"/")
    }) {
        Some(point) => {
            bail!("Not removing directory {folder}: a file system is mounted at {}", String::from_utf8_lossy(point))
        }
        None => Ok(()),
    }
}

/// Puts `path` in place of each `token`, escaped to suit the quotes that the command has around it.
fn with_path(command: &str, token: &str, path: &Path) -> String {
    let path = path.to_string_lossy();
    let (mut line, mut rest, mut quote) = (String::new(), command, None);
    while let Some(next) = rest.chars().next() {
        if let Some(after) = rest.strip_prefix(token) {
            let is_safe = path.chars().all(|c| c.is_ascii_alphanumeric() || "/._-+@:,".contains(c));
            let quoted = format!("'{}'", path.replace('\'', r"'\''"));
            line.push_str(&match quote {
                _ if is_safe => path.to_string(),
                Some(quote) => format!("{quote}{quoted}{quote}"),
                None => quoted,
            });
            rest = after;
            continue;
        }
        let escapes = next == '\\' && quote != Some('\'') && rest[1..].starts_with(['\\', '\'', '"']);
        let (taken, after) = rest.split_at(if escapes { 2 } else { next.len_utf8() });
        if matches!(next, '\'' | '"') && quote.is_none_or(|open| open == next) {
            quote = quote.xor(Some(next));
        }
        line.push_str(taken);
        rest = after;
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_path_stays_one_word_whatever_quotes_surround_it() {
        assert_eq!(with_path("check % '%'", "%", Path::new("/a")), "check /a '/a'");
        let line = with_path(r#"c % "%" '%'"#, "%", Path::new("/$(a) b"));
        assert_eq!(line, r#"c '/$(a) b' ""'/$(a) b'"" '''/$(a) b'''"#);
    }
}
