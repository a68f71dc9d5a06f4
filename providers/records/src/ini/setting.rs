//! `ini_setting`: one setting, or one section, of an INI file.

use std::path::Path;

use anyhow::{Result, ensure};
use ragent_api::{Attribute, Change, Params, Plan, Reader, Schema, Value};
use ragent_base::plugins::{EmptiedSection, InstalledModules};

use super::options::IniOptions;
use crate::editor::Editor;
use crate::property::Ensure;
use crate::shared::{Patch, SharedFile};

const SCHEMA: Schema = Schema {
    kind: "Ini_setting",
    doc: "One setting in an INI file, which is created if missing. Autorequires its directory.",
    providers: &["ruby"],
    refreshes: true,
    attributes: &[
        Attribute::namevar("name", "Any name."),
        Attribute::property("ensure", "`present` (the default) or `absent`."),
        Attribute::parameter("path", "The file."),
        Attribute::parameter("section", "By default the lines above the first one."),
        Attribute::parameter("setting", "Without it, the resource is the empty section."),
        Attribute::property("value", "The value."),
        Attribute::parameter("key_val_separator", "By default ` = `."),
        Attribute::parameter("section_prefix", "By default `[`."),
        Attribute::parameter("section_suffix", "By default `]`."),
        Attribute::parameter("indent_char", "For a new setting; a space by default."),
        Attribute::parameter("indent_width", "For a new setting; by default as its neighbours."),
        Attribute::parameter("force_new_section_creation", "`false` skips a missing section."),
        Attribute::parameter("refreshonly", "Act only when notified."),
        Attribute::parameter("show_diff", "`false` or `md5` hides values in logs and reports."),
    ],
    ..Schema::DEFAULT
};

pub struct IniSetting {
    options: IniOptions,
    emptied_section: EmptiedSection,
    creates_section: bool,
    refresh_only: bool,
}

impl Editor for IniSetting {
    const SCHEMA: &'static Schema = &SCHEMA;

    fn parse(params: &Params, modules: &InstalledModules) -> Result<Self> {
        let options = IniOptions::parse(params)?;
        ensure!(options.setting.is_some() || options.value.is_none(), "Parameter value needs a setting");
        Ok(Self {
            options,
            emptied_section: modules.emptied_ini_section(),
            creates_section: params.flag("force_new_section_creation")?.unwrap_or(true),
            refresh_only: params.flag("refreshonly")?.unwrap_or(false),
        })
    }

    fn path(&self) -> &Path {
        &self.options.path
    }

    fn plan(&self, file: &SharedFile, host: &Reader) -> Result<Plan<Result<Patch>>> {
        let options = &self.options;
        let section = options.section(file);
        let edits = match (options.ensure, &options.setting) {
            (Ensure::Absent, None) => Ok(section.remove_if_empty()),
            (Ensure::Absent, Some(key)) => Ok(section.remove(key, self.emptied_section)),
            (Ensure::Present, None) => section.create(),
            (Ensure::Present, Some(key)) => section.set(key, options.value.as_deref().unwrap_or_default()),
        };
        let change = match (options.ensure, &options.setting) {
            (Ensure::Absent, _) => edits.as_ref().is_ok_and(|edits| !edits.is_empty()).then(Change::removed),
            (Ensure::Present, None) => (!section.exists()).then(Change::created),
            (Ensure::Present, Some(key)) => match section.value(key) {
                Some(current) => options.change(current, host),
                None => (section.exists() || self.creates_section).then(Change::created),
            },
        };
        let Some(change) = change else { return Ok(Plan::InSync) };
        Ok(Plan::Change(vec![change], edits.map(|edits| IniOptions::patch(file, edits, host))))
    }

    fn inspect(self, file: &SharedFile, _: &Reader) -> Result<Params> {
        let section = self.options.section(file);
        let current = match &self.options.setting {
            Some(key) => section.value(key),
            None => section.exists().then_some(""),
        };
        Ok(self.options.describe(current))
    }

    fn desired(&self) -> Vec<(&'static str, Value)> {
        self.options.desired()
    }

    fn hides_values(params: &Params) -> bool {
        IniOptions::hides_values(params)
    }

    fn autorequire(&self) -> Option<&Path> {
        self.options.path.parent()
    }

    fn is_refresh_only(&self) -> bool {
        self.refresh_only
    }
}
