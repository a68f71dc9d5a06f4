//! Checks that a built-in type really does what the host's own plugins would.

use std::path::{Path, PathBuf};

use ragent_base::checksum::Algorithm;
use ragent_base::text;

use crate::paths_in;

/// A module's files under `lib/puppet`, in versions against which the built-in types have been compared.
struct KnownModule {
    types: &'static [&'static str],
    version: &'static str,
    /// Each with the SHA-256 of its known versions.
    files: &'static [(&'static str, &'static [&'static str])],
}

const KNOWN_MODULES: [KnownModule; 4] = [
    KnownModule {
        types: &["concat_file", "concat_fragment"],
        version: "concat 7.3.1",
        files: &[
            ("type/concat_file.rb", &["e0cb457107c765bd95cb375f424d9a2ec2fac81fd4b8872395a252b2a0e0d2b7"]),
            ("type/concat_fragment.rb", &["e60d9aa5e4414c6da4cc5418d65f902facb9bb016e7c1d872427f2e81996541a"]),
        ],
    },
    KnownModule {
        types: &["anchor"],
        version: "stdlib 7.1 to 9.7",
        files: &[("type/anchor.rb", &["27342765acf238ef299421b2a660a36ff9bced65f98c1f8aca79019e3c2e56d7"])],
    },
    KnownModule {
        types: &["file_line"],
        version: "stdlib 8.3 to 9.7",
        files: &[
            (
                "type/file_line.rb",
                &[
                    "58774a8dc405b09568f293994354da042e014f8db1b0da5406c4133d1bdae147",
                    "dfb1994b5990629dc686599b8f98b9b13adbbc3f6716fd591a136004e34ecdb7",
                ],
            ),
            (
                "provider/file_line/ruby.rb",
                &[
                    "8de82de33397f2604d5540bd2764b57fbefa32176d71e8f1bef8ed512bcd543e",
                    "fc3b7ec393c50f9820af8c4b7159b7da5a6154aa17a80060b51182fe41a0e994",
                ],
            ),
        ],
    },
    KnownModule {
        types: &["ini_setting", "ini_subsetting"],
        version: "inifile 5.4.0",
        files: &[
            ("type/ini_setting.rb", &["2cf29f5bdd90d7ceab2c8504dc1f1b1abda3c95ebc706782ad41f83083a15b70"]),
            ("type/ini_subsetting.rb", &["edc0614c73186bd5ba133814d2e617533908cd26d1457fa16cffedc0022a8fff"]),
            ("provider/ini_setting/ruby.rb", &["202d07faf52680116e658ea64d77bc0fd6fd8486eaaf0780fe836e296a7e9824"]),
            ("provider/ini_subsetting/ruby.rb", &["5eec654c6419b47facc0188897d9304b44fbbd496dde158af33b062e6663005d"]),
            ("util/ini_file.rb", &["d482822e779116042ad2182a4ceb0104c64f5adc20085eec9b5e9403e31b0a62"]),
            ("util/ini_file/section.rb", &["2b16760f889c4f4cd35530daed3986d9da9ac5eac2f04767df7ad3061dadbdeb"]),
            ("util/external_iterator.rb", &["35655f569fc68b825dde7b33d68ff35c131d8d6563c9244bf875f8a1a46c7b72"]),
            ("util/setting_value.rb", &["d888c19f70cc3029caa9467f7f89b9a551d522000f9241d66e636012338d432a"]),
        ],
    },
];

/// Why the type's module, if the host has it, is not one that the built-in type is known to match.
pub fn unknown_version(kind: &str, directories: &[PathBuf]) -> Option<String> {
    let module = KNOWN_MODULES.iter().find(|module| module.types.contains(&kind))?;
    for (file, known_digests) in module.files {
        let Some((path, content)) = read_first(file, directories) else { continue };
        if !known_digests.contains(&Algorithm::Sha256.of(&content).value.as_str()) {
            let path = path.display();
            let version = module.version;
            return Some(format!(
                "{path} is not that of {version}, which the built-in {kind} matches (see native_types)"
            ));
        }
    }
    None
}

fn read_first(file: &str, directories: &[PathBuf]) -> Option<(PathBuf, Vec<u8>)> {
    directories.iter().find_map(|directory| {
        let path = directory.join("puppet").join(file);
        std::fs::read(&path).ok().map(|content| (path, content))
    })
}

/// A module's provider may claim to be the default, and only Ruby can tell whether it is.
pub fn rival_default(kind: &str, built_in: &[&str], directories: &[PathBuf]) -> Option<String> {
    for directory in directories {
        for path in paths_in(&directory.join("puppet/provider").join(kind)) {
            let is_built_in = path.file_stem().is_some_and(|stem| built_in.iter().any(|name| stem == *name));
            if !is_built_in && claims_default(&path) {
                return Some(format!("{} may be the default provider of {kind} (see native_types)", path.display()));
            }
        }
    }
    None
}

fn claims_default(provider: &Path) -> bool {
    let source = text::decode(&std::fs::read(provider).unwrap_or_default());
    source.lines().any(|line| line.trim_start().starts_with("defaultfor"))
}
