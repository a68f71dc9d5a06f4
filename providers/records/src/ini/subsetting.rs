//! `ini_subsetting`: one item of a setting whose value is a list, such as `-Xmx` in `JAVA_ARGS`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use ragent_api::{
    Attribute, Capabilities, Change, Claims, Footprint, Inventory, Params, Plan, Provider, Reader, Resource, Schema,
    Sharing, Value, Writer,
};

use super::place::Place;
use crate::file::{self, feasible};
use crate::property::{Ensure, one_line};
use crate::shared::{Patch, SharedFile};

const SCHEMA: Schema = Schema {
    kind: "Ini_subsetting",
    doc: "One item of a setting in an INI file whose value is a list.",
    providers: &["ruby"],
    attributes: &[
        Attribute::namevar("name", "Any name."),
        Attribute::property("ensure", "`present` (the default) or `absent`."),
        Attribute::parameter("path", "The file."),
        Attribute::parameter("section", "The section; by default the lines above the first one."),
        Attribute::parameter("setting", "The setting's name."),
        Attribute::parameter("subsetting", "What the item starts with."),
        Attribute::property("value", "The rest of the item."),
        Attribute::parameter("key_val_separator", "What stands between the setting and its list; ` = ` by default."),
        Attribute::parameter("subsetting_separator", "What stands between items; a space by default."),
        Attribute::parameter("subsetting_key_val_separator", "What stands between an item's name and its value."),
        Attribute::parameter("quote_char", "The quote to put around a list that has none."),
        Attribute::parameter("use_exact_match", "Find only an item that is `subsetting` and no more."),
        Attribute::parameter("insert_type", "Where a new item goes: `start`, `end`, `before`, `after` or `index`."),
        Attribute::parameter("insert_value", "The item or the position that `insert_type` refers to."),
        Attribute::parameter("delete_if_empty", "`false` keeps a setting whose last item is removed."),
        Attribute::parameter("show_diff", "`false` or `md5` keeps the values out of logs and reports."),
    ],
    ..Schema::DEFAULT
};

pub struct IniSubsetting;

#[derive(Clone, Copy)]
enum Insert {
    Start,
    End,
    Before,
    After,
    Index,
}

pub struct Spec {
    place: Place,
    setting: String,
    name: String,
    separator: String,
    value_separator: String,
    quote: &'static str,
    exact: bool,
    insert: Insert,
    anchor: String,
    delete_if_empty: bool,
}

impl Spec {
    /// The quote around the list, and its items.
    fn items<'a>(&'a self, list: &'a str) -> (&'static str, Vec<&'a str>) {
        let unquoted = |quote| Some((quote, list.strip_prefix(quote)?.strip_suffix(quote)?));
        let (quote, list) = ["\"", "'"].into_iter().find_map(unquoted).unwrap_or((self.quote, list));
        let items = list.split(|c| self.separator.contains(c)).filter(|item| !item.is_empty());
        (quote, items.map(str::trim_ascii).collect())
    }

    /// The value of `item`, if it is the one called `name`.
    fn value_in<'a>(&self, item: &'a str, name: &str) -> Option<&'a str> {
        let rest = item.strip_prefix(name)?;
        if self.exact { rest.is_empty().then_some(rest) } else { rest.strip_prefix(&self.value_separator) }
    }

    fn position(&self, items: &[&str]) -> usize {
        let anchor = items.iter().position(|item| self.value_in(item, &self.anchor).is_some());
        let position = match self.insert {
            Insert::Start => Some(0),
            Insert::End => None,
            Insert::Before => anchor,
            Insert::After => anchor.map(|at| at + 1),
            Insert::Index => match self.anchor.parse().unwrap_or(0_isize) {
                from_end @ ..0 => Some((items.len() + 1).saturating_add_signed(from_end)),
                index => Some(index.unsigned_abs()),
            },
        };
        position.map_or(items.len(), |position| position.min(items.len()))
    }

    fn item(&self) -> String {
        format!("{}{}{}", self.name, self.value_separator, self.place.value.as_deref().unwrap_or_default())
    }
}

