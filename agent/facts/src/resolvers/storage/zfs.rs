//! The on-disk versions that the ZFS tools support, which only they can tell.

use anyhow::Result;
use ragent_release::FactChange;

use crate::host::Host;
use crate::resolver::Output;

pub(super) fn zfs(host: &Host, out: &mut Output) -> Result<()> {
    let table = upgrade_table(host, "zfs")?;
    let numbers = version_numbers(&table);
    if let Some(latest) = numbers.last() {
        out.set("zfs_version", *latest);
        out.set("zfs_featurenumbers", numbers.join(","));
    }
    Ok(())
}

pub(super) fn zpool(host: &Host, out: &mut Output) -> Result<()> {
    let table = upgrade_table(host, "zpool")?;
    let numbers = version_numbers(&table);
    let is_flag = |name: &&str| !name.is_empty() && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'));
    let names = table.lines().map(|line| line.trim_end_matches("(read-only compatible)").trim_end());
    let flags: Vec<_> = names.filter(is_flag).collect();
    if let Some(latest) = numbers.last() {
        out.set("zpool_version", if flags.is_empty() { latest } else { "5000" });
        out.set("zpool_featureflags", flags.join(","));
        out.set("zpool_featurenumbers", numbers.join(","));
    }
    Ok(())
}

fn upgrade_table(host: &Host, tool: &str) -> Result<String> {
    match host.which(tool) {
        Some(program) if host.has(FactChange::Zfs) => host.run(&program, &["upgrade", "-v"]),
        _ => Ok(String::new()),
    }
}

fn version_numbers(table: &str) -> Vec<&str> {
    let first_words =
        table.lines().filter(|line| line.starts_with(' ')).filter_map(|line| line.split_whitespace().next());
    first_words.filter(|word| word.bytes().all(|byte| byte.is_ascii_digit())).collect()
}
