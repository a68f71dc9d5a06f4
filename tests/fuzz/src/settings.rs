//! puppet.conf and flags.

use ragent_config::{Config, Document, Section};

use crate::{Input, write};

fn load(input: &Input, flags: &str, file: &[u8]) -> Option<Config> {
    let own = format!("--config={}", write(input.directory().join("puppet.conf"), file).display());
    let flags = flags.split_whitespace().filter(|flag| !flag.contains("conf")).map(String::from);
    let line = ragent::parsers::flags(&Vec::from_iter([own].into_iter().chain(flags)))?;
    Config::load(&line, Section::Agent, || "node.test".into()).ok()
}

/// The first line holds the flags. What `config set` writes to a file that can be read, the next run reads.
pub fn read_and_edit(input: &Input) {
    let (flags, file) = input.split();
    let Some(config) = load(input, flags, file) else { return };
    config.unknown_settings();
    let Ok(mut document) = Document::new(file.to_vec()) else { return };
    if !flags.contains("max") && document.set(Section::Agent, "max_nesting", "77").is_ok() {
        let edited = load(input, flags, &document.0).expect("an edit made the file unreadable");
        assert_eq!(edited.max_nesting, 77);
    }
}