impl Provider for IniSubsetting {
    type Spec = Spec;
    type State = SharedFile;
    type Step = Result<Patch>;

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.claims().footprint().inventory()
    }

    fn parse(&self, resource: &Resource) -> Result<Spec> {
        use Insert::{After, Before, End, Index, Start};
        let params = &resource.params;
        let place = Place::parse(&resource.params)?;
        let inserts = [("start", Start), ("end", End), ("before", Before), ("after", After), ("index", Index)];
        let spec = Spec {
            setting: place.setting.clone().context("setting is a required attribute")?,
            place,
            name: one_line(params, "subsetting")?.context("subsetting is a required attribute")?,
            separator: one_line(params, "subsetting_separator")?.unwrap_or_else(|| " ".to_owned()),
            value_separator: one_line(params, "subsetting_key_val_separator")?.unwrap_or_default(),
            quote: params.choice("quote_char", &[("", ""), ("\"", "\""), ("'", "'")])?.unwrap_or_default(),
            exact: params.flag("use_exact_match")?.unwrap_or(false),
            insert: params.choice("insert_type", &inserts)?.unwrap_or(End),
            anchor: params.text("insert_value")?.unwrap_or_default(),
            // The module documents `false` as its default, but acts on `true`.
            delete_if_empty: params.flag("delete_if_empty")?.unwrap_or(true),
        };
        let item = spec.item();
        let is_one_item =
            matches!(spec.items(&item).1[..], [read] if read == item && spec.value_in(read, &spec.name).is_some());
        ensure!(
            is_one_item || spec.place.ensure == Ensure::Absent,
            "The subsetting would not be found again: it holds subsetting_separator, or has a value under use_exact_match"
        );
        Ok(spec)
    }

    fn prefetch(&self, specs: &[&Spec], host: &Reader) -> Result<SharedFile> {
        file::open(&specs[0].place.path, host)
    }

    fn plan(&self, spec: &Spec, file: &SharedFile, host: &Reader) -> Result<Plan<Self::Step>> {
        let section = spec.place.section(file);
        let item = spec.item();
        let (quote, mut items) = spec.items(section.value(&spec.setting).unwrap_or_default());
        let is_own = |item: &str| spec.value_in(item, &spec.name).is_some();
        let change = match (spec.place.ensure, items.iter().find_map(|item| spec.value_in(item, &spec.name))) {
            (Ensure::Absent, None) => None,
            (Ensure::Absent, Some(_)) => {
                items.retain(|item| !is_own(item));
                Some(Change::removed())
            }
            (Ensure::Present, None) => {
                items.insert(spec.position(&items), &item);
                Some(Change::created())
            }
            (Ensure::Present, Some(current)) => {
                for old in items.iter_mut().filter(|old| is_own(old)) {
                    *old = &item;
                }
                spec.place.change(current, host)
            }
        };
        let list = format!("{quote}{}{quote}", items.join(&spec.separator));
        let is_spent = list.is_empty() && spec.delete_if_empty;
        let edits = if is_spent { Ok(section.remove(&spec.setting)) } else { section.set(&spec.setting, &list) };
        Ok(Plan::of(Vec::from_iter(change), edits.map(|edits| Place::patch(file, edits, host))))
    }

    fn apply(&self, step: &Self::Step, host: &mut Writer) -> Result<()> {
        feasible(step)?.write(host)
    }
}

impl Claims for IniSubsetting {
    fn claims(&self, resource: &Resource, host: &Reader) -> Result<Vec<PathBuf>> {
        Ok(file::claims(host, |_| file::absolute(&resource.params, "path").map(Vec::from_iter)))
    }

    fn writes_secret(&self, resource: &Resource) -> bool {
        Place::writes_secret(&resource.params)
    }
}

impl Footprint for IniSubsetting {
    fn sharing(&self, spec: &Spec, host: &Reader) -> Sharing {
        file::sharing(&spec.place.path, host)
    }
}

impl Inventory for IniSubsetting {
    fn inspect(&self, resource: &Resource, host: &Reader) -> Result<Params> {
        let spec = self.parse(resource)?;
        let file = file::open(&spec.place.path, host)?;
        let section = spec.place.section(&file);
        let (_, items) = spec.items(section.value(&spec.setting).unwrap_or_default());
        Ok(spec.place.describe(items.iter().find_map(|item| spec.value_in(item, &spec.name))))
    }

    fn desired(&self, _: &Resource, spec: &Spec, _: &Reader) -> Vec<(&'static str, Value)> {
        spec.place.desired()
    }
}
