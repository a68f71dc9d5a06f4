//! `ragent describe`, and the type reference. Both are printed from the providers' schemas.

use anyhow::{Result, ensure};
use ragent_api::{Role, Schema};
use ragent_base::log;
use ragent_config::{CommandLine, CommandOption, Section, Takes};
use ragent_engine::METAPARAMETERS;

use crate::logging::DefaultLogTarget;
use crate::run::bridge::{Plugins, Providers};

const HELP: &str = "\
Usage: ragent describe [OPTIONS] TYPE...
       ragent describe --list

Explains a type, its attributes and its providers. The types of synced and local modules need Ruby.

Options:
  -l, --list    Name every type, with one sentence about it
  -s, --short   Give only the attributes' names
  -m, --meta    Include the metaparameters, which every type takes
  --markdown    Print the reference of the built-in types
";

const OPTIONS: &[CommandOption] = &[
    CommandOption("list", Some('l'), Takes::Nothing),
    CommandOption("short", Some('s'), Takes::Nothing),
    CommandOption("meta", Some('m'), Takes::Nothing),
    CommandOption("markdown", None, Takes::Nothing),
    // Puppet's option for what is always printed here.
    CommandOption("providers", Some('p'), Takes::Nothing),
];

const WIDTH: usize = 78;
const REFRESHES: &str = "It reacts to `notify` and `subscribe`.";

pub fn run(arguments: &[String]) -> Result<u8> {
    let Some(line) = super::parse(arguments, OPTIONS, HELP)? else { return Ok(0) };
    let registry = crate::run::apply::registry();
    if line.has("markdown") {
        return super::print(&reference(&Vec::from_iter(registry.iter().map(|provider| provider.schema()))));
    }
    ensure!(
        line.has("list") || !line.words.is_empty(),
        "Name a type to describe; `ragent describe --list` gives them all"
    );
    // A built-in type can be looked up even while the settings are broken.
    let is_built_in = !line.has("list") && line.words.iter().all(|kind| registry.get(kind).is_some());
    let schemas = match is_built_in {
        true => line.words.iter().filter_map(|kind| Some(registry.get(kind)?.schema())).collect(),
        false => with_plugins(&line)?,
    };
    if line.has("list") {
        return super::print(&overview(&schemas));
    }
    let pages = schemas.iter().map(|schema| page(schema, line.has("short"), line.has("meta")));
    super::print(&Vec::from_iter(pages).join("\n"))
}

fn with_plugins(line: &CommandLine) -> Result<Vec<&'static Schema>> {
    let providers = Providers::new(&super::configure(line, Section::User, DefaultLogTarget::Console)?, Plugins::Local);
    let schema = |kind: &String| providers.of_type(kind).map(|provider| provider.schema());
    if !line.has("list") {
        return line.words.iter().map(schema).collect();
    }
    let loadable = |kind| schema(kind).inspect_err(|error| log::warning!("{error:#}")).ok();
    Ok(providers.type_names().iter().filter_map(loadable).collect())
}

fn role_name(role: Role) -> &'static str {
    match role {
        Role::Namevar => "namevar",
        Role::Property => "property",
        Role::Parameter => "parameter",
    }
}

fn overview(all: &[&Schema]) -> String {
    let width = all.iter().map(|schema| schema.kind.len()).max().unwrap_or(0);
    let line = |schema: &&Schema| {
        let paragraph = crate::wording::on_one_line(schema.doc.split("\n\n").next().unwrap_or_default());
        let sentence = paragraph.split(". ").next().unwrap_or_default().trim_end_matches('.');
        format!("{:width$} - {sentence}\n", schema.kind.to_lowercase())
    };
    all.iter().map(line).collect()
}

fn wrapped(text: &str, indent: usize) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut().filter(|line| indent + line.len() + word.len() < WIDTH) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(word.into()),
        }
    }
    lines.iter().map(|line| format!("{:indent$}{line}\n", "")).collect()
}

fn introduction(schema: &Schema) -> String {
    if schema.refreshes { format!("{} {REFRESHES}", schema.doc) } else { schema.doc.into() }
}

fn page(schema: &Schema, is_short: bool, with_metaparameters: bool) -> String {
    let section = |heading: &str, body: String| format!("\n{heading}\n{}\n{body}", "-".repeat(heading.len()));
    let entries = |entries: Vec<(&str, &str, &str)>| match is_short {
        true => wrapped(&Vec::from_iter(entries.iter().map(|entry| entry.0)).join(", "), 4),
        false => entries.iter().map(|(name, role, doc)| format!("{name} ({role})\n{}", wrapped(doc, 4))).collect(),
    };
    let kind = schema.kind.to_lowercase();
    let mut text = format!("{kind}\n{}\n{}", "=".repeat(kind.len()), wrapped(&introduction(schema), 0));
    let attributes = schema.attributes.iter().map(|it| (it.name, role_name(it.role), it.doc));
    text += &section("Attributes", entries(attributes.collect()));
    if with_metaparameters {
        text += &section("Metaparameters", entries(METAPARAMETERS.map(|(name, doc)| (name, "parameter", doc)).into()));
    }
    if !schema.providers.is_empty() {
        text += &section("Providers", wrapped(&schema.providers.join(", "), 4));
    }
    text
}

fn reference(all: &[&Schema]) -> String {
    let cell = |doc: &str| doc.replace('|', r"\|");
    let links = all.iter().map(|schema| format!("[{0}](#{0})", schema.kind.to_lowercase()));
    let mut text = format!(
        "# Types\n\n\
         `ragent describe --markdown` prints this page, and `ragent describe TYPE` one part of it.\n\n\
         A namevar identifies a resource, and defaults to its title. A property is state on the host, which\n\
         `ragent resource` shows. A parameter steers how properties are managed. A resource with an attribute or a\n\
         provider that is not listed here fails, and so holds back what depends on it.\n\n\
         {}\n\n## Metaparameters\n\nEvery type takes these.\n\n| Name | Meaning |\n|---|---|\n",
        Vec::from_iter(links).join(", ")
    );
    text.extend(METAPARAMETERS.iter().map(|(name, doc)| format!("| `{name}` | {} |\n", cell(doc))));
    for schema in all {
        text += &format!("\n## {}\n\n{}\n\n", schema.kind.to_lowercase(), introduction(schema));
        if !schema.providers.is_empty() {
            text += &format!("Providers: `{}`.\n\n", schema.providers.join("`, `"));
        }
        text += "| Attribute | Role | Meaning |\n|---|---|---|\n";
        let rows = schema.attributes.iter();
        text.extend(rows.map(|it| format!("| `{}` | {} | {} |\n", it.name, role_name(it.role), cell(it.doc))));
    }
    text
}
