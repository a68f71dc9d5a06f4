//! The names of all settings: those that ragent honours, those of Puppet's that it does not use, and those it refuses.

use anyhow::{Context, Result};
use ragent_release::DEFAULTS;

use crate::kinds::BOOLEAN;
use crate::suggest::suggestion;
use crate::table::DEFINITIONS;

/// Accepted and unused. They steer a server, another command, or the detail of Puppet's own logs.
pub(crate) const UNUSED: &[(&str, &str)] = &[
    ("allow_duplicate_certs", "false"),
    ("allow_pson_serialization", "<release>"),
    ("always_retry_plugins", "true"),
    ("autoflush", "true"),
    ("autosign", "$confdir/autosign.conf"),
    ("binder_config", ""),
    ("bucketdir", "$vardir/bucket"),
    ("ca_name", "Puppet CA: $certname"),
    ("ca_ttl", "157680000"),
    ("cacert", "$cadir/ca_crt.pem"),
    ("cacrl", "$cadir/ca_crl.pem"),
    ("cadir", "$ssldir/ca"),
    ("cakey", "$cadir/ca_key.pem"),
    ("capub", "$cadir/ca_pub.pem"),
    ("cert_inventory", "$cadir/inventory.txt"),
    ("clientyamldir", "$vardir/client_yaml"),
    ("code", ""),
    ("config_version", ""),
    ("csrdir", "$cadir/requests"),
    ("data_binding_terminus", "hiera"),
    ("default_manifest", "./manifests"),
    ("deviceconfdir", "$confdir/devices"),
    ("deviceconfig", "$confdir/device.conf"),
    ("devicedir", "$vardir/devices"),
    ("diff", "diff"),
    ("diff_args", "-u"),
    ("disable_i18n", "true"),
    ("disable_per_environment_manifest", "false"),
    ("disable_warnings", ""),
    ("document_all", "false"),
    ("environment_data_provider", ""),
    ("environment_timeout", "0"),
    ("external_nodes", "none"),
    ("fact_name_length_soft_limit", "2560"),
    ("fact_value_length_soft_limit", "4096"),
    ("fileserverconfig", "$confdir/fileserver.conf"),
    ("filetimeout", "15"),
    ("forge_authorization", ""),
    ("freeze_main", "false"),
    ("hiera_config", "$confdir/hiera.yaml"),
    ("http_debug", "false"),
    ("ignoremissingtypes", "false"),
    ("ldapattrs", "all"),
    ("ldapbase", ""),
    ("ldapclassattrs", "puppetclass"),
    ("ldapparentattr", "parentnode"),
    ("ldappassword", ""),
    ("ldapport", "389"),
    ("ldapserver", "ldap"),
    ("ldapssl", "false"),
    ("ldapstackedattrs", "puppetvar"),
    ("ldapstring", "(&(objectclass=puppetClient)(cn=%s))"),
    ("ldaptls", "false"),
    ("ldapuser", ""),
    ("localedest", "$vardir/locales"),
    ("localesource", "puppet:///locales"),
    ("logdir", "<layout>"),
    ("manifest", ""),
    ("max_deprecations", "10"),
    ("max_errors", "10"),
    ("max_warnings", "10"),
    ("maximum_uid", "4294967290"),
    ("merge_dependency_warnings", "false"),
    ("module_groups", ""),
    ("module_repository", "https://forgeapi.puppet.com"),
    ("module_working_dir", "$vardir/puppet-module"),
    ("name", "agent"),
    ("node_cache_terminus", ""),
    ("node_terminus", "plain"),
    ("number_of_facts_soft_limit", "<release>"),
    ("payload_soft_limit", "16777216"),
    ("pluginsync", "true"),
    ("preferred_serialization_format", "json"),
    ("preview_outputdir", "$vardir/preview"),
    ("profile", "false"),
    ("puppet_trace", "false"),
    ("puppetdlog", "$logdir/puppetd.log"),
    ("report_configured_environmentpath", "true"),
    ("reportdir", "$vardir/reports"),
    ("reports", "<release>"),
    ("reporturl", "http://localhost:3000/reports/upload"),
    ("route_file", "$confdir/routes.yaml"),
    ("serial", "$cadir/serial"),
    ("server_datadir", "$vardir/server_data"),
    ("settings_catalog", "true"),
    ("signeddir", "$cadir/signed"),
    ("skip_logging_catalog_request_destination", "false"),
    ("ssl_client_header", "HTTP_X_CLIENT_DN"),
    ("ssl_client_verify_header", "HTTP_X_CLIENT_VERIFY"),
    ("storeconfigs", "false"),
    ("storeconfigs_backend", "puppetdb"),
    ("strict", "<release>"),
    ("strict_variables", "<release>"),
    ("tasks", "false"),
    ("top_level_facts_soft_limit", "512"),
    ("trace", "false"),
    ("trusted_external_command", ""),
    ("versioned_environment_dirs", "false"),
    ("yamldir", "$vardir/yaml"),
];

/// Refused unless they have this value, because ragent would otherwise do something other than what they ask for.
pub(crate) const REFUSED: &[(&str, &str, &str)] = &[
    ("catalog_terminus", "rest", "catalogs come only from a server"),
    ("default_file_terminus", "rest", "`puppet:` sources come only from a server"),
    ("facts_terminus", "facter", "facts come only from the host"),
    ("genconfig", "false", "use `ragent config print`"),
    ("genmanifest", "false", "ragent writes no manifests"),
    ("location_trusted", "false", "credentials never follow a redirect to another host"),
    ("mkusers", "false", "ragent makes no account for itself"),
];

#[derive(Clone, Copy)]
pub struct KnownSetting {
    pub name: &'static str,
    pub(crate) default: &'static str,
    pub is_boolean: bool,
}

impl KnownSetting {
    fn not_honoured(name: &'static str, default: &'static str) -> Self {
        let by_release = DEFAULTS.iter().find(|(setting, ..)| *setting == name);
        let sample = by_release.map_or(default, |(_, first, _)| first);
        KnownSetting { name, default, is_boolean: matches!(sample, "true" | "false") }
    }
}

pub fn all() -> impl Iterator<Item = KnownSetting> {
    let honoured = DEFINITIONS.iter().map(|row| KnownSetting {
        name: row.name,
        default: row.default,
        is_boolean: row.kind == BOOLEAN,
    });
    let unused = UNUSED.iter().map(|(name, default)| KnownSetting::not_honoured(name, default));
    let refused = REFUSED.iter().map(|(name, default, _)| KnownSetting::not_honoured(name, default));
    honoured.chain(unused).chain(refused)
}

pub fn find(name: &str) -> Option<KnownSetting> {
    all().find(|known| known.name == name)
}

pub(crate) fn require(name: &str) -> Result<KnownSetting> {
    find(name).with_context(|| format!("there is no setting named {name}{}", suggestion(name, "", names(), "")))
}

/// Sorted.
pub fn names() -> Vec<&'static str> {
    let mut names: Vec<_> = all().map(|known| known.name).collect();
    names.sort_unstable();
    names
}
