//! `ragent describe`, and the type reference. Both are printed from the providers' schemas.

use anyhow::{Result, ensure};
use clap::Arg;
use ragent_api::{Role, Schema};
use ragent_base::log;
use ragent_config::Section;
use ragent_engine::METAPARAMETERS;

use crate::cli::arguments::Arguments;
use crate::cli::definition::{Subcommand, switch};
use crate::cli::{output, setup};
use crate::run::providers::{self, Plugins, Providers};

pub const COMMAND: Subcommand = Subcommand {
    name: "describe",
    summary: "Explain a type and its attributes",
    usage: &["ragent describe [OPTIONS] TYPE...", "ragent describe --list"],
    description: "\
Explains a type, its attributes and its providers. The types of synced and local modules need Ruby.",
    flags,
    ..Subcommand::DEFAULT
};

fn flags() -> Vec<Arg> {
    vec![
        switch("list").short('l').help("Name every type, with one sentence about it"),
        switch("short").short('s').help("Give only the attributes' names"),
        switch("meta").short('m').help("Include the metaparameters, which every type takes"),
        switch("markdown").help("Print the reference of the built-in types"),
        // Puppet's option for what is always printed here.
        switch("providers").short('p').hide(true),
    ]
}

const WIDTH: usize = 78;
const REFRESHES: &str = "It reacts to `notify` and `subscribe`.";

pub fn run(line: Arguments) -> Result<u8> {
    let registry = providers::built_in_registry();
    if line.has("markdown") {
        let schemas: Vec<_> = registry.iter().map(|provider| provider.schema()).collect();
        return output::print(&reference(&schemas));
    }
    if line.has("list") {
        return output::print(&overview(&all_schemas(&with_plugins(&line)?)));
    }
    let kinds = line.words();
    ensure!(!kinds.is_empty(), "Name a type to describe; `ragent describe --list` gives them all");
    // A built-in type can be looked up even while the settings are broken.
    let mut schemas: Vec<_> = kinds.iter().filter_map(|kind| Some(registry.get(kind)?.schema())).collect();
    if schemas.len() < kinds.len() {
        let providers = with_plugins(&line)?;
        schemas = kinds.iter().map(|kind| Ok(providers.of_type(kind)?.schema())).collect::<Result<_>>()?;
    }
    let pages: Vec<_> = schemas.iter().map(|schema| page(schema, line.has("short"), line.has("meta"))).collect();
    output::print(&pages.join("\n"))
}

fn with_plugins(line: &Arguments) -> Result<Providers> {
    Ok(Providers::new(&setup::configure(line, Section::User)?, Plugins::Local))
}

fn all_schemas(providers: &Providers) -> Vec<&'static Schema> {
    let mut schemas = Vec::new();
    for kind in providers.type_names() {
        match providers.of_type(&kind) {
            Ok(provider) => schemas.push(provider.schema()),
            Err(error) => log::warning!("{error:#}"),
        }
    }
    schemas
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
        let paragraph = crate::display::on_one_line(schema.doc.split("\n\n").next().unwrap_or_default());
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
    let entries = |entries: Vec<(&str, &str, &str)>| {
        if is_short {
            let names: Vec<_> = entries.iter().map(|(name, ..)| *name).collect();
            return wrapped(&names.join(", "), 4);
        }
        entries.iter().map(|(name, role, doc)| format!("{name} ({role})\n{}", wrapped(doc, 4))).collect()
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
    let links: Vec<_> = all.iter().map(|schema| format!("[{0}](#{0})", schema.kind.to_lowercase())).collect();
    let mut text = format!(
        "# Types\n\n\
         `ragent describe --markdown` prints this page, and `ragent describe TYPE` one part of it.\n\n\
         A namevar identifies a resource, and defaults to its title. A property is state on the host, which\n\
         `ragent resource` shows. A parameter steers how properties are managed. A resource with an attribute or a\n\
         provider that is not listed here [goes to Ruby](ruby.md#which-resources-go-to-ruby), and fails without it.\n\n\
         {}\n\n## Metaparameters\n\nEvery type takes these.\n\n| Name | Meaning |\n|---|---|\n",
        links.join(", ")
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
