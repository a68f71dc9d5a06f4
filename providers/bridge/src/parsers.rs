//! Ways in to this crate's private parsers, for `tests/fuzz`.

use std::cell::Cell;
use std::io::{BufRead, Cursor, Split};
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context, Result};
use ragent_api::{AnyProvider, Route};
use serde_json::{Value as Json, json};

use crate::channel::Channel;
use crate::plugin::Plugin;
use crate::provider::PluginProvider;

struct Recording(Split<Cursor<Vec<u8>>>);

impl Channel for Recording {
    fn send_bytes(&mut self, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn receive(&mut self, _: Instant) -> Result<Json> {
        Ok(serde_json::from_slice(&self.0.next().context("the recording is over")??)?)
    }
}

/// The provider of a plugin that gives these `answers`, whatever it is asked.
pub fn recorded_provider(kind: &str, answers: &[u8]) -> Result<AnyProvider> {
    let recording: Box<dyn Channel> = Box::new(Recording(Cursor::new(answers.to_vec()).split(b'\n')));
    let unplayed = Cell::new(Some(recording));
    let launch = move |_: Option<&str>| unplayed.take().context("the recording is over");
    let plugin = Rc::new(Plugin::new("the recording".into(), launch, || json!({})));
    Ok(AnyProvider::new(PluginProvider::describe(kind, plugin, Route::Outside, false)?))
}

pub fn script_start(script: &str) {
    std::hint::black_box(crate::outside::interpreter_in(script));
}
