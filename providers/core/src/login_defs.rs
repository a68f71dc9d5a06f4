//! Where system users end, by /etc/login.defs.

/// What `useradd` goes by if `UID_MIN` is missing or unreadable.
const DEFAULT_UID_MIN: u32 = 1000;

/// Shadow takes the last `UID_MIN` and Puppet the first. The highest spares every user that either would.
pub fn highest_system_uid_in(definitions: &str) -> i64 {
    let uid_min = definitions.lines().filter_map(uid_min_in).max();
    i64::from(uid_min.unwrap_or(DEFAULT_UID_MIN)) - 1
}

/// Shadow reads a leading zero as octal. Puppet reads it as decimal, which is higher.
fn uid_min_in(line: &str) -> Option<u32> {
    let setting = line.split('#').next()?.trim();
    let value = setting.strip_prefix("UID_MIN")?.strip_prefix(char::is_whitespace)?;
    let value = value.trim().trim_matches('"').to_ascii_lowercase();
    let number = match value.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16),
        None => value.parse(),
    };
    Some(number.unwrap_or(DEFAULT_UID_MIN))
}
