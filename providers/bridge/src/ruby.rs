//! Starts the Ruby that has Puppet's library. The bridge's own Ruby code is part of this binary.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use serde_json::json;

use crate::channel::Channel;
use crate::peer::Peer;
use crate::{CoreFacts, Settings};

macro_rules! sources {
    ($($name:literal),*) => { [$((concat!("ragent/", $name), include_str!(concat!("../ruby/", $name)))),*] };
}

const SOURCES: &[(&str, &str)] = &sources![
    "wire.rb",
    "code_cache.rb",
    "library.rb",
    "facter_front.rb",
    "fact_files.rb",
    "turns.rb",
    "runtime.rb",
    "facts.rb",
    "deferred.rb",
    "functions.rb",
    "conversion.rb",
    "claims.rb",
    "edits.rb",
    "lazy_graph.rb",
    "catalog.rb",
    "providers.rb",
    "resources.rb",
    "compilation.rb",
    "session.rb"
];

/// The sources arrive in the first line, so nothing has to be installed or written to disk.
const BOOTSTRAP: &str = "require 'json'; proc { input = $stdin.dup.binmode; \
    start = JSON.parse(input.gets.force_encoding('UTF-8')); \
    start['sources'].each { |name, code| eval(code, TOPLEVEL_BINDING, name) }; Ragent::Session.new.serve(input, start) }.call";

const PACKAGED_RUBY: [&str; 2] = ["/opt/puppetlabs/puppet/bin/ruby", "/usr/bin/ruby"];

pub struct Facts {
    known: RefCell<Option<CoreFacts>>,
    /// Whether a new process should load Puppet at once.
    pub expects_puppet: Cell<bool>,
    gather: Box<dyn Fn() -> CoreFacts>,
}

impl Facts {
    pub fn new(gather: impl Fn() -> CoreFacts + 'static) -> Self {
        Self { known: RefCell::default(), expects_puppet: Cell::default(), gather: Box::new(gather) }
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
    let (settings, early) = (settings.clone(), (settings.clone(), Rc::clone(&facts)));
    let launch = move || {
        let (settings, facts) = &early;
        let mut command = Command::new(interpreter(&settings.ruby)?);
        command.args(["-e", BOOTSTRAP]);
        let preload = if facts.expects_puppet.get() { "puppet" } else { "facter" };
        let cache = settings.cache_directory.as_ref().filter(|_| settings.caches_code);
        let cache = cache.filter(|directory| std::fs::create_dir_all(directory).is_ok());
        let mut channel = Channel::open(command)?;
        channel.send(&json!({"sources": SOURCES, "preload": preload, "cache": cache}), settings.timeout)?;
        Ok(channel)
    };
    Peer::new("Ruby".into(), settings.timeout, launch, move || {
        let mut known = facts.known.borrow_mut();
        let core = known.get_or_insert_with(&facts.gather);
        json!({
            "libdir": settings.plugin_directories.last(),
            "settings": settings.puppet_settings,
            "run_mode": settings.run_mode,
            "module_path": settings.module_path,
            "fact_directories": settings.fact_directories,
            "facts": core.values,
            "external_facts": core.external,
            "stand_ins": core.stand_ins,
            "kept_facts": core.kept,
            "fact_concurrency": settings.fact_concurrency,
            "noop": settings.strict_noop,
            "preprocess_deferred": settings.preprocess_deferred,
            "debug": ragent_base::log::enabled(ragent_base::log::Level::Debug),
        })
    })
}
