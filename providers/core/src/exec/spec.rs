//! An exec's parameters, and the process that each of its command lines stands for.

use std::fmt::{self, Display, Formatter};
use std::path::Path;
use std::time::Duration;

use nix::unistd::Uid;
use ragent_api::{Command, Context, FileKind, Params, Reader, Resource, Result, Value, bail, ensure};

/// The output is only logged, and goes into the report.
const LONGEST_LOGGED_OUTPUT: usize = 4 << 20;

pub struct Exec {
    pub command: Line,
    pub refresh: Option<Line>,
    pub onlyif: Vec<Line>,
    pub unless: Vec<Line>,
    pub creates: Vec<String>,
    pub refresh_only: bool,
    pub returns: Vec<String>,
    pub logging: Logging,
    pub tries: i64,
    pub try_sleep: Duration,
    pub in_shell: bool,
    /// Any parameter is sensitive, so neither the commands nor their output may be shown.
    pub is_secret: bool,
    pub cwd: Option<String>,
    pub user: Option<String>,
    /// Items of `environment` that set nothing, such as `export A=1`.
    pub ignored_settings: Vec<String>,
    group: Option<String>,
    path: Option<String>,
    environment: Vec<(String, String)>,
    umask: Option<u32>,
    timeout: Option<Duration>,
}

pub enum Line {
    Text(String),
    /// Never empty.
    Words(Vec<String>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Logging {
    Always,
    OnFailure,
    Never,
}

impl Line {
    fn from_value(value: &Value) -> Option<Self> {
        match value {
            Value::List(words) if words.is_empty() => None,
            Value::List(words) => words.iter().map(Value::to_text).collect::<Option<_>>().map(Self::Words),
            scalar => scalar.to_text().map(Self::Text),
        }
    }

    /// The program that the line starts with.
    fn program(&self) -> &str {
        match self {
            Self::Words(words) => &words[0],
            Self::Text(text) => {
                let quoted =
                    ['"', '\''].into_iter().find_map(|quote| Some(text.strip_prefix(quote)?.split_once(quote)?.0));
                quoted.or_else(|| text.split_whitespace().next()).unwrap_or_default()
            }
        }
    }

    /// What each line of a script starts with, for automatic edges.
    pub fn programs(&self) -> Vec<&str> {
        let later = match self {
            Self::Text(text) => text
                .lines()
                .skip(1)
                .filter(|line| line.starts_with('/'))
                .filter_map(|line| line.split_whitespace().next())
                .collect(),
            Self::Words(_) => Vec::new(),
        };
        [vec![self.program()], later].concat()
    }
}

impl Display for Line {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => out.write_str(text),
            Self::Words(words) => write!(out, "{words:?}"),
        }
    }
}

fn line(params: &Params, name: &str) -> Result<Option<Line>> {
    params.get(name).map(|value| Line::from_value(value).ok_or_else(|| params.invalid(name, "a command"))).transpose()
}

/// Here a list holds several commands, each of which may be a list of words.
fn checks(params: &Params, name: &str) -> Result<Vec<Line>> {
    let values = match params.get(name) {
        Some(Value::List(values)) => values.as_slice(),
        single => single.map(std::slice::from_ref).unwrap_or_default(),
    };
    values.iter().map(Line::from_value).collect::<Option<_>>().ok_or_else(|| params.invalid(name, "commands"))
}

fn name_and_value(setting: &str) -> Option<(String, String)> {
    let (name, value) =
        setting.split_once('=').filter(|(name, _)| !name.is_empty() && !name.contains(char::is_whitespace))?;
    Some((name.to_owned(), value.to_owned()))
}

/// Puppet takes whatever has a word before an equals sign.
fn settings(params: &Params) -> Result<Vec<String>> {
    let settings = params.texts("environment")?.unwrap_or_default();
    let has_word = |setting: &str| {
        setting
            .match_indices('=')
            .any(|(at, _)| setting[..at].ends_with(|c: char| c.is_ascii_alphanumeric() || c == '_'))
    };
    let is_valid = settings.iter().all(|setting| has_word(setting) || name_and_value(setting).is_some());
    ensure!(is_valid, params.invalid("environment", "settings such as 'NAME=value'"));
    Ok(settings)
}

