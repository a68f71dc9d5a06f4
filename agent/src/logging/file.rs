//! Log files in Puppet's three formats, chosen by the name's ending.

use std::fs::{DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Zoned;
use ragent_base::log::{self, Entry};
use serde_json::json;

use super::Destination;
use crate::display::{printable_message, printable_name};

pub struct LogFile {
    path: PathBuf,
    file: File,
}

fn append_to(path: &Path) -> std::io::Result<File> {
    if let Some(directory) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o755).create(directory)?;
    }
    File::options().append(true).create(true).mode(0o640).open(path)
}

impl LogFile {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(LogFile { path: path.to_owned(), file: append_to(path)? })
    }
}

impl Destination for LogFile {
    fn write(&mut self, entry: &Entry) {
        let now = Zoned::now();
        let level = entry.level.name();
        let source = &entry.source;
        let as_json = || {
            json!({
                "level": level, "message": entry.message, "source": source, "tags": [level],
                "time": now.strftime("%Y-%m-%dT%H:%M:%S.%9f%:z").to_string(),
                "file": entry.file, "line": entry.line, "resource": entry.resource, "run": log::run_id(),
            })
        };
        let text = match self.path.extension().and_then(|ending| ending.to_str()) {
            Some("jsonl") => format!("{}\n", as_json()),
            // An array that is never closed, so that it can be appended to.
            Some("json") => match self.file.metadata().map_or(0, |it| it.len()) {
                0 => format!("[\n{}\n", as_json()),
                1..=2 => format!("{}\n", as_json()),
                _ => format!(",\n{}\n", as_json()),
            },
            _ => {
                let time = now.strftime("%Y-%m-%d %H:%M:%S %z");
                format!(
                    "{time} {} ({level}): {}\n",
                    printable_name(source),
                    printable_message(&entry.message).trim_end()
                )
            }
        };
        let _ = self.file.write_all(text.as_bytes());
    }

    fn reopen(&mut self) {
        if let Ok(file) = append_to(&self.path) {
            self.file = file;
        }
    }
}
