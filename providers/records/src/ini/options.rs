//! The parameters that `ini_setting` and `ini_subsetting` share: where a setting is, and how its values are shown.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use ragent_api::{Change, Params, Reader, Value};
use ragent_base::checksum::Algorithm;

use super::dialect::Dialect;
use super::section::Section;
use crate::file;
use crate::lines::Edit;
use crate::property::{self, Ensure, one_line};
use crate::shared::{Patch, SharedFile};
use crate::text::{ONE_LINE, is_one_line, readable};

const REDACTED: &str = "[redacted sensitive information]";

#[derive(Clone, Copy, PartialEq)]
enum ShowDiff {
    Plain,
    Digest,
    Hidden,
}

pub struct IniOptions {
    pub path: PathBuf,
    pub ensure: Ensure,
    pub setting: Option<String>,
    pub value: Option<String>,
    section: String,
    dialect: Dialect,
    show_diff: ShowDiff,
}

impl IniOptions {
    pub fn parse(params: &Params) -> Result<Self> {
        let text = |name, default: &str| anyhow::Ok(one_line(params, name)?.unwrap_or_else(|| default.to_owned()));
        let width = params.integer("indent_width")?.map(|width| u16::try_from(width).map(usize::from));
        let choices = [
            ("true", ShowDiff::Plain),
            ("yes", ShowDiff::Plain),
            ("md5", ShowDiff::Digest),
            ("false", ShowDiff::Hidden),
            ("no", ShowDiff::Hidden),
        ];
        let show_diff = params.choice("show_diff", &choices)?.unwrap_or(ShowDiff::Plain);
        let value = params.texts("value")?.and_then(|values| Some(values.first()?.trim_ascii().to_owned()));
        ensure!(value.as_deref().is_none_or(is_one_line), "Parameter value must be {ONE_LINE}");
        Ok(Self {
            path: file::path(params)?,
            ensure: Ensure::given(params)?.unwrap_or(Ensure::Present),
            setting: one_line(params, "setting")?.map(|setting| setting.trim_ascii().to_owned()),
            value,
            section: text("section", "")?,
            dialect: Dialect {
                separator: text("key_val_separator", " = ")?,
                section_prefix: text("section_prefix", "[")?,
                section_suffix: text("section_suffix", "]")?,
                indent_char: text("indent_char", " ")?,
                indent_width: width.transpose().map_err(|_| params.invalid("indent_width", "0 to 65535"))?,
            },
            show_diff,
        })
    }

    pub fn section<'a>(&'a self, file: &'a SharedFile) -> Section<'a> {
        Section::find(file, &self.dialect, &self.section)
    }

    /// As in the module, a new file has the mode that the umask leaves.
    pub fn patch(file: &SharedFile, edits: Vec<Edit>, host: &Reader) -> Patch {
        let patch = file.patch(edits);
        if file.exists() { patch } else { patch.with_new_mode(0o666 & !host.umask()) }
    }

    pub fn hides_values(params: &Params) -> bool {
        Self::parse(params).is_ok_and(|options| options.show_diff != ShowDiff::Plain)
    }

    /// The change of a value that is there, if it differs.
    pub fn change(&self, current: &str, host: &Reader) -> Option<Change> {
        let wanted = self.value.as_ref().filter(|wanted| *wanted != current)?;
        let current = readable(current);
        let show = |value: &str| match self.show_diff {
            ShowDiff::Plain if host.settings().show_diff => value.to_owned(),
            ShowDiff::Digest if host.settings().show_diff => Algorithm::Md5.of(value.as_bytes()).to_string(),
            _ => REDACTED.to_owned(),
        };
        let report = |value: &str| if self.show_diff == ShowDiff::Plain { value.to_owned() } else { show(value) };
        Some(Change::new("value", report(&current), report(wanted)).shown(show(&current), show(wanted)))
    }

    pub fn describe(&self, current: Option<&str>) -> Params {
        let Some(current) = current else { return property::absent() };
        let mut params = Params::default().with("ensure", "present").with("value", readable(current));
        if self.show_diff != ShowDiff::Plain {
            params.mark_sensitive("value");
        }
        params
    }

    pub fn desired(&self) -> Vec<(&'static str, Value)> {
        match &self.value {
            Some(value) if self.show_diff == ShowDiff::Plain => vec![self.ensure.desired(), ("value", value.into())],
            _ => vec![self.ensure.desired()],
        }
    }
}
