//! The `tidy` type: lists what to remove before the run starts, as one File resource each.

use std::cell::{LazyCell, RefCell};
use std::collections::HashSet;
use std::ffi::OsStr;

use jiff::Timestamp;
use ragent_api::{
    Attribute, Capabilities, CatalogIndex, FileKind, Generate, Inventory, Params, Provider, Reader, Resource, Result,
    SafePath, Schema, Stat, ensure,
};
use ragent_base::log::Level;
use ragent_base::pattern::{GlobRules, glob_matches};

use crate::file::managed::Managed;
use crate::file::tidied::{Tidied, TimeField};
use crate::paths::{absolute, normalize, title_of};
use crate::tree::{self, Entry, WalkOptions};

static SCHEMA: Schema = Schema {
    kind: "Tidy",
    doc: "Removes files by name, age or size. Follows no symlink and spares what is managed.",
    attributes: &[
        Attribute::namevar("path", "The file or directory."),
        Attribute::parameter("age", "Minimum age, in `s`, `m`, `h`, `d` (default) or `w`."),
        Attribute::parameter("backup", "Ignored, as in Puppet."),
        Attribute::parameter("matches", "Globs for the base name. Needs `recurse`."),
        Attribute::parameter("max_files", "Fail on more entries than this."),
        Attribute::parameter("recurse", "`true`, `inf` or a depth. Default false."),
        Attribute::parameter("rmdirs", "Remove matching directories once empty. Default false."),
        Attribute::parameter(
            "size",
            "Minimum size, in `b`, `k` (default), `m`, `g` or `t`. With `age`, either suffices.",
        ),
        Attribute::parameter("type", "For `age`: `atime` (default), `mtime` or `ctime`."),
    ],
    ignores_files: true,
    removes_unmanaged: true,
    is_read_early: |_, _| true,
    ..Schema::DEFAULT
};

const AGE_UNITS: [(char, i64); 5] = [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400), ('w', 604_800)];
const SIZE_UNITS: [(char, i64); 5] = [('b', 1), ('k', 1 << 10), ('m', 1 << 20), ('g', 1 << 30), ('t', 1 << 40)];

pub struct Tidy {
    path: SafePath,
    walk: WalkOptions,
    globs: Option<Vec<String>>,
    /// In seconds.
    age: Option<i64>,
    time_field: TimeField,
    /// In bytes.
    size: Option<i64>,
    removes_directories: bool,
}

pub struct Tidies;

impl Provider for Tidies {
    type Spec = Tidy;

    ragent_api::changes_nothing!();

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn parse(&self, resource: &Resource) -> Result<Tidy> {
        let params = &resource.params;
        let limit = match params.text("recurse")?.as_deref() {
            None | Some("false") => Some(0),
            Some("true" | "inf") => None,
            Some(depth) => Some(depth.parse().map_err(|_| params.invalid("recurse", "true, false, inf or a number"))?),
        };
        let globs = params.texts("matches")?;
        ensure!(globs.is_none() || limit != Some(0), "Tidy can't use matches with recurse 0, false, or undef");
        Ok(Tidy {
            path: SafePath::new(absolute(&resource.name("path"))?),
            walk: WalkOptions { limit, max_files: params.integer("max_files")?.unwrap_or(0), ..WalkOptions::default() },
            globs,
            age: quantity(params, "age", &AGE_UNITS, 'd')?,
            time_field: params.choice("type", &TimeField::NAMED)?.unwrap_or(TimeField::Atime),
            size: quantity(params, "size", &SIZE_UNITS, 'k')?,
            removes_directories: params.flag("rmdirs")?.unwrap_or(false),
        })
    }

    fn identity(&self, resource: &Resource) -> String {
        normalize(&resource.name("path"))
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.generate().inventory()
    }
}

impl Generate for Tidies {
    fn generate(
        &self,
        resource: &Resource,
        tidy: &Tidy,
        catalog: &CatalogIndex,
        host: &Reader,
    ) -> Result<Vec<Resource>> {
        catalog.ensure_claims_are_known()?;
        let is_noop = host.mode().is_noop_for(&resource.params);
        let managed = LazyCell::new(|| Managed::new(catalog, None, host));
        let mut removals = Vec::new();
        let mut removed_paths = HashSet::new();
        // Backwards, so that a directory comes after what it holds.
        for Candidate { path, kind, time_limit } in tidy.candidates(host)?.into_iter().rev() {
            let mut tidied = Tidied::File(time_limit.map(|time| (tidy.time_field, time)));
            if kind == FileKind::Directory {
                let entries = host.entries(&path)?.unwrap_or_default();
                if !entries.iter().all(|name| removed_paths.contains(&path.path().join(name))) {
                    continue;
                }
                tidied = Tidied::Directory { entries, is_noop };
            }
            if catalog.file(&title_of(path.path())).is_some() || managed.needs(&path, kind == FileKind::File) {
                continue;
            }
            removals.push(tidied.into_resource(&path));
            if tidy.removes_directories {
                removed_paths.insert(path.path().to_owned());
            }
        }
        if !removals.is_empty() {
            host.log(Level::Notice, format_args!("Tidying {} files", removals.len()));
        }
        Ok(removals)
    }
}

