//! What a package resource asks for.

use ragent_api::{Attribute, Context, Params, Reader, Resource, Result, Schema, Value, bail, ensure};

use super::front_end::FrontEnd;
use super::version::{Requirement, Scheme};
use crate::tools::{check_operand, is_debian, is_red_hat, require_tools};

const INFORMATIONAL: &str = "No effect, as in Puppet.";

pub static SCHEMA: Schema = Schema {
    kind: "Package",
    doc: "A package of the operating system.",
    providers: &["apt", "dpkg", "dnf", "yum", "rpm", "dnfmodule"],
    refreshes: true,
    attributes: &[
        Attribute::namevar("name", "With an optional architecture: `libc6:i386`, `glibc.i686`."),
        Attribute::property(
            "ensure",
            "`installed` (the default), `present`, `latest`, `absent`, `purged`, a version, or a range such as \
            `>=1.2 <2`. Of a list, any will do; the first is installed. For a dnf module: a stream, or `disabled`.",
        ),
        Attribute::property("mark", "`hold` or `none`, for apt and dpkg."),
        Attribute::property("flavor", "The profile of a dnf module."),
        Attribute::parameter("enable_only", "Enable a dnf module's stream, but install no profile."),
        Attribute::parameter("source", "A package file; dpkg and rpm need one. rpm, dnf and yum take URLs."),
        Attribute::parameter("responsefile", "debconf answers, loaded before a change."),
        Attribute::parameter("configfiles", "`keep` (the default) or `replace` edited ones, on Debian."),
        Attribute::parameter("install_options", "More arguments. A hash gives `key=value`."),
        Attribute::parameter("uninstall_options", "The same, for removing."),
        Attribute::parameter("allow_virtual", "Accept a package that provides the name. Only rpms do by default."),
        Attribute::parameter("install_only", "Allow several versions of an rpm, as of kernels."),
        Attribute::parameter("allowcdrom", "Install even if sources.list names a CD-ROM."),
        Attribute::parameter("reinstall_on_refresh", "Reinstall when notified."),
        Attribute::parameter("adminfile", "Only orders the package after that file."),
        Attribute::parameter("category", INFORMATIONAL),
        Attribute::parameter("description", INFORMATIONAL),
        Attribute::parameter("instance", INFORMATIONAL),
        Attribute::parameter("platform", INFORMATIONAL),
        Attribute::parameter("root", INFORMATIONAL),
        Attribute::parameter("status", INFORMATIONAL),
        Attribute::parameter("vendor", INFORMATIONAL),
    ],
    has_side_effects: true,
    ..Schema::DEFAULT
};

/// The `provider` parameter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Manager {
    Apt,
    Dpkg,
    Dnf,
    Yum,
    Rpm,
    DnfModule,
}

impl Manager {
    pub const NAMED: [(&str, Self); 6] = [
        ("apt", Self::Apt),
        ("dpkg", Self::Dpkg),
        ("dnf", Self::Dnf),
        ("yum", Self::Yum),
        ("rpm", Self::Rpm),
        ("dnfmodule", Self::DnfModule),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }

    pub fn scheme(self) -> Scheme {
        if matches!(self, Self::Apt | Self::Dpkg) { Scheme::Debian } else { Scheme::Rpm }
    }

    pub fn native(host: &Reader) -> Result<Self> {
        if is_debian() {
            return Ok(Self::Apt);
        }
        ensure!(is_red_hat(), "Could not find a suitable provider for package: this is no Debian or Red Hat system");
        // Where dnf is the default, yum is missing or a link to it.
        let yum = host.canonical("/usr/bin/yum")?;
        Ok(if yum.is_some_and(|path| path.ends_with("yum")) { Self::Yum } else { Self::Dnf })
    }

