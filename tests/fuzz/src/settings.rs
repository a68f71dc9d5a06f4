//! puppet.conf and flags.

use ragent_config::{CommandLine, Config, Document, Section};

use crate::{Input, write};

fn load(input: &Input, file: &[u8]) -> Option<Config> {
    let own = format!("--config={}", write(input.scratch.join("puppet.conf"), file).display());
    let flags = input.label.split_whitespace().filter(|flag| !flag.contains("conf")).map(String::from);
    let line = CommandLine::parse(&Vec::from_iter([own].into_iter().chain(flags)), &[]).ok()?;
    Config::load(&line, Section::Agent, || "node.test".into()).ok()
}

/// The label holds the flags. What `config set` writes to a file that can be read, the next run reads.
pub fn read_and_edit(input: &Input) {
    let Some(config) = load(input, input.body) else { return };
    config.strangers().for_each(drop);
    let Ok(mut document) = Document::new(input.body.to_vec()) else { return };
    if !input.label.contains("max") && document.set(Section::Agent, "max_nesting", "77").is_ok() {
        let edited = load(input, &document.0).expect("an edit made the file unreadable");
        assert_eq!(edited.max_nesting, 77);
    }
}
