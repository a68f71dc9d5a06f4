//! Starts the Ruby that has Puppet's library. The bridge's own Ruby code is part of this binary.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use serde_json::json;

use crate::peer::Peer;
use crate::{CoreFacts, Settings};

macro_rules! sources {
    ($($name:literal),*) => { [$((concat!("ragent/", $name), include_str!(concat!("../ruby/", $name)))),*] };
}

const SOURCES: [(&str, &str); 8] = sources![
    "wire.rb",
    "runtime.rb",
    "facts.rb",
    "functions.rb",
    "catalog.rb",
    "providers.rb",
    "resources.rb",
    "session.rb"
];

/// The sources arrive in the first request, so nothing has to be installed or written to disk.
const BOOTSTRAP: &str = "require 'json'; hello = JSON.parse($stdin.gets.force_encoding('UTF-8')); \
    hello['sources'].each { |name, code| eval(code, TOPLEVEL_BINDING, name) }; Ragent::Session.new.serve(hello)";

const PACKAGED_RUBY: [&str; 2] = ["/opt/puppetlabs/puppet/bin/ruby", "/usr/bin/ruby"];

pub struct Facts {
    known: RefCell<Option<CoreFacts>>,
    gather: Box<dyn Fn() -> CoreFacts>,
}

impl Facts {
    pub fn new(gather: impl Fn() -> CoreFacts + 'static) -> Self {
        Self { known: RefCell::default(), gather: Box::new(gather) }
    }

    pub fn set(&self, facts: CoreFacts) {
        self.known.replace(Some(facts));
    }
}

/// The Ruby that the `ruby` setting stands for.
pub fn interpreter(setting: &str) -> Result<PathBuf> {
    match setting {
        "none" => bail!("Ruby is turned off (ruby = none)"),
        "auto" => {
            let found = PACKAGED_RUBY.iter().map(Path::new).find(|path| path.exists());
            Ok(found.with_context(|| format!("no Ruby is installed at {}", PACKAGED_RUBY.join(" or ")))?.to_owned())
        }
        path => Ok(path.into()),
    }
}

pub fn peer(settings: &Settings, facts: Rc<Facts>) -> Peer {
    let settings = settings.clone();
    Peer::new("Ruby".into(), settings.timeout, move || {
        let mut command = Command::new(interpreter(&settings.ruby)?);
        command.args(["-e", BOOTSTRAP]);
        let mut known = facts.known.borrow_mut();
        let core = known.get_or_insert_with(&facts.gather);
        let hello = json!({
            "sources": SOURCES,
            "flags": settings.puppet_flags,
            "module_path": settings.module_path,
            "fact_folders": settings.fact_folders,
            "facts": core.values,
            "external_facts": core.external,
            "noop": settings.strict_noop,
            "debug": ragent_api::log::enabled(ragent_api::log::Level::Debug),
        });
        Ok((command, hello))
    })
}
