//! The settings that ragent honours. A row gives a setting's name, kind, default and documentation.
//!
//! A default may name other settings, and may end in the mode and owners of its file. `<layout>`, `<release>` and
//! `<fqdn>` stand for what is found on the host.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::Result;

use crate::Followed;
use crate::kinds::*;
use crate::resolve::Sources;

pub(crate) const FROM_LAYOUT: &str = "<layout>";
pub(crate) const FROM_RELEASE: &str = "<release>";
pub(crate) const FROM_HOST_NAME: &str = "<fqdn>";

pub(crate) struct Row {
    pub name: &'static str,
    pub group: &'static str,
    pub kind: &'static str,
    pub default: &'static str,
    pub doc: &'static str,
    /// Checks a value and gives its printed form.
    pub normalize: fn(&str) -> Result<String>,
}

macro_rules! settings {
    ($([$group:literal] $($name:ident: $kind:ty = $default:literal, $doc:literal;)*)*) => {
        /// The value of every setting that ragent honours.
        #[derive(Clone, Debug)]
        pub struct Settings {
            $($(#[doc = $doc] pub $name: $kind,)*)*
            pub followed: Followed,
        }

        impl Settings {
            pub(crate) fn read(sources: &Sources) -> Result<Self> {
                Ok(Settings { $($($name: sources.typed(stringify!($name))?,)*)* followed: sources.followed.clone() })
            }
        }

        pub(crate) const TABLE: &[Row] = &[$($(Row {
            name: stringify!($name),
            group: $group,
            kind: <$kind as Kind>::NAME,
            default: $default,
            doc: $doc,
            normalize: |text| <$kind as Kind>::parse(text).map(|value| value.show()),
        },)*)*];
    };
}

settings! {
    ["Server"]
    server: String = "puppet", "The server that gives catalogs and files.";
    serverport: u16 = "$masterport", "Its port.";
    masterport: u16 = "8140", "The older name of `serverport`.";
    server_list: Vec<Address> = "", "Servers as `host[:port]`, tried in order. It takes the place of `server`.";
    use_srv_records: bool = "false", "Look for servers in DNS first, and use the settings here if none answers.";
    srv_domain: Option<String> = "", "The domain of the SRV records. Unless set, it is the host's own.";
    ca_server: String = "$server", "The server that signs certificates. Unless set, it follows `server_list`.";
    ca_port: u16 = "$serverport", "Its port.";
    report_server: String = "$server", "The server that takes reports. Unless set, it follows `server_list`.";
    report_port: u16 = "$serverport", "Its port.";
    report_include_system_store: bool = "false", "Also trust the system's authorities when sending a report.";
    server_retries: u32 = "2", "How often a failed compile or a transport error is tried again. ragent only.";
    server_retry_delay: Duration = "2s",
        "The longest wait before the first retry. It doubles each time, and up to half is left to chance. ragent only.";
    http_connect_timeout: Duration = "2m", "The time allowed for making a connection. 0 means no limit.";
    http_read_timeout: Duration = "10m", "How long a server may stay silent. 0 means no limit.";
    http_keepalive_timeout: Duration = "4s", "How long an idle connection is kept for the next request.";
    http_concurrency: u32 = "4", "How many plugins or file sources are asked for at once. With 1, none is fetched ahead. ragent only.";
    http_user_agent: Option<String> = "", "The User-Agent header. Unless set, it names `puppet_version` and ragent.";
    http_extra_headers: Vec<Header> = "", "Headers as `name:value`, sent to Puppet servers.";
    http_proxy_host: String = "none", "A proxy. `http_proxy` or `HTTP_PROXY` in the environment takes its place.";
    http_proxy_port: u16 = "3128", "The proxy's port.";
    http_proxy_user: String = "none", "The user name for the proxy.";
    http_proxy_password: Secret = "none", "The password for the proxy.";
    no_proxy: String = "localhost, 127.0.0.1",
        "Hosts reached without the proxy. `no_proxy` or `NO_PROXY` in the environment takes its place.";
    sourceaddress: Option<IpAddr> = "", "The local address that connections come from.";
    puppet_version: String = "<release>",
        "The release to act as in place of the installed one, such as `7.23.0` or `openvox 9.0.0`. ragent only.";

    ["Catalog"]
    environment: String = "production", "The environment to ask for. The server may choose another.";
    strict_environment_mode: bool = "false", "End the run if the server chooses another environment.";
    use_last_environment: bool = "true", "Start in the environment that the server chose last time.";
    node_name_value: String = "$certname", "The node whose catalog is asked for.";
    node_name_fact: Option<String> = "", "A fact whose value takes the place of `node_name_value`.";
    usecacheonfailure: bool = "true", "Apply this environment's cached catalog when the server gives none.";
    cached_catalog_max_age: Limit = "unlimited", "An older catalog is not fallen back on. ragent only.";
    use_cached_catalog: bool = "false", "Apply the latest cached catalog without asking for a new one.";
    catalog_cache_terminus: CatalogCache = "json", "Empty or `none` turns the cache off.";
    static_catalogs: bool = "true", "Ask for catalogs that carry their files' metadata.";
    rich_data: bool = "true", "Ask for catalogs that keep types such as Binary.";
    supported_checksum_types: Vec<String> = "sha256,sha384,sha512,sha224,md5",
        "The checksums that a static catalog may use, best first.";
    digest_algorithm: Digest = "sha256", "The checksum of files that name none, and of buckets.";

    ["Facts and plugins"]
    include_legacy_facts: bool = "<release>", "Send the flat facts, such as `osfamily`, too.";
    ruby_facts: RubyFacts = "fail",
        "If facts written in Ruby can't be run, or one hangs: ask for no catalog, or warn and go on without them. ragent only.";
    ruby: String = "auto",
        "The Ruby that has Puppet's library. `auto` is the installed agent's; `none` forbids Ruby. ragent only.";
    ruby_code_cache: bool = "true", "Keep the bytecode of the files that Ruby loads. ragent only.";
    native_facts: bool = "true", "Use built-in equivalents of well-known fact files. ragent only.";
    fact_concurrency: u32 = "1", "How many fact files in Ruby may wait for their commands at once. ragent only.";
    ruby_types: Vec<String> = "", "Types that Ruby manages although they are built in. ragent only.";
    native_types: Vec<String> = "", "Types that stay built in whatever version of their module the host has. ragent only.";
    providerpath: String = "$confdir/providers", "Directories of outside providers, joined by colons. ragent only.";
    plugin_timeout: Duration = "15m",
        "How long Ruby or an outside provider may take over one fact, function or step; 0 for ever. ragent only.";
    preprocess_deferred: bool = "<release>", "Call Deferred functions before the run, rather than at their resource's turn.";
    factpath: String = "$vardir/lib/facter:$vardir/facts", "Directories of facts written in Ruby, joined by colons.";
    resubmit_facts: bool = "false", "Send fresh facts again after the run.";
    pluginsource: String = "puppet:///plugins", "Where plugins come from.";
    plugindest: Place = "$libdir", "Where they go. Anything else there is removed.";
    pluginfactsource: String = "puppet:///pluginfacts", "Where the modules' external facts come from.";
    pluginfactdest: Place = "$vardir/facts.d", "Where they go. Anything else there is removed.";
    pluginsignore: String = ".svn CVS .git .hg", "Name patterns that pluginsync neither fetches nor removes.";
    ignore_plugin_errors: bool = "false", "Ask for a catalog even if pluginsync failed.";

    ["Applying"]
    noop: bool = "false", "Show what would change, and change nothing.";
    tags: Vec<String> = "", "Apply only resources with one of these tags.";
    skip_tags: Vec<String> = "", "Skip resources with one of these tags.";
    ignoreschedules: bool = "false", "Apply resources whatever their schedule.";
    default_schedules: bool = "true", "Offer the built-in schedules, such as `daily`.";
    statettl: Limit = "32d", "How long `statefile` remembers a resource that is no longer checked.";
    batch_changes: bool = "true",
        "Make neighbouring changes with no order between them, such as package installs, together. ragent only.";
    evaltrace: bool = "false", "Log each resource as it is evaluated, with the time taken.";
    show_diff: bool = "false", "Log the differences in files that change.";
    prerun_command: Option<String> = "", "A shell command run before applying. If it fails, nothing is applied.";
    postrun_command: Option<String> = "", "A shell command run after every run. If it fails, the exit code is 1.";
    path: String = "none", "The PATH of the run. `/usr/sbin` and `/sbin` are always added.";
    modulepath: Option<String> = "",
        "For commands without a server: directories of modules, joined by colons.";
    environmentpath: String = "$codedir/environments", "Unless `modulepath` is set, the environment's modules do.";
    basemodulepath: String = "<layout>", "After them, these.";
    vendormoduledir: String = "<layout>", "The modules that come with the agent.";
    priority: Option<Priority> = "", "The run's scheduling priority.";

    ["Daemon and locks"]
    onetime: bool = "false", "Run once and exit.";
    daemonize: bool = "true", "Go into the background.";
    runinterval: Duration = "30m", "The time from the start of one run to the start of the next.";
    runtimeout: Duration = "1h", "A longer run is ended with its children and fails. 0 means no limit.";
    splay: bool = "false", "Wait before the first run, for a time that `certname` decides.";
    splaylimit: Duration = "$runinterval", "The longest such wait.";
    waitforlock: Duration = "0", "How often to try again while another run holds the lock. 0 skips the run.";
    maxwaitforlock: Limit = "1m", "How long to keep trying.";
    pidfile: Place = "$rundir/$run_mode.pid", "The daemon's process id.";
    agent_catalog_run_lockfile: Place = "$statedir/agent_catalog_run.lock", "The process id of the current run.";
    agent_disabled_lockfile: Place = "$statedir/agent_disabled.lock", "While it exists, there are no runs.";

    ["Logs and reports"]
    log_level: LogLevel = "notice", "The least severe level that is logged and reported.";
    logdest: Vec<String> = "", "Where logs go: `console`, `syslog`, `journald` or a file's absolute path.";
    syslogfacility: String = "daemon", "The facility in syslog and the journal.";
    color: Color = "ansi", "How the console is coloured.";
    report: bool = "true", "Send a report after each run, and write `lastrunreport`.";
    exclude_unchanged_resources: bool = "<release>", "Leave resources that were in sync out of reports.";
    summarize: bool = "false", "Print the run's metrics, and where its time went.";
    graph: bool = "false", "Write the catalog's graphs to `graphdir`.";
    graph_around: Option<String> = "", "Write the graphs, cut down to this resource and its neighbours. ragent only.";
    graph_depth: u32 = "1", "How many relationships away a neighbour may be. ragent only.";
    graph_cycles: bool = "false", "Write the graphs, cut down to their cycles. ragent only.";
    history_runs: u32 = "200",
        "How many runs `history` keeps of each kind: noop, uneventful and the rest. 0 keeps no record. ragent only.";
    history_size: Size = "64m", "The room for these and their catalogs. The latest are kept regardless. ragent only.";
    prometheus_file: Option<Place> = "", "A file of metrics for Prometheus, rewritten after each run. ragent only.";
    write_catalog_summary: bool = "true", "Write `classfile` and `resourcefile`.";
    configprint: Vec<String> = "", "Print these settings, or `all`, and exit.";

    ["Limits"]
    max_catalog_size: Size = "512m", "A larger catalog is refused. ragent only.";
    max_response_size: Size = "256m",
        "The most that any other reply may hold once unpacked. The content of files is exempt. ragent only.";
    max_containment: u32 = "1000", "How deeply the classes and defined types of a catalog may nest. ragent only.";
    max_nesting: u32 = "100", "How deeply the values in a catalog or an external fact may nest, up to 120. ragent only.";
    max_command_output: Size = "64m", "The most output that is kept of one command. ragent only.";
    max_fact_output: Size = "16m", "The most that one external fact may hold or print. ragent only.";
    report_spool_size: Size = "64m", "Room for reports that could not be sent yet. 0 keeps none. ragent only.";

    ["Certificates"]
    certname: String = "<fqdn>", "This host's name in its certificate, in lower case.";
    dns_alt_names: Vec<String> = "", "More names to ask for, each with an optional `DNS:` or `IP:` prefix.";
    csr_attributes: Place = "$confdir/csr_attributes.yaml", "Attributes and extensions for the request.";
    trusted_oid_mapping_file: Place = "$confdir/custom_trusted_oid_mapping.yaml", "A site's short names for OIDs.";
    key_type: KeyType = "rsa", "The kind of a new key.";
    keylength: u32 = "4096", "The bits of a new RSA key: 2048, 3072 or 4096.";
    named_curve: String = "prime256v1", "The curve of a new EC key: prime256v1, secp384r1 or secp521r1.";
    ca_fingerprint: Option<String> = "", "The SHA-256 that a downloaded CA bundle must have.";
    certificate_revocation: Revocation = "chain", "Which of a server's certificates are looked up in the CRLs.";
    ciphers: Option<String> = "", "The TLS 1.2 suites to offer, by their OpenSSL names, joined by colons.";
    ssl_trust_store: Option<Place> = "", "More authorities to trust for `https:` sources.";
    waitforcert: Duration = "2m", "How often to ask for a certificate. One-time runs wait only if given the flag.";
    maxwaitforcert: Limit = "unlimited", "How long to keep asking.";
    ca_refresh_interval: Option<Duration> = "1d", "How often the CA bundle is fetched again. Empty means never.";
    crl_refresh_interval: Option<Duration> = "<release>", "How often the CRLs are fetched again. Empty means never.";
    hostcert_renewal_interval: Duration = "30d", "Ask for renewal this long before expiry. 0 means never.";

    ["Files"]
    layout: String = "auto", "Whose default directories apply: `aio`, `debian`, `fedora` or `auto`. A flag only. ragent only.";
    confdir: Place = "<layout>", "Configuration.";
    config_file_name: String = "puppet.conf", "The name of the settings file.";
    config: Place = "$confdir/$config_file_name", "The settings file.";
    codedir: Place = "<layout>", "Local modules.";
    vardir: Place = "<layout> {owner = service, group = service}", "Caches and state.";
    publicdir: Place = "<layout> {mode = 755}", "What other users may read.";
    rundir: Place = "<layout> {mode = 755, owner = service, group = service}", "The pid file's directory.";
    libdir: Place = "$vardir/lib", "Plugins.";
    statedir: Place = "$vardir/state {mode = 1755}", "State.";
    statefile: Place = "$statedir/state.yaml {mode = 660}", "When each resource was last checked.";
    transactionstorefile: Place = "$statedir/transactionstore.yaml {mode = 660}",
        "Last values, which tell corrective changes from intended ones.";
    lastrunfile: Place = "$publicdir/last_run_summary.yaml {mode = 640}", "The last run's metrics.";
    lastrunreport: Place = "$statedir/last_run_report.yaml {mode = 640}", "The last run's report.";
    classfile: Place = "$statedir/classes.txt {mode = 640}", "The catalog's classes.";
    resourcefile: Place = "$statedir/resources.txt {mode = 640}", "The catalog's resources.";
    graphdir: Place = "$statedir/graphs", "Graphs.";
    client_datadir: Place = "$vardir/client_data {mode = 750}", "Cached catalogs.";
    clientbucketdir: Place = "$vardir/clientbucket {mode = 750}", "Backups of replaced files.";
    ssldir: Place = "<layout> {mode = 771, owner = service, group = service}", "Keys and certificates.";
    ssl_lockfile: Place = "$ssldir/ssl.lock", "Held while `ssldir` is checked or changed.";
    certdir: Place = "$ssldir/certs {mode = 755, owner = service, group = service}", "Certificates.";
    publickeydir: Place = "$ssldir/public_keys {mode = 755, owner = service, group = service}", "Public keys.";
    requestdir: Place = "$ssldir/certificate_requests {mode = 755, owner = service, group = service}", "Requests.";
    privatekeydir: Place = "$ssldir/private_keys {mode = 750, owner = service, group = service}", "Private keys.";
    privatedir: Place = "$ssldir/private {mode = 750, owner = service, group = service}", "The directory of `passfile`.";
    passfile: Place = "$privatedir/password", "The password of an encrypted key.";
    hostprivkey: Place = "$privatekeydir/$certname.pem {mode = 640, owner = service, group = service}",
        "This host's key.";
    hostpubkey: Place = "$publickeydir/$certname.pem", "Its public half, which older agents wrote.";
    hostcsr: Place = "$requestdir/$certname.pem {mode = 644, owner = service, group = service}",
        "This host's request, until it is signed.";
    hostcert: Place = "$certdir/$certname.pem {mode = 644, owner = service, group = service}",
        "This host's certificate.";
    localcacert: Place = "$certdir/ca.pem {mode = 644, owner = service, group = service}", "The CA bundle.";
    hostcrl: Place = "$ssldir/crl.pem {mode = 644, owner = service, group = service}", "The CRLs.";
    user: String = "puppet", "The owner `service`, if the user exists and ragent runs as root.";
    group: String = "puppet", "The group `service`, likewise.";
    manage_internal_file_permissions: bool = "true", "Correct the modes and owners of the directories above.";
}
