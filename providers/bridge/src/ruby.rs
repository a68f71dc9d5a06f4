//! Starts the Ruby that has Puppet's library. The bridge's own Ruby code is part of this binary.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use ragent_base::checksum::Algorithm;
use ragent_base::log::{self, Level};
use serde_json::{Value as Json, json};

use crate::channel::{self, Channel};
use crate::plugin::Plugin;
use crate::settings::{CoreFacts, Settings};

macro_rules! sources {
    ($($name:literal),*) => { [$((concat!("ragent/", $name), include_str!(concat!("../ruby/", $name)))),*] };
}

/// These are compiled in each run, since they read the bytecode of the rest.
const FIRST_SOURCES: &[(&str, &str)] = &sources!["cache_file.rb", "code_cache.rb", "start.rb"];

const SOURCES: &[(&str, &str)] = &sources![
    "costs.rb",
    "wire.rb",
    "library/requires.rb",
    "library/index.rb",
    "library/stubs.rb",
    "library/loader.rb",
    "library/lazy_gems.rb",
    "library/postponements.rb",
    "library/library.rb",
    "survey/module_state.rb",
    "survey/recorder.rb",
    "survey/parts.rb",
    "survey/definitions.rb",
    "survey/installed_gems.rb",
    "survey/survey.rb",
    "puppet_setup.rb",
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
    "reference.rb",
    "neighbours.rb",
    "lazy_graph.rb",
    "relations.rb",
    "catalog.rb",
    "providers.rb",
    "changes.rb",
    "resources.rb",
    "compilation.rb",
    "session.rb"
];

/// Defines `Ragent::PuppetSetup`.
pub const PUPPET_SETUP: &str = include_str!("../ruby/puppet_setup.rb");

/// The sources arrive on standard input, so nothing has to be installed or written to disk.
const BOOTSTRAP: &str = "proc { input = $stdin.dup.binmode; \
    read = -> { input.read(input.gets.to_i).force_encoding('UTF-8') }; \
    read.call.to_i.times { name = read.call; eval(read.call, TOPLEVEL_BINDING, name) }; \
    Ragent::Start.run(input, read) }.call";

/// Room for Puppet's core, which a heap of the usual size would collect several times over while it grows.
/// The first is for Ruby before 3.3.
const HEAP_SIZES: [(&str, &str); 4] = [
    ("RUBY_GC_HEAP_INIT_SLOTS", "150000"),
    ("RUBY_GC_HEAP_0_INIT_SLOTS", "120000"),
    ("RUBY_GC_HEAP_1_INIT_SLOTS", "35000"),
    ("RUBY_GC_HEAP_2_INIT_SLOTS", "20000"),
];

const PACKAGED_RUBY: [&str; 2] = ["/opt/puppetlabs/puppet/bin/ruby", "/usr/bin/ruby"];

/// What a new process needs beside the settings. It may change until one starts.
pub struct Startup {
    pub facts: RefCell<Option<CoreFacts>>,
    gather_facts: Box<dyn Fn() -> CoreFacts>,
}

impl Startup {
    pub fn new(gather_facts: impl Fn() -> CoreFacts + 'static) -> Self {
        Self { facts: RefCell::default(), gather_facts: Box::new(gather_facts) }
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

/// With `reason_for_whole`, it loads the whole of Puppet at once.
pub fn plugin(settings: &Settings, startup: Rc<Startup>, reason_for_whole: Option<&'static str>) -> Plugin {
    let ruby = Rc::new(Ruby { settings: settings.clone(), startup, reason_for_whole });
    let launcher = Rc::clone(&ruby);
    Plugin::new("Ruby".into(), move |retry| launcher.launch(retry), move || ruby.hello())
}

struct Ruby {
    settings: Settings,
    startup: Rc<Startup>,
    reason_for_whole: Option<&'static str>,
}

impl Ruby {
    /// `failure_in_parts` is why an earlier process of this run gave up.
    fn launch(&self, failure_in_parts: Option<&str>) -> Result<Box<dyn Channel>> {
        let settings = &self.settings;
        let cache = settings.cache_directory.as_deref().filter(|_| settings.caches_code);
        let cache = cache.filter(|directory| std::fs::create_dir_all(directory).is_ok()).and_then(Path::to_str);
        let obstacle = if !settings.loads_lazily {
            Some("ruby_lazy_loading is off")
        } else if !settings.caches_code {
            Some("ruby_code_cache is off")
        } else {
            cache.is_none().then_some("there is no state directory to keep its index in")
        };
        let reason_for_whole = failure_in_parts.or(self.reason_for_whole).or(obstacle);

        let mut command = Command::new(interpreter(&settings.ruby)?);
        // The bridge loads RubyGems when it is needed.
        command.args(["--disable-gems", "-e", BOOTSTRAP]);
        let mut added_variables = Vec::new();
        for (name, slots) in HEAP_SIZES.into_iter().filter(|(name, _)| std::env::var_os(name).is_none()) {
            command.env(name, slots);
            added_variables.push(name);
        }
        let mut channel = channel::spawn(command, settings.timeout)?;
        channel.send_bytes(&start_message(&added_variables, cache, reason_for_whole))?;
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

/// What [`BOOTSTRAP`] and start.rb read. JSON is not loaded yet, so each string follows its size.
fn start_message(added_variables: &[&str], cache_directory: Option<&str>, reason_for_whole: Option<&str>) -> Vec<u8> {
    let mut message = Vec::new();
    add_sources(&mut message, FIRST_SOURCES);
    let mut rest = Vec::new();
    add_sources(&mut rest, SOURCES);
    add_string(&mut message, &added_variables.join(" "));
    add_string(&mut message, cache_directory.unwrap_or_default());
    add_string(&mut message, reason_for_whole.unwrap_or_default());
    add_string(&mut message, &Algorithm::Sha256.of(&rest).value);
    message.extend(rest);
    message
}

fn add_sources(message: &mut Vec<u8>, sources: &[(&str, &str)]) {
    add_string(message, &sources.len().to_string());
    for (name, source) in sources {
        add_string(message, name);
        add_string(message, source);
    }
}

fn add_string(message: &mut Vec<u8>, text: &str) {
    message.extend(format!("{}\n{text}", text.len()).into_bytes());
}
