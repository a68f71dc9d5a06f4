//! `ragent resource`

use anyhow::{Context, Result, bail, ensure};
use clap::Arg;
use ragent_api::{AnyProvider, CatalogIndex, Params, Reader, Resource, Role, Schema, Value, intern};
use ragent_config::Section;
use ragent_engine::{Catalog, METAPARAMETERS, Report, Status, Transaction};
use serde_json::{Value as Json, json};

use crate::cli::arguments::Arguments;
use crate::cli::as_puppet::Unsupported;
use crate::cli::definition::{Subcommand, option, setting, switch};
use crate::cli::{output, setup};
use crate::run::apply;
use crate::run::providers::{Plugins, Providers};

pub const COMMAND: Subcommand = Subcommand {
    name: "resource",
    summary: "List, show or set one type's resources",
    usage: &["ragent resource TYPE [NAME] [ATTRIBUTE=VALUE...] [OPTIONS]"],
    description: "\
Lists a type's resources on this host, shows one, or sets its attributes and then shows them.
Password hashes are shown too. If a change fails, the exit code is 1.",
    examples: &[
        ("ragent resource user", "List the users"),
        ("ragent resource file /etc/motd", "Show one file"),
        ("ragent resource service cron ensure=running", "Start a service"),
    ],
    flags,
    ..Subcommand::DEFAULT
};

fn flags() -> Vec<Arg> {
    vec![
        switch("to_yaml").short('y').help("Print YAML instead of Puppet code"),
        option("param", "NAME").short('p').help("Also print this parameter, if it was given; may be repeated"),
        switch("types").short('t').help("Print the names of all types"),
        setting("noop").help("Show what would change, and change nothing"),
        switch("edit").short('e').hide(true),
        // Puppet 8 needs this to exit with 1 on a failure.
        switch("fail").short('f').hide(true),
    ]
}

pub fn run(line: Arguments) -> Result<u8> {
    ensure!(!line.has("edit"), Unsupported("ragent has no --edit; give ATTRIBUTE=VALUE instead".to_owned()));
    let config = setup::configure(&line, Section::User)?;
    let providers = Providers::new(&config, Plugins::Local);
    let registry = &providers.registry;
    if line.has("types") {
        let names: String = providers.type_names().into_iter().map(|name| name + "\n").collect();
        return output::print(&names);
    }
    let words = line.words();
    let (&kind, rest) = words.split_first().context("You must specify the type to display")?;
    let mut provider = providers.of_type(kind)?;
    if registry.get(kind).is_some()
        && !rest.iter().any(|word| word.starts_with("provider="))
        && let Some(reason) = registry.objection(&Resource::new(provider.schema().kind, "", Params::default()))
    {
        provider = registry.delegated(kind, &reason, false)?.1;
    }
    let schema = provider.schema();
    let extra = line.values("param");
    if let Some(unknown) = extra.iter().find(|name| !is_known(schema, name)) {
        bail!("Type {kind} has no parameter named '{unknown}'");
    }
    let host = || apply::host(&config, apply::local_files(&config));

    let mut failed = false;
    let found = match rest.split_first() {
        None => list(provider, host().reader())?,
        Some((&title, [])) => {
            vec![inspect(provider, Resource::new(schema.kind, title, Params::default()), host().reader())?]
        }
        Some((&title, settings)) => {
            let resource = Resource::new(schema.kind, title, parse(settings)?);
            let mut report = Report::default();
            let transaction = Transaction::prepare(Catalog::of(vec![resource.clone()]), registry)?;
            transaction.apply(host(), &apply::options(&config), &mut report)?;
            failed = !report.transaction_completed || report.statuses.iter().any(Status::failed);
            match inspect_given(provider, &resource, host().reader()) {
                Ok(found) => vec![found],
                // The run has said what is wrong.
                Err(_) if failed => return Ok(1),
                // Some types, such as notify, leave nothing on the host to look at.
                Err(_) => vec![Resource { params: Params::default(), ..resource }],
            }
        }
    };
    let shown = found.iter().map(|resource| (resource.title.as_str(), shown_attributes(resource, schema, &extra)));
    let kind = schema.kind.to_lowercase();
    output::print(&if line.has("to_yaml") { yaml(&kind, shown) } else { manifest(&kind, shown) })?;
    Ok(failed.into())
}

fn is_known(schema: &Schema, name: &str) -> bool {
    schema.accepts(name) || METAPARAMETERS.iter().any(|(known, _)| *known == name)
}

