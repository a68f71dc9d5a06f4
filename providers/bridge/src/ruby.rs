//! Starts the Ruby that has Puppet's library. The bridge's own Ruby code is part of this binary.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use ragent_base::log::{self, Level};
use serde_json::{Value as Json, json};

use crate::channel::{self, Channel};
use crate::plugin::Plugin;
use crate::settings::{CoreFacts, Settings};

macro_rules! sources {
    ($($name:literal),*) => { [$((concat!("ragent/", $name), include_str!(concat!("../ruby/", $name)))),*] };
}

const SOURCES: &[(&str, &str)] = &sources![
    "wire.rb",
    "code_cache.rb",
    "library.rb",
    "facter_api.rb",
    "fact_files.rb",
    "fact_threads.rb",
    "runtime.rb",
    "facts.rb",
    "rich_data.rb",
    "evaluation.rb",
    "functions.rb",
    "conversion.rb",
    "claims.rb",
    "edits.rb",
    "lazy_graph.rb",
    "catalog.rb",
    "providers.rb",
    "changes.rb",
    "resources.rb",
    "compilation.rb",
    "session.rb"
];

/// The sources arrive in the first line, so nothing has to be installed or written to disk.
const BOOTSTRAP: &str = "require 'json'; proc { input = $stdin.dup.binmode; \
    start = JSON.parse(input.gets.force_encoding('UTF-8')); \
    start['sources'].each { |name, code| eval(code, TOPLEVEL_BINDING, name) }; Ragent::Session.new.serve(input, start) }.call";

const PACKAGED_RUBY: [&str; 2] = ["/opt/puppetlabs/puppet/bin/ruby", "/usr/bin/ruby"];

/// What a new process needs beside the settings. It may change until one starts.
pub struct Startup {
    pub facts: RefCell<Option<CoreFacts>>,
    /// Whether to load Puppet at once.
    pub expects_puppet: Cell<bool>,
    gather_facts: Box<dyn Fn() -> CoreFacts>,
}

impl Startup {
    pub fn new(gather_facts: impl Fn() -> CoreFacts + 'static) -> Self {
        Self { facts: RefCell::default(), expects_puppet: Cell::default(), gather_facts: Box::new(gather_facts) }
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

pub fn plugin(settings: &Settings, startup: Rc<Startup>) -> Plugin {
    let ruby = Rc::new(Ruby { settings: settings.clone(), startup });
    let launcher = Rc::clone(&ruby);
    Plugin::new("Ruby".into(), move || launcher.launch(), move || ruby.hello())
}

struct Ruby {
    settings: Settings,
    startup: Rc<Startup>,
}

impl Ruby {
    fn launch(&self) -> Result<Box<dyn Channel>> {
        let mut command = Command::new(interpreter(&self.settings.ruby)?);
        command.args(["-e", BOOTSTRAP]);
        let preload = if self.startup.expects_puppet.get() { "puppet" } else { "facter" };
        let cache = match &self.settings.cache_directory {
            Some(directory) if self.settings.caches_code => {
                std::fs::create_dir_all(directory).ok().and(Some(directory))
            }
            _ => None,
        };
        let mut channel = channel::spawn(command, self.settings.timeout)?;
        channel.send(&json!({"sources": SOURCES, "preload": preload, "cache": cache}))?;
        Ok(channel)
    }

    fn hello(&self) -> Json {
        let settings = &self.settings;
        let mut facts = self.startup.facts.borrow_mut();
        let facts = facts.get_or_insert_with(&self.startup.gather_facts);
        json!({
            "libdir": settings.plugin_directories.last(),
            "settings": settings.puppet_settings,
            "run_mode": settings.run_mode,
            "module_path": settings.module_path,
            "fact_directories": settings.fact_directories,
            "facts": facts.values,
            "external_facts": facts.external,
            "native_equivalents": facts.native_equivalents,
            "cached_facts": facts.kept,
            "fact_concurrency": settings.fact_concurrency,
            "noop": settings.strict_noop,
            "preprocess_deferred": settings.preprocess_deferred,
            "debug": log::enabled(Level::Debug),
        })
    }
}
