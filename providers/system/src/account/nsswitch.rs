//! Where accounts come from, by /etc/nsswitch.conf.

use ragent_api::{Context, Reader, Result};

use super::nss_module::{Database, NssModule};

pub const NSSWITCH_CONF: &str = "/etc/nsswitch.conf";
const NSCD_SOCKET: &str = "/var/run/nscd/socket";

pub struct Nsswitch {
    text: String,
    /// nscd answers in place of the modules, and may know accounts that they can't reach.
    asks_modules_directly: bool,
}

/// Where an account file stands among the sources of NSS.
#[derive(Clone, Copy, PartialEq)]
pub enum FilePrecedence {
    Only,
    /// An entry of the file is just what NSS would answer.
    First,
    Unknown,
}

impl Nsswitch {
    pub fn read(host: &Reader) -> Result<Self> {
        let content = host.read(NSSWITCH_CONF).context("Could not tell where accounts come from")?;
        Ok(Self {
            text: String::from_utf8_lossy(&content.unwrap_or_default()).into_owned(),
            asks_modules_directly: cfg!(target_env = "gnu") && !host.exists(NSCD_SOCKET),
        })
    }

    /// The words of a database's line. None unless there is just one such line.
    fn sources(&self, database: &str) -> Vec<&str> {
        let lines = self.text.lines().filter_map(|line| line.split('#').next()?.split_once(':'));
        let own_lines: Vec<_> = lines.filter(|(name, _)| name.trim() == database).collect();
        match own_lines[..] {
            [(_, sources)] => sources.split_whitespace().collect(),
            _ => Vec::new(),
        }
    }

    pub fn precedence(&self, database: Database) -> FilePrecedence {
        match self.sources(database.name())[..] {
            ["files"] => FilePrecedence::Only,
            ["files", next, ..] if !next.starts_with('[') => FilePrecedence::First,
            _ => FilePrecedence::Unknown,
        }
    }

    /// Whether NSS knows no memberships but those in /etc/group.
    pub fn has_only_local_memberships(&self) -> bool {
        self.precedence(Database::Group) == FilePrecedence::Only
            && matches!(self.sources("initgroups")[..], [] | ["files"])
    }

    /// Whether NSS surely answers for `name` as the file alone would.
    pub fn others_lack(&self, database: Database, name: &str) -> bool {
        self.all_other_modules(database.name(), |module| module.lacks(database, name))
    }

    pub fn others_lack_memberships(&self, user: &str) -> bool {
        self.sources("initgroups").is_empty() && self.all_other_modules("group", |it| it.lacks_memberships(user))
    }

    /// False also where an action such as `[NOTFOUND=return]` could keep NSS from the file.
    fn all_other_modules(&self, database: &str, test: impl Fn(NssModule) -> bool) -> bool {
        let mut sources = self.sources(database);
        sources.retain(|word| *word != "[SUCCESS=merge]");
        let is_plain_list = sources.contains(&"files") && !sources.iter().any(|word| word.contains('['));
        sources.retain(|word| *word != "files");
        self.asks_modules_directly && is_plain_list && sources.into_iter().filter_map(NssModule::load).all(test)
    }
}