    pub fn check_installed(self, host: &Reader) -> Result<()> {
        let programs: &[&str] = match self {
            Self::Apt => &["apt-get"],
            Self::Dpkg | Self::Rpm => &[self.name()],
            Self::Dnf | Self::Yum | Self::DnfModule => {
                let broken = || format!("Provider {} is not functional on this host", self.name());
                FrontEnd::find(self.name(), host).with_context(broken)?;
                &["rpm"]
            }
        };
        require_tools(host, self.name(), programs)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Ensure {
    Present,
    Latest,
    Absent,
    Purged,
    Disabled,
    Version(Requirement),
}

impl Ensure {
    fn parse(text: &str) -> Result<Self> {
        let ensure = match text {
            "present" | "installed" | "true" => Self::Present,
            "latest" => Self::Latest,
            "absent" => Self::Absent,
            "purged" => Self::Purged,
            "held" => bail!("Parameter ensure cannot be 'held'; use mark => hold"),
            "disabled" => Self::Disabled,
            "false" => bail!("Parameter ensure cannot be 'false'; use absent"),
            version => Self::Version(Requirement::parse(version)?),
        };
        Ok(ensure)
    }

    pub fn text(&self) -> &str {
        match self {
            Self::Present => "present",
            Self::Latest => "latest",
            Self::Absent => "absent",
            Self::Purged => "purged",
            Self::Disabled => "disabled",
            Self::Version(requirement) => &requirement.text,
        }
    }

    /// The name of the event that brings this state about.
    pub fn event(&self) -> &'static str {
        match self {
            Self::Purged => "package_purged",
            Self::Absent => "package_removed",
            Self::Present => "package_installed",
            _ => "package_changed",
        }
    }

    pub fn removes(&self) -> bool {
        matches!(self, Self::Absent | Self::Purged)
    }
}

pub struct Spec {
    pub name: String,
    provider: Option<Manager>,
    /// Never empty.
    pub acceptable: Vec<Ensure>,
    pub hold: Option<bool>,
    pub flavor: Option<String>,
    pub enable_only: bool,
    pub source: Option<String>,
    pub responsefile: Option<String>,
    pub adminfile: Option<String>,
    pub replace_configuration: bool,
    pub install_options: Vec<String>,
    pub uninstall_options: Vec<String>,
    allow_virtual: Option<bool>,
    pub install_only: bool,
    pub allow_cdrom: bool,
    pub reinstall_on_refresh: bool,
    /// The source or the options hold a secret, such as a password in a URL.
    pub sensitive: bool,
}

impl Spec {
    pub fn parse(resource: &Resource) -> Result<Self> {
        let params = &resource.params;
        let given = params.texts("ensure")?.filter(|given| !given.is_empty()).unwrap_or(vec!["present".into()]);
        let spec = Self {
            name: params.text("name")?.unwrap_or_else(|| resource.title.clone()),
            provider: params.choice("provider", &Manager::NAMED)?,
            acceptable: given.iter().map(|text| Ensure::parse(text)).collect::<Result<_>>()?,
            hold: params.choice("mark", &[("hold", true), ("none", false)])?,
            flavor: params.text("flavor")?,
            enable_only: params.flag("enable_only")? == Some(true),
            source: params.text("source")?,
            responsefile: params.text("responsefile")?,
            adminfile: params.text("adminfile")?,
            replace_configuration: params.choice("configfiles", &[("keep", false), ("replace", true)])? == Some(true),
            install_options: options(params, "install_options")?,
            uninstall_options: options(params, "uninstall_options")?,
            allow_virtual: params.flag("allow_virtual")?,
            install_only: params.flag("install_only")? == Some(true),
            allow_cdrom: params.flag("allowcdrom")? == Some(true),
            reinstall_on_refresh: params.flag("reinstall_on_refresh")? == Some(true),
            sensitive: ["source", "install_options", "uninstall_options"].iter().any(|name| params.is_sensitive(name)),
        };
        check_operand("package name", &spec.name, "*?[@ ")?;
        if spec.source.as_ref().is_some_and(|source| source.is_empty() || source.starts_with('-')) {
            return Err(params.invalid("source", "a path or a URL"));
        }
        ensure!(
            spec.hold.is_none() || !spec.wanted().removes(),
            r#"You cannot use "mark" property while "ensure" is one of ["absent", "purged"]"#
        );
        let is_disabled = *spec.wanted() == Ensure::Disabled;
        ensure!(!(spec.enable_only && spec.flavor.is_some()), "Cannot have both `enable_only => true` and `flavor`");
        ensure!(!(is_disabled && spec.flavor.is_some()), "Cannot have both `ensure => disabled` and `flavor`");
        ensure!(!(is_disabled && spec.enable_only), "Cannot have both `ensure => disabled` and `enable_only => true`");
        Ok(spec)
    }

    /// The state to bring about when none of the acceptable ones holds.
    pub fn wanted(&self) -> &Ensure {
        &self.acceptable[0]
    }

    pub fn manager(&self, host: &Reader) -> Result<Manager> {
        self.provider.map_or_else(|| Manager::native(host), Ok)
    }

    pub fn allows_virtual(&self, manager: Manager) -> bool {
        self.allow_virtual.unwrap_or(manager.scheme() == Scheme::Rpm)
    }

    /// The checks that depend on which manager the host has.
    pub fn check_for(&self, manager: Manager) -> Result<()> {
        for ensure in &self.acceptable {
            let feature = match (manager, ensure) {
                (Manager::Dpkg, Ensure::Version(_)) => "versionable",
                (Manager::Rpm, Ensure::Purged) => "purgeable",
                (_, Ensure::Disabled) if manager != Manager::DnfModule => "disableable",
                _ => continue,
            };
            bail!("Provider {} must have features '{feature}' to set 'ensure' to '{}'", manager.name(), ensure.text());
        }
        if manager == Manager::DnfModule {
            check_operand("module name", &self.name, "/:")?;
            if let Some(flavor) = &self.flavor {
                check_operand("flavor", flavor, "*?[/: ")?;
            }
            let is_range = |ensure: &Ensure| matches!(ensure, Ensure::Version(stream) if !stream.is_exact());
            ensure!(!self.acceptable.iter().any(is_range), "Parameter ensure must name one stream of the module");
        }
        // To apt, `name-` means "remove", and other signs start a pattern, a version or a release.
        let plain = self.name.chars().all(|c| c.is_ascii_alphanumeric() || "+-.:_".contains(c));
        let plain = plain && !self.name.ends_with('-');
        ensure!(plain || manager.scheme() == Scheme::Rpm, "{} is not a Debian package name", Value::from(&self.name));
        Ok(())
    }
}

fn options(params: &Params, name: &str) -> Result<Vec<String>> {
    let invalid = || params.invalid(name, "strings and hashes of strings");
    let mut arguments = Vec::new();
    for item in params.get(name).map(Value::items).unwrap_or_default() {
        if let Value::Map(pairs) = item {
            let pairs = pairs.iter().map(|(key, value)| Some((key.to_text()?, value.to_text()?)));
            let mut pairs = pairs.collect::<Option<Vec<_>>>().ok_or_else(invalid)?;
            pairs.sort();
            arguments.extend(pairs.iter().map(|(key, value)| format!("{key}={value}")));
        } else {
            arguments.push(item.to_text().ok_or_else(invalid)?);
        }
    }
    Ok(arguments)
}
