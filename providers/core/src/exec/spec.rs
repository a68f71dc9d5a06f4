//! An exec's parameters, and the process that each of its command lines stands for.

use std::path::Path;
use std::time::Duration;

use nix::unistd::Uid;
use ragent_api::{Command, Context, FileKind, Params, Reader, Resource, Result, bail, ensure};

use super::line::CommandLine;

/// The output is only logged, and goes into the report.
const LONGEST_LOGGED_OUTPUT: usize = 4 << 20;
const DEFAULT_TIMEOUT_SECONDS: f64 = 300.0;

pub struct Exec {
    pub command: CommandLine,
    pub refresh: Option<CommandLine>,
    pub onlyif: Vec<CommandLine>,
    pub unless: Vec<CommandLine>,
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

#[derive(Clone, Copy, PartialEq)]
pub enum Logging {
    Always,
    OnFailure,
    Never,
}

impl Exec {
    pub fn parse(resource: &Resource) -> Result<Self> {
        let params = &resource.params;
        let logging = [("true", Logging::Always), ("on_failure", Logging::OnFailure), ("false", Logging::Never)];
        let mut exec = Self {
            command: CommandLine::parse(params, "command")?
                .unwrap_or_else(|| CommandLine::Text(resource.name("command"))),
            refresh: CommandLine::parse(params, "refresh")?,
            onlyif: CommandLine::parse_several(params, "onlyif")?,
            unless: CommandLine::parse_several(params, "unless")?,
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
            environment: Vec::new(),
            ignored_settings: Vec::new(),
            umask: parse_umask(params)?,
            timeout: parse_timeout(params)?,
        };
        exec.parse_environment(params)?;
        exec.validate(params)?;
        Ok(exec)
    }

    fn parse_environment(&mut self, params: &Params) -> Result<()> {
        for setting in params.texts("environment")?.unwrap_or_default() {
            if let Some((name, value)) = setting.split_once('=')
                && !name.is_empty()
                && !name.contains(char::is_whitespace)
            {
                self.environment.push((name.to_owned(), value.to_owned()));
                continue;
            }
            // Puppet takes whatever has a word before an equals sign.
            let is_word_character = |c: char| c.is_ascii_alphanumeric() || c == '_';
            let has_word = setting.match_indices('=').any(|(at, _)| setting[..at].ends_with(is_word_character));
            ensure!(has_word, params.invalid("environment", "settings such as 'NAME=value'"));
            self.ignored_settings.push(setting);
        }
        Ok(())
    }

    fn validate(&self, params: &Params) -> Result<()> {
        ensure!(self.tries >= 1, params.invalid("tries", "at least 1"));
        for (name, paths) in [("creates", self.creates.as_slice()), ("cwd", self.cwd.as_slice())] {
            ensure!(paths.iter().all(|path| path.starts_with('/')), params.invalid(name, "a fully qualified path"));
        }
        if self.in_shell || self.path.is_some() {
            return Ok(());
        }
        for line in [&self.command].into_iter().chain(&self.refresh).chain(&self.onlyif).chain(&self.unless) {
            ensure!(
                line.program().starts_with('/'),
                "'{}' is not qualified and no path was specified. Please qualify the command or specify a path.",
                self.shown(line.program())
            );
        }
        Ok(())
    }

    fn shown<'a>(&self, text: &'a str) -> &'a str {
        if self.is_secret { "[redacted]" } else { text }
    }

    pub fn prepare(&self, line: &CommandLine, host: &Reader) -> Result<Command> {
        if !self.in_shell {
            self.check_program(line.program(), host)?;
        }
        let mut command = match line {
            CommandLine::Text(text) if self.in_shell => Command::shell(text),
            CommandLine::Text(text) => Command::line(text),
            CommandLine::Words(words) if self.in_shell => Command::shell(&words[0]).args(&words[1..]),
            CommandLine::Words(words) => Command::default().args(words),
        };
        let kept = LONGEST_LOGGED_OUTPUT.min(ragent_base::limits::COMMAND_OUTPUT.get());
        command = command.combined().keep_locale().sensitive(self.is_secret).output_limit(kept);
        if let Some(path) = &self.path {
            command = command.env("PATH", path);
        }
        for (name, value) in &self.environment {
            command = command.env(name, value);
        }
        if let Some(cwd) = &self.cwd {
            command = command.cwd(cwd);
        }
        if let Some(umask) = self.umask {
            command = command.umask(umask);
        }
        if let Some(timeout) = self.timeout {
            command = command.timeout(timeout);
        }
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

    fn with_identity(&self, mut command: Command, host: &Reader) -> Result<Command> {
        let mut gid = None;
        if let Some(group) = &self.group {
            let id = host.gid(group)?.with_context(|| format!("Invalid group: {group}"))?;
            command = command.group(id);
            gid = Some(id);
        }
        let Some(name) = &self.user else { return Ok(command) };
        let uid = host.uid(name)?.with_context(|| format!("Invalid user: {name}"))?;
        if !host.is_root() {
            ensure!(uid == Uid::effective().as_raw(), "Only root can execute commands as other users");
            return Ok(command);
        }
        match (host.user(name)?, gid) {
            (Some(user), _) => Ok(command.user(uid, host.groups_of(&user)?).group(gid.unwrap_or(user.gid.as_raw()))),
            // A number that no account has.
            (None, Some(gid)) => Ok(command.user(uid, vec![gid])),
            (None, None) => bail!("Invalid user: {name}"),
        }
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
        let is_in = |directory: &str| host.is_executable(&cwd.join(directory).join(program));
        let is_in_path = self.path.as_ref().is_some_and(|path| path.split(':').any(is_in));
        ensure!(is_in_path || program.contains('/') && is_in("."), "Could not find command '{shown}'");
        Ok(())
    }
}

fn parse_umask(params: &Params) -> Result<Option<u32>> {
    let Some(text) = params.text("umask")? else { return Ok(None) };
    match u32::from_str_radix(&text, 8) {
        Ok(mask @ ..=0o7777) => Ok(Some(mask)),
        _ => Err(params.invalid("umask", "an octal number")),
    }
}

/// Zero or less is no timeout.
fn parse_timeout(params: &Params) -> Result<Option<Duration>> {
    if matches!(params.integer("timeout"), Ok(Some(..=0))) {
        return Ok(None);
    }
    let timeout = Duration::from_secs_f64(params.amount("timeout")?.unwrap_or(DEFAULT_TIMEOUT_SECONDS));
    Ok((!timeout.is_zero()).then_some(timeout))
}