impl Exec {
    pub fn parse(resource: &Resource) -> Result<Self> {
        let params = &resource.params;
        let umask = params.text("umask")?.map(|text| {
            let mask = u32::from_str_radix(&text, 8).ok().filter(|mask| *mask <= 0o7777);
            mask.ok_or_else(|| params.invalid("umask", "an octal number"))
        });
        let logging = [("true", Logging::Always), ("on_failure", Logging::OnFailure), ("false", Logging::Never)];
        let settings = settings(params)?;
        let exec = Self {
            command: line(params, "command")?.unwrap_or_else(|| Line::Text(resource.name("command"))),
            refresh: line(params, "refresh")?,
            onlyif: checks(params, "onlyif")?,
            unless: checks(params, "unless")?,
            creates: params.texts("creates")?.unwrap_or_default(),
            refresh_only: params.flag("refreshonly")?.unwrap_or(false),
            returns: params.texts("returns")?.unwrap_or_else(|| vec!["0".into()]),
            logging: params.choice("logoutput", &logging)?.unwrap_or(Logging::OnFailure),
            tries: params.integer("tries")?.unwrap_or(1),
            try_sleep: Duration::from_secs_f64(params.amount("try_sleep")?.unwrap_or(0.0)),
            in_shell: params.text("provider")?.as_deref() == Some("shell"),
            is_secret: !params.sensitive_names().is_empty(),
            cwd: params.text("cwd")?,
            user: params.text("user")?,
            group: params.text("group")?,
            path: params.texts("path")?.map(|directories| directories.join(":")),
            environment: settings.iter().filter_map(|setting| name_and_value(setting)).collect(),
            ignored_settings: settings.into_iter().filter(|setting| name_and_value(setting).is_none()).collect(),
            umask: umask.transpose()?,
            timeout: match params.integer("timeout") {
                Ok(Some(..=0)) => None,
                _ => Some(Duration::from_secs_f64(params.amount("timeout")?.unwrap_or(300.0)))
                    .filter(|limit| !limit.is_zero()),
            },
        };
        ensure!(exec.tries >= 1, params.invalid("tries", "at least 1"));
        ensure!(
            exec.creates.iter().all(|path| path.starts_with('/')),
            params.invalid("creates", "a fully qualified path")
        );
        ensure!(exec.cwd.iter().all(|path| path.starts_with('/')), params.invalid("cwd", "a fully qualified path"));
        let mut lines = std::iter::once(&exec.command).chain(&exec.refresh).chain(&exec.onlyif).chain(&exec.unless);
        if let Some(line) = lines.find(|line| !exec.in_shell && exec.path.is_none() && !line.program().starts_with('/'))
        {
            bail!(
                "'{}' is not qualified and no path was specified. Please qualify the command or specify a path.",
                exec.shown(line.program())
            );
        }
        Ok(exec)
    }

    fn shown<'a>(&self, text: &'a str) -> &'a str {
        if self.is_secret { "[redacted]" } else { text }
    }

    pub fn prepare(&self, line: &Line, host: &Reader) -> Result<Command> {
        if !self.in_shell {
            self.check_program(line.program(), host)?;
        }
        let mut command = match line {
            Line::Text(text) if self.in_shell => Command::shell(text),
            Line::Text(text) => Command::line(text),
            Line::Words(words) if self.in_shell => Command::shell(&words[0]).args(&words[1..]),
            Line::Words(words) => Command::default().args(words),
        };
        let kept = LONGEST_LOGGED_OUTPUT.min(ragent_base::limits::COMMAND_OUTPUT.get());
        command = command.combined().keep_locale().sensitive(self.is_secret).output_limit(kept);
        command = self.path.iter().fold(command, |command, path| command.env("PATH", path));
        command = self.environment.iter().fold(command, |command, (name, value)| command.env(name, value));
        command = self.cwd.iter().fold(command, Command::cwd);
        command = self.umask.into_iter().fold(command, Command::umask);
        command = self.timeout.into_iter().fold(command, Command::timeout);
        self.with_identity(command, host)
    }

    /// `user alice` or `group staff`, if the host lacks one that the commands are to run as.
    pub fn missing_account(&self, host: &Reader) -> Result<Option<String>> {
        if let Some(user) = &self.user
            && host.uid(user)?.is_none()
        {
            return Ok(Some(format!("user {user}")));
        }
        let Some(group) = &self.group else { return Ok(None) };
        Ok(host.gid(group)?.is_none().then(|| format!("group {group}")))
    }

    fn with_identity(&self, command: Command, host: &Reader) -> Result<Command> {
        let gid = self
            .group
            .as_ref()
            .map(|group| host.gid(group)?.with_context(|| format!("Invalid group: {group}")))
            .transpose()?;
        let Some(name) = &self.user else { return Ok(gid.into_iter().fold(command, Command::group)) };
        let uid = host.uid(name)?.with_context(|| format!("Invalid user: {name}"))?;
        if !host.is_root() {
            ensure!(uid == Uid::effective().as_raw(), "Only root can execute commands as other users");
            return Ok(gid.into_iter().fold(command, Command::group));
        }
        let account = host.user(name)?;
        let gid =
            gid.or(account.as_ref().map(|user| user.gid.as_raw())).with_context(|| format!("Invalid user: {name}"))?;
        let groups = account.map(|user| host.groups_of(&user)).transpose()?;
        Ok(command.user(uid, groups.unwrap_or_else(|| vec![gid])).group(gid))
    }

    fn check_program(&self, program: &str, host: &Reader) -> Result<()> {
        let shown = self.shown(program);
        if program.starts_with('/') {
            match host.stat(program)?.map(|stat| stat.kind) {
                None => bail!("Could not find command '{shown}'"),
                Some(FileKind::File) => ensure!(host.is_executable(Path::new(program)), "'{shown}' is not executable"),
                Some(kind) => bail!("'{shown}' is a {}, not a file", kind.name()),
            }
            return Ok(());
        }
        let cwd = Path::new(self.cwd.as_deref().unwrap_or("."));
        let mut directories =
            self.path.iter().flat_map(|path| path.split(':')).chain(program.contains('/').then_some("."));
        ensure!(
            directories.any(|directory| host.is_executable(&cwd.join(directory).join(program))),
            "Could not find command '{shown}'"
        );
        Ok(())
    }
}
