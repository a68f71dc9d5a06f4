//! `ragent describe`, and the type reference. Both are printed from the providers' schemas.

use anyhow::{Context, Result, bail};
use ragent_api::{AnyProvider, Role, Schema};
use ragent_config::{CommandOption, Takes};
use ragent_engine::{METAPARAMETERS, Registry};

const HELP: &str = "\
Usage: ragent describe [OPTIONS] TYPE...
       ragent describe --list

Explains a type, its attributes and its providers.

Options:
  -l, --list    Name every type, with one sentence about it
  -s, --short   Give only the attributes' names
  -m, --meta    Include the metaparameters, which every type takes
  --markdown    Print the reference of all types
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
    let all = Vec::from_iter(registry.iter().map(|provider| provider.schema()));
    if line.has("markdown") {
        return super::print(&reference(&all));
    } else if line.has("list") {
        return super::print(&overview(&all));
    } else if line.words.is_empty() {
        bail!("Name a type to describe; `ragent describe --list` gives them all");
    }
    let describe = |kind: &String| Ok(page(find(&registry, kind)?.schema(), line.has("short"), line.has("meta")));
    super::print(&line.words.iter().map(describe).collect::<Result<Vec<_>>>()?.join("\n"))
}

pub(super) fn find<'a>(registry: &'a Registry, kind: &str) -> Result<&'a AnyProvider> {
    registry.get(kind).with_context(|| format!("Could not find type {kind}; `ragent describe --list` gives them all"))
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
        let sentence = schema.doc.split(". ").next().unwrap_or_default().trim_end_matches('.');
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
