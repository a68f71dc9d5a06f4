//! `ini_subsetting`: one item of a setting whose value is a list, such as `-Xmx` in `JAVA_ARGS`.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use ragent_api::{Attribute, Change, Params, Plan, Reader, Schema, Value};
use ragent_base::plugins::{EmptiedSection, InstalledModules};

use super::options::IniOptions;
use crate::editor::Editor;
use crate::property::{Ensure, one_line};
use crate::shared::{Patch, SharedFile};

const SCHEMA: Schema = Schema {
    kind: "Ini_subsetting",
    doc: "One item of an INI setting that is a list.",
    providers: &["ruby"],
    attributes: &[
        Attribute::namevar("name", "Any name."),
        Attribute::property("ensure", "`present` (the default) or `absent`."),
        Attribute::parameter("path", "The file."),
        Attribute::parameter("section", "By default the lines above the first one."),
        Attribute::parameter("setting", "The setting's name."),
        Attribute::parameter("subsetting", "What the item starts with."),
        Attribute::property("value", "The rest of the item."),
        Attribute::parameter("key_val_separator", "Before the list; ` = ` by default."),
        Attribute::parameter("subsetting_separator", "Between items; a space by default."),
        Attribute::parameter("subsetting_key_val_separator", "Between an item's name and value."),
        Attribute::parameter("quote_char", "For a list that has no quotes."),
        Attribute::parameter("use_exact_match", "Find only an item equal to `subsetting`."),
        Attribute::parameter("insert_type", "`start`, `end`, `before`, `after` or `index`."),
        Attribute::parameter("insert_value", "The item or position for `insert_type`."),
        Attribute::parameter("delete_if_empty", "`false` keeps an emptied setting."),
        Attribute::parameter("show_diff", "`false` or `md5` hides values in logs and reports."),
    ],
    ..Schema::DEFAULT
};

#[derive(Clone, Copy)]
enum Insert {
    Start,
    End,
    Before,
    After,
    Index,
}

pub struct IniSubsetting {
    options: IniOptions,
    emptied_section: EmptiedSection,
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

impl Editor for IniSubsetting {
    const SCHEMA: &'static Schema = &SCHEMA;

    fn parse(params: &Params, modules: &InstalledModules) -> Result<Self> {
        use Insert::{After, Before, End, Index, Start};
        let options = IniOptions::parse(params)?;
        let inserts = [("start", Start), ("end", End), ("before", Before), ("after", After), ("index", Index)];
        let spec = Self {
            setting: options.setting.clone().context("setting is a required attribute")?,
            options,
            emptied_section: modules.emptied_ini_section(),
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
        let (_, items) = spec.items(&item);
        let is_one_item = matches!(items[..], [read] if read == item && spec.value_in(read, &spec.name).is_some());
        ensure!(
            is_one_item || spec.options.ensure == Ensure::Absent,
            "The subsetting would not be found again: it holds subsetting_separator, \
             or has a value under use_exact_match"
        );
        Ok(spec)
    }

    fn path(&self) -> &Path {
        &self.options.path
    }

    fn plan(&self, file: &SharedFile, host: &Reader) -> Result<Plan<Result<Patch>>> {
        let section = self.options.section(file);
        let item = self.item();
        let (quote, mut items) = self.items(section.value(&self.setting).unwrap_or_default());
        let is_own = |item: &str| self.value_in(item, &self.name).is_some();
        let change = match (self.options.ensure, items.iter().find_map(|item| self.value_in(item, &self.name))) {
            (Ensure::Absent, None) => None,
            (Ensure::Absent, Some(_)) => {
                items.retain(|item| !is_own(item));
                Some(Change::removed())
            }
            (Ensure::Present, None) => {
                items.insert(self.position(&items), &item);
                Some(Change::created())
            }
            (Ensure::Present, Some(current)) => {
                for old in items.iter_mut().filter(|old| is_own(old)) {
                    *old = &item;
                }
                self.options.change(current, host)
            }
        };
        let Some(change) = change else { return Ok(Plan::InSync) };
        let list = format!("{quote}{}{quote}", items.join(&self.separator));
        let removes_setting = list.is_empty() && self.delete_if_empty;
        let edits = if removes_setting {
            Ok(section.remove(&self.setting, self.emptied_section))
        } else {
            section.set(&self.setting, &list)
        };
        Ok(Plan::Change(vec![change], edits.map(|edits| IniOptions::patch(file, edits, host))))
    }

    fn inspect(self, file: &SharedFile, _: &Reader) -> Result<Params> {
        let section = self.options.section(file);
        let (_, items) = self.items(section.value(&self.setting).unwrap_or_default());
        Ok(self.options.describe(items.iter().find_map(|item| self.value_in(item, &self.name))))
    }

    fn desired(&self) -> Vec<(&'static str, Value)> {
        self.options.desired()
    }

    fn hides_values(params: &Params) -> bool {
        IniOptions::hides_values(params)
    }
}

impl IniSubsetting {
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
        format!("{}{}{}", self.name, self.value_separator, self.options.value.as_deref().unwrap_or_default())
    }
}
