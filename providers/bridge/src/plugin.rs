//! Requests to a plugin process. If one request ends the process, the next starts another.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::time::Instant;

use anyhow::{Result, anyhow, bail, ensure};
use ragent_api::{CatalogIndex, Params, Reader, Resource, intern, wire};
use ragent_base::log::{self, Kind, Level};
use serde_json::{Value as Json, json};

use crate::channel::{Channel, TimedOut};
use crate::protocol::VERSION;

/// Starts a process. It is told if an earlier one has asked for the whole library, and why.
type Launch = dyn Fn(Option<&str>) -> Result<Box<dyn Channel>>;

/// These change the host, so they are never asked twice.
const UNREPEATABLE: [&str; 2] = ["apply", "refresh"];

pub struct Plugin {
    pub name: String,
    launch: Box<Launch>,
    /// Why Ruby has ended for want of the whole library.
    needs_whole: OnceCell<String>,
    /// What `hello` holds beside the protocol version.
    hello: Box<dyn Fn() -> Json>,
    channel: RefCell<Option<Box<dyn Channel>>>,
    /// The answer to `hello`, or why there was none, in which case it is not tried again.
    greeting: OnceCell<Result<Json, String>>,
    /// The requests that a new process must get again, to know what the old one knew.
    journal: RefCell<Vec<Json>>,
    /// How many of the catalog's resources it has been sent.
    resources_sent: Cell<usize>,
    /// Waiting as long again for each resource of these types would use up the run.
    timed_out_types: RefCell<HashSet<String>>,
    /// Every secret that it has been told. A plugin can log any of them while working on any resource.
    secrets: RefCell<Vec<String>>,
    /// Properties that it has said are done, with their messages.
    done: RefCell<Vec<(&'static str, Option<String>)>>,
    /// By reference, the parameters that it has set on resources that it doesn't manage.
    edits: RefCell<HashMap<String, Vec<(&'static str, Json)>>>,
}

impl Plugin {
    pub fn new(
        name: String,
        launch: impl Fn(Option<&str>) -> Result<Box<dyn Channel>> + 'static,
        hello: impl Fn() -> Json + 'static,
    ) -> Self {
        Self {
            name,
            launch: Box::new(launch),
            needs_whole: OnceCell::new(),
            hello: Box::new(hello),
            channel: RefCell::default(),
            greeting: OnceCell::new(),
            journal: RefCell::default(),
            resources_sent: Cell::new(0),
            timed_out_types: RefCell::default(),
            secrets: RefCell::default(),
            done: RefCell::default(),
            edits: RefCell::default(),
        }
    }

    fn is_running(&self) -> bool {
        self.channel.borrow().is_some()
    }

    fn launch(&self) -> Result<Box<dyn Channel>> {
        (self.launch)(self.needs_whole.get().map(String::as_str))
    }

    /// Asks again if the process has ended for want of the whole library, which can happen once.
    fn with_retry(&self, ask: impl Fn() -> Result<Json>) -> Result<Json> {
        let was_whole = self.needs_whole.get().is_some();
        let answer = ask();
        if answer.is_err() && !was_whole && self.needs_whole.get().is_some() { ask() } else { answer }
    }

    /// Starts the process without waiting for it. If that fails, [`Plugin::start`] will say why.
    pub fn warm_up(&self, reason: &str) {
        log::debug!("Starting {}. {reason}", self.name);
        self.channel.replace(self.launch().ok());
    }

    /// Starts the process unless that has been tried.
    pub fn start(&self, reason: &str) -> Result<()> {
        let greeting = self.greeting.get_or_init(|| {
            let verb = if self.is_running() { "Using" } else { "Starting" };
            log::debug!("{verb} {}. {reason}", self.name);
            self.with_retry(|| self.greet()).map_err(|error| format!("{error:#}"))
        });
        greeting.as_ref().map(drop).map_err(|message| anyhow!("{message}"))
    }

    fn greet(&self) -> Result<Json> {
        if !self.is_running() {
            self.channel.replace(Some(self.launch()?));
        }
        let mut hello = (self.hello)();
        hello["op"] = json!("hello");
        hello["protocol"] = json!(VERSION);
        let greeting = self.exchange(&hello, None).inspect_err(|_| self.close())?;
        if greeting["protocol"] != VERSION {
            self.close();
            bail!("{} speaks protocol {}, not {VERSION}", self.name, greeting["protocol"]);
        }
        Ok(greeting)
    }

    fn restart(&self) -> Result<()> {
        ensure!(!ragent_base::stop::requested(), "{} was ended, and the run is stopping", self.name);
        log::info!("Starting {} again", self.name);
        self.greet()?;
        for request in self.journal.borrow().iter() {
            self.exchange(request, None)?;
        }
        Ok(())
    }

    /// With `host`, what the plugin logs is about the resource at hand.
    pub fn call(&self, request: &Json, host: Option<&Reader>) -> Result<Json> {
        let kind = request["resource"]["type"].as_str();
        if let Some(kind) = kind.filter(|kind| self.timed_out_types.borrow().contains(*kind)) {
            bail!("{} has already hung on a resource of type {} in this run", self.name, kind.to_lowercase());
        }
        self.start("It is needed")?;
        let ask = || {
            if !self.is_running() {
                self.restart()?;
            }
            self.exchange(request, host)
        };
        let is_repeatable = !UNREPEATABLE.iter().any(|operation| request["op"] == *operation);
        let answer = if is_repeatable { self.with_retry(ask) } else { ask() };
        if let (Err(error), Some(kind)) = (&answer, kind)
            && error.is::<TimedOut>()
        {
            self.timed_out_types.borrow_mut().insert(kind.to_owned());
        }
        answer.map_err(|error| anyhow!(self.redact(&format!("{error:#}"))))
    }

    /// For a request whose effect later ones rely on.
    pub fn call_and_journal(&self, request: Json, host: Option<&Reader>) -> Result<Json> {
        let answer = self.call(&request, host)?;
        self.journal.borrow_mut().push(request);
        Ok(answer)
    }

    /// A process that breaks the protocol is killed. One that answers with an error goes on.
    fn exchange(&self, request: &Json, host: Option<&Reader>) -> Result<Json> {
        let Some(mut channel) = self.channel.take() else { bail!("{} is not running", self.name) };
        let mut task = String::new();
        let mut answer = match self.await_answer(&mut *channel, request, &mut task, host) {
            Ok(answer) => answer,
            Err(error) => {
                channel.kill();
                return Err(error.context(format!("{}{task} failed", self.name)));
            }
        };
        self.channel.replace(Some(channel));
        if let Some(result) = answer.get_mut("result") {
            return Ok(result.take());
        }
        match &answer["error"] {
            Json::String(message) => bail!("{message}"),
            other => bail!("{other}"),
        }
    }

    /// Returns the message with the result or the error. `task` is left with what the plugin last said it was at.
    fn await_answer(
        &self,
        channel: &mut dyn Channel,
        request: &Json,
        task: &mut String,
        host: Option<&Reader>,
    ) -> Result<Json> {
        channel.send(request)?;
        let mut started = Instant::now();
        loop {
            let message = channel.receive(started)?;
            for line in channel.take_stderr() {
                self.log(&json!({"level": "debug", "message": line}), host);
            }
            if message.get("result").is_some() || message.get("error").is_some() {
                return Ok(message);
            } else if let Some(entry) = message.get("log") {
                self.log(entry, host);
            } else if let Some(property) = message["done"].as_str() {
                self.done.borrow_mut().push((intern(property), message["message"].as_str().map(str::to_owned)));
            } else if let Some(edit) = message.get("edit") {
                self.note_edit(edit);
            } else if let Some(secret) = message["secret"].as_str() {
                let mut params = Params::default().with("secret", secret);
                params.mark_sensitive("secret");
                self.note_secrets(&params);
            } else if let Some(reason) = message["needs_whole"].as_str() {
                let reason = self.needs_whole.get_or_init(|| self.redact(reason));
                bail!("needs the whole library, because {reason}");
            } else if let Some(next) = message["working_on"].as_str() {
                *task = format!(", at work on {next},");
                started = Instant::now();
            } else {
                bail!("wrote a line with neither a result nor an error");
            }
        }
    }

    fn log(&self, entry: &Json, host: Option<&Reader>) {
        let level = entry["level"].as_str().and_then(Level::from_name).unwrap_or(Level::Notice);
        let message = self.redact(entry["message"].as_str().unwrap_or_default());
        match (entry["source"].as_str(), host) {
            (None, Some(host)) => match entry["property"].as_str() {
                Some("returns") => host.subject().log_as(Kind::Output, level, Some("returns"), &message),
                property => host.subject().log(level, property.map(intern), &message),
            },
            (source, _) => {
                // Such as what Facter has to say of a custom fact.
                let is_about_run = level >= Level::Warning || source.is_none_or(|source| source == log::AGENT_SOURCE);
                let kind = if is_about_run { Kind::Run } else { Kind::Detail };
                log::event(level, kind, source, &message);
            }
        }
    }

    fn note_edit(&self, edit: &Json) {
        let reference = edit["resource"].as_str().unwrap_or_default().to_owned();
        let name = intern(edit["name"].as_str().unwrap_or_default());
        self.edits.borrow_mut().entry(reference).or_default().push((name, edit["value"].clone()));
    }

    pub fn edits_of(&self, resource: &Resource) -> Vec<(&'static str, Json)> {
        let edits = self.edits.borrow();
        if edits.is_empty() { Vec::new() } else { edits.get(&resource.to_string()).cloned().unwrap_or_default() }
    }

    pub fn take_done(&self) -> Vec<(&'static str, Option<String>)> {
        self.done.take()
    }

    /// They are kept longest first, so that redacting one never breaks up another.
    pub fn note_secrets(&self, params: &Params) {
        let new = params.secrets();
        if !new.is_empty() {
            let mut secrets = self.secrets.borrow_mut();
            secrets.extend(new);
            secrets.sort_unstable_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
            secrets.dedup();
        }
    }

    pub fn redact(&self, text: &str) -> String {
        log::redact(text, &self.secrets.borrow())
    }

    /// Sends the resources that it has not seen. Types look at their neighbours.
    pub fn send_catalog(&self, catalog: &CatalogIndex) -> Result<()> {
        let mut unsent = Vec::new();
        for resource in catalog.resources().iter().skip(self.resources_sent.get()) {
            self.note_secrets(&resource.params);
            unsent.push(wire::resource_json(resource));
        }
        if !unsent.is_empty() {
            let mut request = json!({"op": "catalog"});
            request["resources"] = Json::Array(unsent);
            self.call_and_journal(request, None)?;
            self.resources_sent.set(catalog.resources().len());
        }
        Ok(())
    }

    /// Ends the process, and returns its last answer.
    pub fn finish(&self) -> Option<Json> {
        let wants_finish = matches!(self.greeting.get(), Some(Ok(greeting)) if greeting["finish"] == true);
        let answer = (wants_finish && self.is_running()).then(|| self.call(&json!({"op": "finish"}), None));
        self.close();
        answer?.inspect_err(|error| log::error!("{error:#}")).ok()
    }

    /// Ends the process. Another request would start a new one.
    fn close(&self) {
        if let Some(mut channel) = self.channel.take() {
            channel.close();
        }
    }
}
