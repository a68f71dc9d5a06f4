//! `memory`.

use anyhow::{Context, Result};
use serde_json::json;

use super::units;
use crate::host::Host;
use crate::resolver::Legacy::{Alias, Tied};
use crate::resolver::{Output, Resolver};

pub(super) const RESOLVER: Resolver = Resolver {
    name: "memory",
    provides: &["memory"],
    legacy: &[
        Alias("memoryfree", "memory.system.available"),
        Alias("memorysize", "memory.system.total"),
        Alias("swapfree", "memory.swap.available"),
        Alias("swapsize", "memory.swap.total"),
        Tied("memoryfree_mb", "memory.system.available_bytes"),
        Tied("memorysize_mb", "memory.system.total_bytes"),
        Tied("swapfree_mb", "memory.swap.available_bytes"),
        Tied("swapsize_mb", "memory.swap.total_bytes"),
    ],
    resolve,
};

const MEBIBYTE: f64 = 1024.0 * 1024.0;

fn resolve(host: &Host, out: &mut Output) -> Result<()> {
    let Some(text) = host.read("/proc/meminfo") else { return Ok(()) };
    let field = |name: &str| -> Result<u64> {
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        let kilobytes = value.and_then(|value| value.split_whitespace().next()?.parse::<u64>().ok());
        Ok(kilobytes.with_context(|| format!("/proc/meminfo has no {name}"))?.saturating_mul(1024))
    };
    let available = match field("MemAvailable") {
        Ok(bytes) => bytes,
        // Kernels before 3.14 give no estimate.
        Err(_) => field("MemFree")?.saturating_add(field("Buffers")?).saturating_add(field("Cached")?),
    };
    describe(out, "memory.system", "memory", field("MemTotal")?, available);
    describe(out, "memory.swap", "swap", field("SwapTotal")?, field("SwapFree")?);
    Ok(())
}

fn describe(out: &mut Output, path: &str, legacy: &str, total: u64, available: u64) {
    if total == 0 {
        return;
    }
    let used = total.saturating_sub(available);
    let facts = json!({
        "available": units::bytes(available),
        "available_bytes": available,
        "capacity": units::percent(used, total),
        "total": units::bytes(total),
        "total_bytes": total,
        "used": units::bytes(used),
        "used_bytes": used,
    });
    out.set(path, facts);
    out.set_legacy(format!("{legacy}free_mb"), available as f64 / MEBIBYTE);
    out.set_legacy(format!("{legacy}size_mb"), total as f64 / MEBIBYTE);
}
