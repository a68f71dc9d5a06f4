//! The settings that a command line gives.

use std::collections::BTreeMap;

use crate::file::unquote;

/// Unexpanded values by setting. They beat puppet.conf.
#[derive(Clone, Debug, Default)]
pub struct Overrides(BTreeMap<&'static str, String>);

impl Overrides {
    pub fn get(&self, setting: &str) -> Option<&str> {
        self.0.get(setting).map(String::as_str)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.0.iter().map(|(name, value)| (*name, value.as_str()))
    }

    /// Takes a flag's value. The last one counts, except that log destinations add up.
    pub fn add_flag(&mut self, setting: &'static str, value: &str) {
        let value = match self.get(setting) {
            Some(earlier) if setting == "logdest" => format!("{earlier},{}", unquote(value)),
            _ => unquote(value).to_owned(),
        };
        self.0.insert(setting, value);
    }

    /// Beats a flag that was typed.
    pub fn set(&mut self, setting: &'static str, value: &str) {
        self.0.insert(setting, value.to_owned());
    }

    /// Yields to a flag that was typed.
    pub fn set_default(&mut self, setting: &'static str, value: &str) {
        self.0.entry(setting).or_insert_with(|| value.to_owned());
    }
}
