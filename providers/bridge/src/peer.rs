//! Requests to a plugin process. If one request ends the process, the next starts another.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use ragent_api::{CatalogIndex, Params, Reader, Resource, intern, wire};
use ragent_base::log::{self, Kind, Level};
use serde_json::{Value as Json, json};

use crate::PROTOCOL;
use crate::channel::{Channel, Hung};

pub struct Peer {
    name: String,
    launch: Box<dyn Fn() -> Result<Channel>>,
    /// What `hello` holds beside the protocol version.
    hello: Box<dyn Fn() -> Json>,
    timeout: Option<Duration>,
    channel: RefCell<Option<Channel>>,
    /// The answer to `hello`, or why there was none, in which case it is not tried again.
    greeting: RefCell<Option<Result<Json, String>>>,
    /// The requests that a new process must get again, to know what the old one knew.
    journal: RefCell<Vec<Json>>,
    /// How many of the catalog's resources it has been sent.
    informed: Cell<usize>,
    /// Types that have hung once. Waiting as long again for each of their resources would use up the run.
    hung: RefCell<HashSet<String>>,
    /// Every secret that it has been told. A plugin can log any of them while working on any resource.
    secrets: RefCell<Vec<String>>,
    /// Properties that it has said are done, with their messages.
    done: RefCell<Vec<(&'static str, Option<String>)>>,
    /// By reference, the parameters that it has set on resources that it doesn't manage.
    edits: RefCell<HashMap<String, Vec<(&'static str, Json)>>>,
}

impl Peer {
    pub fn new(
        name: String,
        timeout: Option<Duration>,
        launch: impl Fn() -> Result<Channel> + 'static,
        hello: impl Fn() -> Json + 'static,
    ) -> Self {
        Self {
            name,
            launch: Box::new(launch),
            hello: Box::new(hello),
            timeout,
            channel: RefCell::default(),
            greeting: RefCell::default(),
            journal: RefCell::default(),
            informed: Cell::new(0),
            hung: RefCell::default(),
            secrets: RefCell::default(),
            done: RefCell::default(),
            edits: RefCell::default(),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Starts the process without waiting for it. If that fails, [`Peer::start`] will say why.
    pub fn warm_up(&self, reason: &str) {
        log::debug!("Starting {}. {reason}", self.name);
        self.channel.replace((self.launch)().ok());
    }

    /// Starts the process unless that has been tried, and gives its answer to `hello`.
    pub fn start(&self, reason: &str) -> Result<Json> {
        if self.greeting.borrow().is_none() {
            let verb = if self.channel.borrow().is_some() { "Using" } else { "Starting" };
            log::debug!("{verb} {}. {reason}", self.name);
            let greeting = self.greet().map_err(|error| format!("{error:#}"));
            self.greeting.replace(Some(greeting));
        }
        self.greeting.borrow().clone().unwrap_or(Ok(Json::Null)).map_err(|message| anyhow!(message))
    }

    fn greet(&self) -> Result<Json> {
        let channel = self.channel.take().map_or_else(&self.launch, Ok)?;
        let mut hello = (self.hello)();
        hello["op"] = json!("hello");
        hello["protocol"] = json!(PROTOCOL);
        self.channel.replace(Some(channel));
        let greeting = self.exchange(&hello, None).and_then(|greeting| {
            ensure!(
                greeting["protocol"] == PROTOCOL,
                "{} speaks protocol {}, not {PROTOCOL}",
                self.name,
                greeting["protocol"]
            );
            Ok(greeting)
        });
        if greeting.is_err() {
            self.close();
        }
        greeting
    }

    /// With `host`, what the plugin logs is about the resource at hand.
    pub fn call(&self, request: Json, host: Option<&Reader>) -> Result<Json> {
        self.call_with(&request, host)
    }

    /// A request whose effect later ones rely on.
    pub fn call_and_keep(&self, request: Json, host: Option<&Reader>) -> Result<Json> {
        let answer = self.call_with(&request, host)?;
        self.journal.borrow_mut().push(request);
        Ok(answer)
    }

    fn call_with(&self, request: &Json, host: Option<&Reader>) -> Result<Json> {
        let kind = request["resource"]["type"].as_str();
        if let Some(kind) = kind.filter(|kind| self.hung.borrow().contains(*kind)) {
            bail!("{} has already hung on a resource of type {} in this run", self.name, kind.to_lowercase());
        }
        self.start("It is needed")?;
        if self.channel.borrow().is_none() {
            ensure!(!ragent_base::stop::requested(), "{} was ended, and the run is stopping", self.name);
            log::info!("Starting {} again", self.name);
            self.greet()?;
            self.journal.borrow().iter().try_for_each(|earlier| self.exchange(earlier, None).map(drop))?;
        }
        let answer = self.exchange(request, host);
        if answer.as_ref().is_err_and(|error| error.is::<Hung>()) {
            self.hung.borrow_mut().extend(kind.map(str::to_owned));
        }
        answer.map_err(|error| anyhow!(self.redact(&format!("{error:#}"))))
    }

    fn exchange(&self, request: &Json, host: Option<&Reader>) -> Result<Json> {
        let Some(mut channel) = self.channel.take() else { bail!("{} is not running", self.name) };
        let mut task = String::new();
        let mut converse = || {
            channel.send(request, self.timeout)?;
            let mut started = Instant::now();
            loop {
                let mut message = channel.receive(self.timeout.map(|timeout| (started, timeout)))?;
                for line in channel.chatter() {
                    self.log(&json!({"level": "debug", "message": line}), host);
                }
                if let Some(result) = message.get_mut("result") {
                    return Ok(Ok(result.take()));
                } else if let Some(error) = message.get("error") {
                    return Ok(Err(anyhow!(error.as_str().map_or_else(|| error.to_string(), str::to_owned))));
                } else if let Some(entry) = message.get("log") {
                    self.log(entry, host);
                } else if let Some(property) = message["done"].as_str() {
                    self.done.borrow_mut().push((intern(property), message["message"].as_str().map(str::to_owned)));
                } else if let Some(edit) = message.get("edit") {
                    self.note_edit(edit);
                } else if let Some(secret) = message["secret"].as_str() {
                    let mut holder = Params::default().with("secret", secret);
                    holder.mark_sensitive("secret");
                    self.keep_secret(&holder);
                } else if let Some(next) = message["working_on"].as_str() {
                    task = format!(", at work on {next},");
                    started = Instant::now();
                } else {
                    bail!("wrote a line with neither a result nor an error");
                }
            }
        };
        match converse() {
            Ok(answer) => {
                self.channel.replace(Some(channel));
                answer
            }
            Err(broken) => {
                channel.kill();
                Err(broken.context(format!("{}{task} failed", self.name)))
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
                log::event(level, if is_about_run { Kind::Run } else { Kind::Detail }, source, &message);
            }
        }
    }

    fn note_edit(&self, edit: &Json) {
        let text = |key: &str| edit[key].as_str().unwrap_or_default();
        let mut edits = self.edits.borrow_mut();
        edits.entry(text("resource").to_owned()).or_default().push((intern(text("name")), edit["value"].clone()));
    }

    pub fn edits_of(&self, resource: &Resource) -> Vec<(&'static str, Json)> {
        let edits = self.edits.borrow();
        if edits.is_empty() { Vec::new() } else { edits.get(&resource.to_string()).cloned().unwrap_or_default() }
    }

    /// The text without any secret that the plugin has been told.
    pub fn redact(&self, text: &str) -> String {
        log::redact(text, &self.secrets.borrow())
    }

    pub fn take_done(&self) -> Vec<(&'static str, Option<String>)> {
        self.done.take()
    }

    pub fn keep_secret(&self, params: &Params) {
        let secrets = &mut *self.secrets.borrow_mut();
        let new = params.secrets();
        if !new.is_empty() {
            secrets.extend(new);
            secrets.sort_unstable_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
            secrets.dedup();
        }
    }

    /// Sends those of the catalog's resources that it has not seen. Types look at their neighbours.
    pub fn inform(&self, catalog: &CatalogIndex) -> Result<()> {
        let new = &catalog.resources()[self.informed.get().min(catalog.resources().len())..];
        if !new.is_empty() {
            for resource in new.iter() {
                self.keep_secret(&resource.params);
            }
            self.call_and_keep(
                json!({"op": "catalog", "resources": Json::from_iter(new.iter().map(wire::resource_json))}),
                None,
            )?;
            self.informed.set(catalog.resources().len());
        }
        Ok(())
    }

    pub fn finish(&self) {
        let wants_notice = matches!(&*self.greeting.borrow(), Some(Ok(greeting)) if greeting["finish"] == true);
        if wants_notice
            && self.channel.borrow().is_some()
            && let Err(error) = self.call(json!({"op": "finish"}), None)
        {
            log::error!("{error:#}");
        }
        self.close();
    }

    /// Ends the process. Another request would start a new one.
    pub fn close(&self) {
        if let Some(channel) = self.channel.take() {
            channel.close();
        }
    }
}