fn is_property(schema: &Schema, name: &str) -> bool {
    schema.named(Role::Property).any(|known| known == name)
}

/// An empty value is refused: it is more often an unset shell variable than a wish.
fn parse(settings: &[&str]) -> Result<Params> {
    let mut params = Params::default();
    for setting in settings {
        let pair = setting.split_once('=').filter(|(name, value)| !name.is_empty() && !value.is_empty());
        let (name, value) =
            pair.with_context(|| format!("Invalid parameter setting {setting}; use ATTRIBUTE=VALUE"))?;
        params.set(intern(name), value);
    }
    Ok(params)
}

fn list(provider: &AnyProvider, host: &Reader) -> Result<Vec<Resource>> {
    ensure!(provider.schema().kind != "File", "Files cannot be listed; name one, as in `ragent resource file /etc`");
    let mut found = provider.inventory()?.instances(&CatalogIndex::default(), host)?;
    found.sort_by(|one, other| one.title.cmp(&other.title));
    Ok(found)
}

fn inspect(provider: &AnyProvider, resource: Resource, host: &Reader) -> Result<Resource> {
    let params =
        provider.inventory()?.inspect(&resource, host).with_context(|| format!("Could not examine {resource}"))?;
    Ok(Resource { params, ..resource })
}

/// The parameters that were given, and what the host now has for `ensure`, `target` and the properties that were.
fn inspect_given(provider: &AnyProvider, given: &Resource, host: &Reader) -> Result<Resource> {
    let current = provider.inventory()?.inspect(given, host)?;
    let mut params = Params::default();
    let parameters = given.params.iter().filter(|(name, _)| !is_property(provider.schema(), name));
    let properties =
        current.iter().filter(|(name, _)| matches!(*name, "ensure" | "provider" | "target") || given.params.has(name));
    for (name, value) in parameters.chain(properties) {
        params.set(name, value.clone());
    }
    Ok(Resource { params, ..given.clone() })
}

type Attributes = Vec<(&'static str, Value)>;

/// `ensure` first, then the rest that have a value, by name.
fn shown_attributes(resource: &Resource, schema: &Schema, extra: &[&str]) -> Attributes {
    let mut params = resource.params.clone();
    if let Some(usual) = schema.providers.first()
        && !params.has("provider")
    {
        params.set("provider", *usual);
    }
    let is_wanted = |name: &str| is_property(schema, name) || name == "provider" || extra.contains(&name);
    let has_value = |name, value: &Value| {
        !value.items().is_empty() && value.as_str() != Some("") && (name == "ensure" || !value.is_absent())
    };
    let kept = params.iter().filter(|(name, value)| is_wanted(name) && has_value(*name, value));
    let mut shown: Attributes = kept.map(|(name, value)| (name, value.clone())).collect();
    shown.sort_by_key(|(name, _)| (*name != "ensure", *name));
    shown
}

fn manifest<'a>(kind: &str, resources: impl Iterator<Item = (&'a str, Attributes)>) -> String {
    let mut text = String::new();
    for (title, attributes) in resources {
        text += &format!("{kind} {{ {}:\n", literal(&title.into()));
        let width = attributes.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
        text.extend(attributes.iter().map(|(name, value)| format!("  {name:width$} => {},\n", literal(value))));
        text += "}\n";
    }
    text
}

/// Code that Puppet reads back as the same value, which the notation of event messages is not for all backslashes.
fn literal(value: &Value) -> String {
    match value {
        Value::List(items) => {
            let items: Vec<_> = items.iter().map(literal).collect();
            format!("[{}]", items.join(", "))
        }
        Value::Text(text) if (text.contains(r"\\") || text.contains(r"\'")) && !text.contains(|c| c < ' ') => {
            format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'"))
        }
        other => other.to_string(),
    }
}

fn yaml<'a>(kind: &str, resources: impl Iterator<Item = (&'a str, Attributes)>) -> String {
    let mut by_title = serde_json::Map::new();
    for (title, attributes) in resources {
        by_title.insert(title.to_owned(), attributes.iter().map(|(name, value)| (*name, data(value))).collect());
    }
    ragent_facts::render(&json!({ kind: by_title }), ragent_facts::Format::Yaml)
}

fn data(value: &Value) -> Json {
    match value {
        Value::Bool(flag) => json!(flag),
        Value::Int(number) => json!(number),
        Value::List(items) => items.iter().map(data).collect(),
        other => json!(other.to_text().unwrap_or_else(|| other.to_string())),
    }
}
