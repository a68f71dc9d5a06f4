//! The settings that ragent honours. A row gives a setting's name, kind, default and documentation.
//!
//! A default may name other settings, and may end in the mode and owners of its file. `<layout>`, `<release>` and
//! `<fqdn>` stand for what is found on the host.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::Result;

use crate::followed::Followed;
use crate::kinds::*;

pub(crate) const FROM_LAYOUT: &str = "<layout>";
pub(crate) const FROM_RELEASE: &str = "<release>";
pub(crate) const FROM_HOST_NAME: &str = "<fqdn>";

/// Marks a setting that Puppet does not have.
const RAGENT_ONLY: bool = true;

pub struct Definition {
    pub name: &'static str,
    pub group: &'static str,
    pub kind: &'static str,
    pub default: &'static str,
    pub doc: &'static str,
    pub is_ragent_only: bool,
    /// Checks a value and gives its printed form.
    pub(crate) normalize: fn(&str) -> Result<String>,
}

impl Definition {
    /// `None` unless ragent acts on the setting. Of Puppet's others it knows only the names and the usual defaults.
    pub fn of(name: &str) -> Option<&'static Definition> {
        DEFINITIONS.iter().find(|definition| definition.name == name)
    }

    pub fn is_path(&self) -> bool {
        self.kind == PATH
    }
}

/// Gives a setting's value by its name.
pub(crate) trait Lookup {
    fn value<T: Kind>(&self, name: &str) -> Result<T>;
}

