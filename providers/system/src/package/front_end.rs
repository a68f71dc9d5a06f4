//! What differs between yum 3, dnf 4 and dnf5. Either command's name may be a link to a later one.

use ragent_api::{Command, Context, Reader, Result};

use crate::tools::with_system_path;

/// The install options that decide which versions are on offer.
const REPOSITORY_OPTIONS: [&str; 10] = [
    "--enablerepo",
    "--enable-repo",
    "--disablerepo",
    "--disable-repo",
    "--disableexcludes",
    "--repo",
    "--repoid",
    "--repofrompath",
    "--releasever",
    "--setopt",
];

#[derive(Clone, Copy, PartialEq)]
enum Generation {
    Yum3,
    Dnf4,
    Dnf5,
}

pub struct FrontEnd {
    program: std::path::PathBuf,
    generation: Generation,
}

impl FrontEnd {
    pub fn find(provider: &str, host: &Reader) -> Result<Self> {
        let names: &[&str] = if provider == "yum" { &["yum"] } else { &["dnf", "dnf5"] };
        let program = names.iter().find_map(|name| host.which(name));
        let program = program.with_context(|| format!("command {} is missing", names[0]))?;
        let generation = match host.canonical(&program)? {
            Some(real) if real.ends_with("yum") => Generation::Yum3,
            Some(real) if real.ends_with("dnf5") => Generation::Dnf5,
            _ => Generation::Dnf4,
        };
        Ok(Self { program, generation })
    }

    pub fn is_yum3(&self) -> bool {
        self.generation == Generation::Yum3
    }

    pub fn is_dnf5(&self) -> bool {
        self.generation == Generation::Dnf5
    }

    /// Further options go after the subcommand, which is the only place where dnf5 takes most of them.
    pub fn command(&self) -> Command {
        with_system_path(Command::new(&self.program)).arg("-y")
    }

    /// `options`, with the one that dnf5 has dropped in its new form.
    pub fn translated(&self, options: &[String]) -> Vec<String> {
        let translate = |option: String| match option.strip_prefix("--disableexcludes=") {
            Some("all") if self.is_dnf5() => "--setopt=disable_excludes=*".to_owned(),
            Some(list) if self.is_dnf5() => format!("--setopt=disable_excludes={list}"),
            _ => option,
        };
        with_values(options).into_iter().map(translate).collect()
    }

    pub fn repository_options(&self, install_options: &[String]) -> Vec<String> {
        let chooses =
            |option: &String| option.split_once('=').is_some_and(|(name, _)| REPOSITORY_OPTIONS.contains(&name));
        self.translated(install_options).into_iter().filter(chooses).collect()
    }
}

/// Joins each repository option to a value that follows as a word of its own.
fn with_values(options: &[String]) -> Vec<String> {
    let mut joined = Vec::new();
    let mut words = options.iter();
    while let Some(option) = words.next() {
        let value = if REPOSITORY_OPTIONS.contains(&option.as_str()) { words.next() } else { None };
        joined.push(value.map_or_else(|| option.clone(), |value| format!("{option}={value}")));
    }
    joined
}
