//! What `ini_setting` and `ini_subsetting` share: where a setting is, and how its values are shown.

use std::path::PathBuf;

use anyhow::{Context, Result};
use ragent_api::{Change, Params, Reader, Value};
use ragent_base::checksum::Algorithm;

use super::syntax::{Dialect, Section};
use crate::file;
use crate::lines::{Edit, readable};
use crate::property::{Ensure, ONE_LINE, is_one_line, one_line};
use crate::shared::{Patch, SharedFile};

const REDACTED: &str = "[redacted sensitive information]";

#[derive(Clone, Copy, PartialEq)]
enum Shown {
    Plain,
    Digest,
    Hidden,
}

pub struct Place {
    pub path: PathBuf,
    pub ensure: Ensure,
    pub setting: Option<String>,
    pub value: Option<String>,
    section: String,
    dialect: Dialect,
    shown: Shown,
}

impl Place {
    pub fn parse(params: &Params) -> Result<Self> {
        let text = |name, default: &str| anyhow::Ok(one_line(params, name)?.unwrap_or_else(|| default.to_owned()));
        let width = params.integer("indent_width")?.map(|width| u16::try_from(width).map(usize::from));
        let choices = [
            ("true", Shown::Plain),
            ("yes", Shown::Plain),
            ("md5", Shown::Digest),
            ("false", Shown::Hidden),
            ("no", Shown::Hidden),
        ];
        let shown = params.choice("show_diff", &choices)?.unwrap_or(Shown::Plain);
        let value = params.texts("value")?.and_then(|values| Some(values.first()?.trim_ascii().to_owned()));
        anyhow::ensure!(value.as_deref().is_none_or(is_one_line), "Parameter value must be {ONE_LINE}");
        Ok(Self {
            path: file::absolute(params, "path")?.context("path is a required attribute")?,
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
            shown,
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

    /// A value that its own resource hides is kept out of the whole file's diff too.
    pub fn writes_secret(params: &Params) -> bool {
        !params.sensitive_names().is_empty() || Self::parse(params).is_ok_and(|place| place.shown != Shown::Plain)
    }

    /// The change of a value that is there, if it differs.
    pub fn change(&self, current: &str, host: &Reader) -> Option<Change> {
        let wanted = self.value.as_ref().filter(|wanted| *wanted != current)?;
        let current = readable(current);
        let show = |value: &str| match self.shown {
            Shown::Plain if host.settings().show_diff => value.to_owned(),
            Shown::Digest if host.settings().show_diff => Algorithm::Md5.of(value.as_bytes()).to_string(),
            _ => REDACTED.to_owned(),
        };
        let report = |value: &str| if self.shown == Shown::Plain { value.to_owned() } else { show(value) };
        Some(Change::new("value", report(&current), report(wanted)).shown(show(&current), show(wanted)))
    }

    pub fn describe(&self, current: Option<&str>) -> Params {
        let Some(current) = current else { return Params::default().with("ensure", "absent") };
        let mut params = Params::default().with("ensure", "present").with("value", readable(current));
        if self.shown != Shown::Plain {
            params.mark_sensitive("value");
        }
        params
    }

    pub fn desired(&self) -> Vec<(&'static str, Value)> {
        let value = self.value.as_ref().filter(|_| self.shown == Shown::Plain).map(|value| ("value", value.into()));
        [self.ensure.desired()].into_iter().chain(value).collect()
    }
}
