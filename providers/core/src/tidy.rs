//! The `tidy` type: lists what to remove before the run starts, as one File resource each.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use ragent_api::{
    Attribute, Capabilities, CatalogIndex, FileKind, Generate, Inventory, Params, Provider, Reader, Resource, Result,
    SafePath, Schema, Stat, ensure,
};
use ragent_base::log::Level;

use crate::file::tree::{self, Descent, Found};
use crate::file::{Clock, Sweep};
use crate::managed::Managed;
use crate::paths::{absolute, normalize, title_of};

pub struct Tidies;

static SCHEMA: Schema = Schema {
    kind: "Tidy",
    doc: "Removes files by name, age or size. It never follows a symlink, and never removes what the catalog manages.",
    attributes: &[
        Attribute::namevar("path", "The file or directory."),
        Attribute::parameter(
            "age",
            "Remove what is at least this old: a number with `s`, `m`, `h`, `d` (default) or `w`.",
        ),
        Attribute::parameter("backup", "Accepted for compatibility: as in Puppet, tidied files are not backed up."),
        Attribute::parameter("matches", "Globs, of which the base name must match one. Needs `recurse`."),
        Attribute::parameter("max_files", "Fail if the tree holds more entries than this."),
        Attribute::parameter("recurse", "`true`, `inf`, or how many levels to go down. Default false."),
        Attribute::parameter("rmdirs", "Also remove directories that match and end up empty. Default false."),
        Attribute::parameter(
            "size",
            "Remove what is at least this large: a number with `b`, `k` (default), `m`, `g` or `t`. With `age`, either is enough.",
        ),
        Attribute::parameter("type", "The time that `age` goes by: `atime` (default), `mtime` or `ctime`."),
    ],
    ignores_files: true,
    removes_unmanaged: true,
    is_read_early: |_, _| true,
    ..Schema::DEFAULT
};

pub struct Tidy {
    path: String,
    descent: Descent,
    /// In seconds.
    age: Option<i64>,
    clock: Clock,
    /// In bytes.
    size: Option<i64>,
    removes_directories: bool,
}

/// A number and a unit, which may be spelled out: `2w`, `2weeks`.
fn quantity(params: &Params, name: &str, units: &[(char, i64)], default_unit: char) -> Result<Option<i64>> {
    let parse = |text: String| {
        let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let initial = unit.chars().next().map_or(default_unit, |c| c.to_ascii_lowercase());
        let (_, factor) = units.iter().find(|(known, _)| *known == initial && unit.chars().all(char::is_alphabetic))?;
        // Puppet goes by the first letter, and so would read `6months` as six minutes.
        digits.parse::<i64>().ok()?.checked_mul(*factor).filter(|_| !unit.to_lowercase().starts_with("mo"))
    };
    let initials: Vec<_> = units.iter().map(|(unit, _)| unit.to_string()).collect();
    let invalid = || params.invalid(name, &format!("a number with one of the units {}", initials.join(", ")));
    params.text(name)?.map(|text| parse(text).ok_or_else(invalid)).transpose()
}

impl Tidy {
    /// `None` spares the file. Otherwise, the time that it must still be no newer than when it is removed.
    fn condemns(&self, path: &Path, stat: &Stat, now: i64) -> Option<Option<i64>> {
        if !self.descent.is_match(path.file_name()?) {
            return None;
        }
        let is_large = self.size.is_some_and(|size| stat.size >= size.unsigned_abs());
        match self.age {
            _ if is_large => Some(None),
            // An age of 0 is meant to take everything, even what has a time in the future.
            Some(0) => Some(None),
            Some(age) => (self.clock.read(stat) <= now - age).then_some(Some(now - age)),
            None => self.size.is_none().then_some(None),
        }
    }
}

impl Provider for Tidies {
    type Spec = Tidy;

    ragent_api::changes_nothing!();

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn identity(&self, resource: &Resource) -> String {
        normalize(&resource.name("path"))
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.generate().inventory()
    }

    fn parse(&self, resource: &Resource) -> Result<Tidy> {
        let params = &resource.params;
        let limit = match params.text("recurse")?.as_deref() {
            None | Some("false") => Some(0),
            Some("true" | "inf") => None,
            Some(levels) => {
                Some(levels.parse().map_err(|_| params.invalid("recurse", "true, false, inf or a number"))?)
            }
        };
        let matches = params.texts("matches")?;
        ensure!(matches.is_none() || limit != Some(0), "Tidy can't use matches with recurse 0, false, or undef");
        Ok(Tidy {
            path: absolute(&resource.name("path"))?,
            descent: Descent {
                limit,
                matches,
                max_files: params.integer("max_files")?.unwrap_or(0),
                ..Descent::default()
            },
            age: quantity(params, "age", &[('s', 1), ('m', 60), ('h', 3600), ('d', 86_400), ('w', 604_800)], 'd')?,
            clock: params.choice("type", &Clock::NAMED)?.unwrap_or(Clock::Access),
            size: quantity(
                params,
                "size",
                &[('b', 1), ('k', 1 << 10), ('m', 1 << 20), ('g', 1 << 30), ('t', 1 << 40)],
                'k',
            )?,
            removes_directories: params.flag("rmdirs")?.unwrap_or(false),
        })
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
        let root = Path::new(&tidy.path);
        let now = Timestamp::now().as_second();
        let (found, matching_files) = match tidy {
            Tidy { age: None, size: None, descent: Descent { max_files: ..=0, .. }, .. } => {
                tree::walk_by_name(root, &tidy.descent, host)?
            }
            _ => (tree::walk(root, &tidy.descent, |_| false, host)?, Vec::new()),
        };
        let managed = std::cell::LazyCell::new(|| Managed::new(catalog, None, host));
        let is_spared = |place: &SafePath, is_regular_file| {
            let is_taken = catalog.find("File", &title_of(place.path())).is_some();
            is_taken || managed.needs(place, is_regular_file)
        };
        let mut removals = Vec::new();
        let mut doomed = HashSet::<PathBuf>::new();
        for place in matching_files.iter().rev().filter(|place| !is_spared(place, true)) {
            removals.push(Sweep::File(None).into_resource(place));
            doomed.extend(tidy.removes_directories.then(|| place.path().to_owned()));
        }
        // Backwards, so that a directory comes after what it holds.
        for Found { place, stat, .. } in found.iter().rev() {
            let is_directory = stat.kind == FileKind::Directory;
            let Some(no_newer_than) =
                tidy.condemns(place.path(), stat, now).filter(|_| !is_directory || tidy.removes_directories)
            else {
                continue;
            };
            let sweep = if is_directory {
                let entries = host.entries(place)?.unwrap_or_default();
                if !entries.iter().all(|name| doomed.contains(&place.path().join(name))) {
                    continue;
                }
                Sweep::Directory { entries, is_noop: host.mode().is_noop_for(&resource.params) }
            } else {
                Sweep::File(no_newer_than.map(|time| (tidy.clock, time)))
            };
            if !is_spared(place, stat.kind == FileKind::File) {
                removals.push(sweep.into_resource(place));
                doomed.extend(tidy.removes_directories.then(|| place.path().to_owned()));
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