macro_rules! settings {
    ($([$group:literal] $($name:ident: $kind:ty = $default:literal, $doc:literal $(, $mark:ident)?;)*)*) => {
        /// The value of every setting that ragent honours.
        #[derive(Clone, Debug)]
        pub struct Settings {
            $($(#[doc = $doc] pub $name: $kind,)*)*
            pub followed: Followed,
        }

        impl Settings {
            pub(crate) fn read(lookup: &impl Lookup, followed: &Followed) -> Result<Self> {
                Ok(Settings { $($($name: lookup.value(stringify!($name))?,)*)* followed: followed.clone() })
            }
        }

        pub const DEFINITIONS: &[Definition] = &[$($(Definition {
            name: stringify!($name),
            group: $group,
            kind: <$kind as Kind>::NAME,
            default: $default,
            doc: $doc,
            is_ragent_only: false $(|| $mark)?,
            normalize: |text| <$kind as Kind>::parse(text).map(|value| value.show()),
        },)*)*];
    };
}

settings! {
    ["Server"]
    server: String = "puppet", "Gives catalogs and files.";
    serverport: u16 = "$masterport", "Its port.";
    masterport: u16 = "8140", "Older name of `serverport`.";
    server_list: Vec<Address> = "", "Servers as `host[:port]`, tried in order. Replaces `server`.";
    use_srv_records: bool = "false", "Try servers from DNS before these.";
    srv_domain: Option<String> = "", "Their domain, if not the host's.";
    ca_server: String = "$server", "Signs certificates. Unless set, follows `server_list`.";
    ca_port: u16 = "$serverport", "Its port.";
    report_server: String = "$server", "Takes reports. Unless set, follows `server_list`.";
    report_port: u16 = "$serverport", "Its port.";
    report_include_system_store: bool = "false", "For reports, also trust the system's authorities.";
    server_retries: u32 = "2", "Retries after a failed compile or transport error.", RAGENT_ONLY;
    server_retry_delay: Duration = "2s",
        "Longest wait before the first. Doubles each time; up to half is random.", RAGENT_ONLY;
    http_connect_timeout: Duration = "2m", "0 means no limit.";
    http_read_timeout: Duration = "10m", "Longest silence. 0 means no limit.";
    http_keepalive_timeout: Duration = "4s", "Life of an idle connection.";
    http_concurrency: u32 = "4", "Plugins or file sources fetched at once. 1 prefetches none.", RAGENT_ONLY;
    http_user_agent: Option<String> = "", "Unless set, names `puppet_version` and ragent.";
    http_extra_headers: Vec<Header> = "", "Headers as `name:value`, for Puppet servers.";
    http_proxy_host: String = "none", "Yields to the variable `http_proxy` or `HTTP_PROXY`.";
    http_proxy_port: u16 = "3128", "Its port.";
    http_proxy_user: String = "none", "Its user.";
    http_proxy_password: Secret = "none", "Its password.";
    no_proxy: String = "localhost, 127.0.0.1",
        "Hosts reached directly. Yields to the variable `no_proxy` or `NO_PROXY`.";
    sourceaddress: Option<IpAddr> = "", "Local IP address of connections.";
    puppet_version: String = "<release>", "Release to act as, such as `7.23.0` or `openvox 9.0.0`.", RAGENT_ONLY;

    ["Catalog"]
    environment: String = "production", "The server may choose another.";
    strict_environment_mode: bool = "false", "End the run if it is given another.";
    use_last_environment: bool = "true", "Start in the server's last choice.";
    node_name_value: String = "$certname", "The node to ask for.";
    node_name_fact: Option<String> = "", "A fact that replaces `node_name_value`.";
    usecacheonfailure: bool = "true", "Fall back on this environment's cached catalog.";
    cached_catalog_max_age: Limit = "unlimited", "Oldest catalog to fall back on.", RAGENT_ONLY;
    use_cached_catalog: bool = "false", "Apply the latest cached catalog without asking.";
    catalog_cache_terminus: CatalogCache = "json", "Empty also means `none`.";
    static_catalogs: bool = "true", "Ask for file metadata in catalogs.";
    rich_data: bool = "true", "Ask for types such as Binary.";
    supported_checksum_types: Vec<String> = "sha256,sha384,sha512,sha224,md5", "For static catalogs, best first.";
    digest_algorithm: Digest = "sha256", "For buckets, and files that name none.";

    ["Facts and plugins"]
    include_legacy_facts: bool = "<release>", "Also send flat facts, such as `osfamily`.";
    ruby_facts: RubyFacts = "fail",
        "If Ruby facts can't run or one hangs: ask for no catalog, or go on without them.", RAGENT_ONLY;
    ruby: String = "auto",
        "The Ruby with Puppet's library. `auto` is the installed agent's; `none` forbids Ruby.", RAGENT_ONLY;
    ruby_code_cache: bool = "true", "Keep Ruby's bytecode.", RAGENT_ONLY;
    ruby_lazy_loading: bool = "true", "Load only the parts of Puppet that plugins use.", RAGENT_ONLY;
    native_facts: bool = "true", "Use native equivalents of well-known fact files.", RAGENT_ONLY;
    fact_concurrency: u32 = "1", "Ruby fact files that may wait for commands at once.", RAGENT_ONLY;
    ruby_types: Vec<String> = "", "Built-in types to leave to Ruby.", RAGENT_ONLY;
    native_types: Vec<String> = "", "Types that stay built in, whatever their module's version.", RAGENT_ONLY;
    providerpath: String = "$confdir/providers", "Directories of outside providers, joined by colons.", RAGENT_ONLY;
    plugin_timeout: Duration = "15m",
        "For one fact, function or step in Ruby or an outside provider. 0 means no limit.", RAGENT_ONLY;
    preprocess_deferred: bool = "<release>", "Call Deferred functions before the run, not at their resource's turn.";
    factpath: String = "$vardir/lib/facter:$vardir/facts", "Directories of Ruby facts, joined by colons.";
    resubmit_facts: bool = "false", "Send fresh facts after the run.";
    pluginsource: String = "puppet:///plugins", "Source of plugins.";
    plugindest: ManagedPath = "$libdir", "Their copy. Anything else there is removed.";
    pluginfactsource: String = "puppet:///pluginfacts", "Source of external facts.";
    pluginfactdest: ManagedPath = "$vardir/facts.d", "Their copy. Anything else there is removed.";
    pluginsignore: String = ".svn CVS .git .hg", "Patterns that pluginsync neither fetches nor removes.";
    ignore_plugin_errors: bool = "false", "Go on after a failed pluginsync.";

    ["Applying"]
    noop: bool = "false", "Show changes, but make none.";
    tags: Vec<String> = "", "Apply only resources with one of these.";
    skip_tags: Vec<String> = "", "Skip resources with one of these.";
    ignoreschedules: bool = "false", "Apply resources whatever their schedule.";
    default_schedules: bool = "true", "Offer built-in schedules, such as `daily`.";
    statettl: Limit = "32d", "How long `statefile` remembers unchecked resources, or `unlimited`.";
    batch_changes: bool = "true", "Make unordered neighbouring changes, such as installs, together.", RAGENT_ONLY;
    evaltrace: bool = "false", "Log each resource with its time.";
    show_diff: bool = "false", "Log differences in changed files.";
    prerun_command: Option<String> = "", "Shell command before applying. If it fails, nothing is applied.";
    postrun_command: Option<String> = "", "Shell command after every run. If it fails, the exit code is 1.";
    path: String = "none", "The run's PATH. `/usr/sbin` and `/sbin` are always added.";
    modulepath: Option<String> = "", "Without a server: directories of modules, joined by colons.";
    environmentpath: String = "$codedir/environments", "Gives the modules, unless `modulepath` is set.";
    basemodulepath: String = "<layout>", "Searched after those.";
    vendormoduledir: String = "<layout>", "The agent's bundled modules.";
    priority: Option<Priority> = "", "Scheduling priority.";

    ["Undo and rollback"]
    undo_max_age: Duration = "7d", "How long a run can be undone. 0 records nothing.", RAGENT_ONLY;
    undo_max_size: Size = "256m", "Room for what runs have replaced or removed.", RAGENT_ONLY;
    rollback: bool = "false", "Undo a run after which the server or `health_command` fails.", RAGENT_ONLY;
    rollback_timeout: Duration = "60s", "How long these two may take to pass.", RAGENT_ONLY;
    health_command: Option<String> = "", "With `rollback`: a shell command that exits with 0 on a sound host.", RAGENT_ONLY;

    ["Daemon and locks"]
    onetime: bool = "false", "Run once and exit.";
    daemonize: bool = "true", "Go into the background.";
    runinterval: Duration = "30m", "From one run's start to the next's.";
    runtimeout: Duration = "1h", "A longer run is ended with its children, and fails. 0 means no limit.";
    splay: bool = "false", "Delay the first run, by a time that `certname` decides.";
    splaylimit: Duration = "$runinterval", "Longest such delay.";
    waitforlock: Duration = "0", "How often to retry a held lock. 0 skips the run.";
    maxwaitforlock: Limit = "1m", "For how long, or `unlimited`.";
    pidfile: ManagedPath = "$rundir/$run_mode.pid", "The daemon's process id.";
    agent_catalog_run_lockfile: ManagedPath = "$statedir/agent_catalog_run.lock", "The current run's process id.";
    agent_disabled_lockfile: ManagedPath = "$statedir/agent_disabled.lock", "Prevents runs.";

    ["Watching and deploys"]
    watch: WatchMode = "off", "What the daemon does about drift between its runs.", RAGENT_ONLY;
    deploy_stamp: Option<String> = "", "The `puppet:///` URL of a file that each deploy changes.", RAGENT_ONLY;
    catalog_reuse: Duration = "0",
        "How long a catalog serves again, while the stamp and the facts stay the same. 0 means never.", RAGENT_ONLY;
    volatile_facts: Vec<String> = "", "More facts, such as `a.b`, whose changes call for no compile.", RAGENT_ONLY;
    deploy_poll: Duration = "0", "How often the daemon asks for the stamp. 0 means never.", RAGENT_ONLY;
    deploy_splay: Duration = "1m", "Longest wait from a new stamp to the run. `certname` decides it.", RAGENT_ONLY;

    ["Logs and reports"]
    log_level: LogLevel = "notice", "Least severe level logged and reported.";
    logdest: Vec<String> = "", "`console`, `syslog`, `journald` or a file's absolute path.";
    syslogfacility: String = "daemon", "For syslog and the journal.";
    color: Color = "ansi", "Of the console.";
    report: bool = "true", "Send reports, and write `lastrunreport`.";
    exclude_unchanged_resources: bool = "<release>", "Leave resources in sync out of reports.";
    summarize: bool = "false", "Print the run's metrics and times.";
    graph: bool = "false", "Write graphs to `graphdir`.";
    graph_around: Option<String> = "", "Write graphs of this resource and its neighbours.", RAGENT_ONLY;
    graph_depth: u32 = "1", "How many relationships away those may be.", RAGENT_ONLY;
    graph_cycles: bool = "false", "Write graphs of the cycles.", RAGENT_ONLY;
    history_runs: u32 = "200", "Runs kept of each kind: noop, uneventful, repair, other. The latest always stay.", RAGENT_ONLY;
    history_size: Size = "64m", "Room for these and their catalogs.", RAGENT_ONLY;
    prometheus_file: Option<ManagedPath> = "", "Metrics, rewritten after each run.", RAGENT_ONLY;
    write_catalog_summary: bool = "true", "Write `classfile` and `resourcefile`.";
    configprint: Vec<String> = "", "Print these settings, or `all`, and exit.";

    ["Limits"]
    max_catalog_size: Size = "512m", "A larger catalog is refused.", RAGENT_ONLY;
    max_response_size: Size = "256m", "Of any other reply, unpacked. File content is exempt.", RAGENT_ONLY;
    max_containment: u32 = "1000", "Nesting of classes and defined types.", RAGENT_ONLY;
    max_nesting: u32 = "100", "Of values in catalogs and external facts; at most 120.", RAGENT_ONLY;
    max_command_output: Size = "64m", "Kept of one command.", RAGENT_ONLY;
    max_fact_output: Size = "16m", "Of one external fact.", RAGENT_ONLY;
    report_spool_size: Size = "64m", "Room for unsent reports. 0 keeps none.", RAGENT_ONLY;

    ["Certificates"]
    certname: String = "<fqdn>", "In lower case.";
    dns_alt_names: Vec<String> = "", "More names to request, with optional `DNS:` or `IP:`.";
    csr_attributes: ManagedPath = "$confdir/csr_attributes.yaml", "The request's attributes and extensions.";
    trusted_oid_mapping_file: ManagedPath = "$confdir/custom_trusted_oid_mapping.yaml", "Short names for OIDs.";
    key_type: KeyType = "rsa", "Of a new key.";
    keylength: u32 = "4096", "For RSA: 2048, 3072 or 4096.";
    named_curve: String = "prime256v1", "For EC: prime256v1, secp384r1 or secp521r1.";
    ca_fingerprint: Option<String> = "", "Required SHA-256 of a downloaded CA bundle.";
    certificate_revocation: Revocation = "chain", "Which server certificates to look up in CRLs.";
    ciphers: Option<String> = "", "TLS 1.2 suites by OpenSSL's names, joined by colons.";
    ssl_trust_store: Option<ManagedPath> = "", "More authorities for `https:` sources.";
    waitforcert: Duration = "2m", "How often to ask. One-time runs wait only if given the flag.";
    maxwaitforcert: Limit = "unlimited", "For how long.";
    ca_refresh_interval: Option<Duration> = "1d", "Between fetches of the CA bundle. Empty means never.";
    crl_refresh_interval: Option<Duration> = "<release>", "Likewise for CRLs.";
    hostcert_renewal_interval: Duration = "30d", "Renew this long before expiry. 0 means never.";

    ["Files"]
    layout: String = "auto", "`auto` or a layout's name. A flag only.", RAGENT_ONLY;
    confdir: ManagedPath = "<layout>", "Configuration.";
    config_file_name: String = "puppet.conf", "Name of the settings file.";
    config: ManagedPath = "$confdir/$config_file_name", "Its path.";
    codedir: ManagedPath = "<layout>", "Local modules.";
    vardir: ManagedPath = "<layout> {owner = service, group = service}", "Caches and state.";
    publicdir: ManagedPath = "<layout> {mode = 755}", "Readable by other users.";
    rundir: ManagedPath = "<layout> {mode = 755, owner = service, group = service}", "Holds `pidfile`.";
    libdir: ManagedPath = "$vardir/lib", "Plugins.";
    statedir: ManagedPath = "$vardir/state {mode = 1755}", "State.";
    statefile: ManagedPath = "$statedir/state.yaml {mode = 660}", "When resources were last checked.";
    transactionstorefile: ManagedPath = "$statedir/transactionstore.yaml {mode = 660}",
        "Last values, which reveal corrective changes.";
    lastrunfile: ManagedPath = "$publicdir/last_run_summary.yaml {mode = 640}", "Last run's metrics.";
    lastrunreport: ManagedPath = "$statedir/last_run_report.yaml {mode = 640}", "Last run's report.";
    classfile: ManagedPath = "$statedir/classes.txt {mode = 640}", "The catalog's classes.";
    resourcefile: ManagedPath = "$statedir/resources.txt {mode = 640}", "The catalog's resources.";
    graphdir: ManagedPath = "$statedir/graphs", "Graphs.";
    client_datadir: ManagedPath = "$vardir/client_data {mode = 750}", "Cached catalogs.";
    clientbucketdir: ManagedPath = "$vardir/clientbucket {mode = 750}", "Backups of files.";
    ssldir: ManagedPath = "<layout> {mode = 771, owner = service, group = service}", "Keys and certificates.";
    ssl_lockfile: ManagedPath = "$ssldir/ssl.lock", "Guards `ssldir`.";
    certdir: ManagedPath = "$ssldir/certs {mode = 755, owner = service, group = service}", "Certificates.";
    publickeydir: ManagedPath = "$ssldir/public_keys {mode = 755, owner = service, group = service}", "Public keys.";
    requestdir: ManagedPath = "$ssldir/certificate_requests {mode = 755, owner = service, group = service}",
        "Requests.";
    privatekeydir: ManagedPath = "$ssldir/private_keys {mode = 750, owner = service, group = service}", "Private keys.";
    privatedir: ManagedPath = "$ssldir/private {mode = 750, owner = service, group = service}", "Holds `passfile`.";
    passfile: ManagedPath = "$privatedir/password", "Password of an encrypted key.";
    hostprivkey: ManagedPath = "$privatekeydir/$certname.pem {mode = 640, owner = service, group = service}",
        "This host's key.";
    hostpubkey: ManagedPath = "$publickeydir/$certname.pem", "Its public half, from older agents.";
    hostcsr: ManagedPath = "$requestdir/$certname.pem {mode = 644, owner = service, group = service}",
        "Its request, until signed.";
    hostcert: ManagedPath = "$certdir/$certname.pem {mode = 644, owner = service, group = service}", "Its certificate.";
    localcacert: ManagedPath = "$certdir/ca.pem {mode = 644, owner = service, group = service}", "The CA bundle.";
    hostcrl: ManagedPath = "$ssldir/crl.pem {mode = 644, owner = service, group = service}", "The CRLs.";
    user: String = "puppet", "The owner `service`, if it exists and ragent is root.";
    group: String = "puppet", "The group `service`, likewise.";
    manage_internal_file_permissions: bool = "true", "Correct these modes and owners.";
}
