//! Ways in to this crate's private parsers, for `tests/fuzz`.

use std::cell::Cell;
use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::rc::Rc;

use anyhow::{Context, Result};
use ragent_api::{AnyProvider, Route};
use serde_json::json;

use crate::channel::Channel;
use crate::foreign::Foreign;
use crate::peer::Peer;

/// The provider of a plugin that gives these `answers`, whatever it is asked. They must fit in a socket's buffer.
pub fn recorded_provider(kind: &str, answers: &[u8]) -> Result<AnyProvider> {
    let (ours, mut theirs) = UnixStream::pair()?;
    theirs.write_all(answers)?;
    theirs.shutdown(Shutdown::Write)?;
    // Nobody reads the requests, so one too many must fail rather than wait.
    ours.set_nonblocking(true)?;
    let line = Cell::new(Some(ours));
    let launch = move || {
        let _kept_open = &theirs;
        line.take().map(Channel::to_recording).context("the recording is over")
    };
    let peer = Rc::new(Peer::new("the recording".into(), None, launch, || json!({})));
    let described = peer.call(json!({"op": "describe", "type": kind}), None)?;
    Ok(AnyProvider::new(Foreign::new(kind, described, peer, Route::Outside, false)?))
}

pub fn script_start(script: &str) {
    std::hint::black_box(crate::outside::interpreter_in(script));
}