impl Inventory for Tidies {
    fn instances(&self, _: &CatalogIndex, _: &Reader) -> Result<Vec<Resource>> {
        Ok(Vec::new())
    }
}

/// Something that meets the tidy's criteria.
struct Candidate {
    path: SafePath,
    kind: FileKind,
    /// If its age chose it, the time that it must still be no newer than when it is removed.
    time_limit: Option<i64>,
}

impl Tidy {
    /// Each directory comes before what it holds. A regular file is only examined if its name can't decide.
    fn candidates(&self, host: &Reader) -> Result<Vec<Candidate>> {
        let now = Timestamp::now().as_second();
        let counts_files = self.walk.max_files > 0;
        let chosen_by_name = RefCell::new(Vec::new());
        let examines = |directory: &SafePath, name: &OsStr| {
            if counts_files || self.age.is_some() || self.size.is_some() {
                return counts_files || self.matches(name);
            }
            if self.matches(name) {
                let file = Candidate { path: directory.join(name), kind: FileKind::File, time_limit: None };
                chosen_by_name.borrow_mut().push(file);
            }
            false
        };
        let examined = tree::walk_filtered(self.path.clone(), &self.walk, |_| false, examines, host)?;
        let mut files = chosen_by_name.into_inner();
        files.sort_unstable_by(|one, other| one.path.path().as_os_str().cmp(other.path.path().as_os_str()));
        Ok(examined.into_iter().filter_map(|entry| self.judge(entry, now)).chain(files).collect())
    }

    fn judge(&self, Entry { path, stat, .. }: Entry, now: i64) -> Option<Candidate> {
        if !self.matches(path.path().file_name()?) || stat.kind == FileKind::Directory && !self.removes_directories {
            return None;
        }
        if self.takes_at_any_age(&stat) {
            return Some(Candidate { path, kind: stat.kind, time_limit: None });
        }
        let time_limit = now - self.age?;
        let is_old = self.time_field.seconds(&stat) <= time_limit;
        is_old.then_some(Candidate { path, kind: stat.kind, time_limit: Some(time_limit) })
    }

    fn takes_at_any_age(&self, stat: &Stat) -> bool {
        let is_large = self.size.is_some_and(|size| stat.size >= size.unsigned_abs());
        let has_no_criteria = self.age.is_none() && self.size.is_none();
        // An age of 0 is meant to take everything, even what has a time in the future.
        is_large || has_no_criteria || self.age == Some(0)
    }

    fn matches(&self, name: &OsStr) -> bool {
        let Some(globs) = &self.globs else { return true };
        let rules = GlobRules { by_component: true, match_hidden: true };
        globs.iter().any(|glob| glob_matches(glob, &name.to_string_lossy(), rules))
    }
}

fn quantity(params: &Params, name: &str, units: &[(char, i64)], default_unit: char) -> Result<Option<i64>> {
    let Some(text) = params.text(name)? else { return Ok(None) };
    parse_quantity(&text, units, default_unit).map(Some).ok_or_else(|| {
        let initials: Vec<_> = units.iter().map(|(unit, _)| unit.to_string()).collect();
        params.invalid(name, &format!("a number with one of the units {}", initials.join(", ")))
    })
}

/// A number and a unit, which may be spelled out: `2w`, `2weeks`.
fn parse_quantity(text: &str, units: &[(char, i64)], default_unit: char) -> Option<i64> {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let number: i64 = text.strip_suffix(unit)?.parse().ok()?;
    let unit = unit.to_ascii_lowercase();
    // Puppet goes by the first letter, and so would read `6months` as six minutes.
    if unit.starts_with("mo") || !unit.chars().all(char::is_alphabetic) {
        return None;
    }
    let initial = unit.chars().next().unwrap_or(default_unit);
    let (_, factor) = units.iter().find(|(known, _)| *known == initial)?;
    number.checked_mul(*factor)
}
