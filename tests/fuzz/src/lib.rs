//! One target for each kind of format. A target panics if its input shows a fault.
//!
//! An input's first line is a label, which says what the rest is. `seeds/TARGET.txt` has an example for each.

mod catalog;
mod facts;
mod packages;
mod records;
mod settings;
mod stored;

use std::fs;
use std::path::{Path, PathBuf};

use ragent_engine::Registry;

pub type Target = fn(&Input);

pub const TARGETS: [(&str, Target); 16] = [
    ("catalog", catalog::validate),
    ("settings", settings::read_and_edit),
    ("tables", records::tables),
    ("ini", records::ini),
    ("ssh_keys", records::ssh_keys),
    ("lines", records::lines),
    ("fact_files", facts::files),
    ("yaml", facts::yaml),
    ("core_facts", facts::core),
    ("replies", facts::replies),
    ("patterns", catalog::patterns),
    ("plugins", catalog::plugin_answers),
    ("packages", packages::dpkg_and_versions),
    ("tools", packages::tool_output),
    ("state", stored::state),
    ("history", stored::history),
];

pub struct Input<'a> {
    label: &'a str,
    body: &'a [u8],
    /// A folder of the target's own.
    scratch: &'a Path,
}

impl<'a> Input<'a> {
    pub fn new(bytes: &'a [u8], scratch: &'a Path) -> Option<Self> {
        let end = bytes.iter().position(|byte| *byte == b'\n')?;
        Some(Self { label: std::str::from_utf8(&bytes[..end]).ok()?, body: &bytes[end + 1..], scratch })
    }

    fn text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(self.body)
    }

    fn saved_as(&self, name: &str) -> PathBuf {
        write(self.scratch.join(name), self.body)
    }
}

fn write(path: PathBuf, content: &[u8]) -> PathBuf {
    if fs::write(&path, content).is_err() {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
    }
    path
}

thread_local! {
    static BUILT_IN: Registry = Registry::new(
        [ragent_core::providers(), ragent_records::providers(), ragent_system::providers()].into_iter().flatten(),
    );
}

/// A line `==> LABEL` starts a seed, and one that starts with `hex ` stands for those bytes alone.
pub fn seeds(target: &str) -> Vec<Vec<u8>> {
    let text = fs::read_to_string(format!("{}/seeds/{target}.txt", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let mut seeds = Vec::new();
    for line in text.split_inclusive('\n') {
        if line.starts_with("==>") {
            seeds.push(Vec::new());
        }
        let seed: &mut Vec<u8> = seeds.last_mut().unwrap();
        match line.strip_prefix("hex ") {
            Some(digits) => seed.extend(hex::decode(digits.split_whitespace().collect::<String>()).unwrap()),
            None => seed.extend(line.strip_prefix("==>").map_or(line, |label| label.trim_start_matches(' ')).bytes()),
        }
    }
    seeds
}
