//! Names of types, and references such as `File[/etc/motd]`.

use ragent_api::intern;

/// `apache::vhost` becomes `Apache::Vhost`.
pub fn capitalize(name: &str) -> String {
    let mut capitalized = String::with_capacity(name.len());
    for c in name.trim_start_matches("::").chars() {
        let starts_segment = capitalized.is_empty() || capitalized.ends_with("::");
        capitalized.push(if starts_segment { c.to_ascii_uppercase() } else { c.to_ascii_lowercase() });
    }
    capitalized
}

pub fn type_name(name: &str) -> &'static str {
    intern(&capitalize(name))
}

/// The type and the title. A title may hold brackets itself.
pub fn split_reference(reference: &str) -> Option<(&str, &str)> {
    reference.strip_suffix(']')?.split_once('[')
}
