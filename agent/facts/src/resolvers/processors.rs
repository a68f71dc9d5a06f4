//! `processors`.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use ragent_release::FactChange;

use super::{os, units};
use crate::host::Host;
use crate::resolver::Legacy::{Alias, Free};
use crate::resolver::{Output, Resolver};

const CPUS: &str = "/sys/devices/system/cpu";

/// The flags that each level of x86-64 adds.
const X86_LEVELS: [(&str, &str); 4] = [
    ("x86_64-v1", "cmov cx8 fpu fxsr lm mmx syscall sse2"),
    ("x86_64-v2", "cx16 lahf_lm popcnt sse4_1 sse4_2 ssse3"),
    ("x86_64-v3", "abm avx avx2 bmi1 bmi2 f16c fma movbe xsave"),
    ("x86_64-v4", "avx512f avx512bw avx512cd avx512dq avx512vl"),
];

pub(super) const RESOLVER: Resolver = Resolver {
    name: "processors",
    provides: &["processors"],
    legacy: &[
        Alias("hardwareisa", "processors.isa"),
        Alias("physicalprocessorcount", "processors.physicalcount"),
        Alias("processorcount", "processors.count"),
        Free("processor*"),
    ],
    resolve,
};

fn resolve(host: &Host, out: &mut Output) -> Result<()> {
    let cpuinfo = host.read("/proc/cpuinfo");
    if let Some(cpuinfo) = &cpuinfo {
        describe(host, cpuinfo, out);
    }
    if let Some((cores, threads)) = topology(host) {
        out.set("processors.cores", cores);
        out.set("processors.threads", threads);
    }
    let instruction_set = instruction_set(host)?;
    if host.has(FactChange::ProcessorExtensions)
        && let Some(cpuinfo) = cpuinfo
    {
        out.set("processors.extensions", extensions(&instruction_set, &cpuinfo));
    }
    out.set("processors.isa", instruction_set);
    Ok(())
}

/// The instruction set, and each level of it that some processor has.
fn extensions<'a>(instruction_set: &'a str, cpuinfo: &str) -> Vec<&'a str> {
    let mut found = vec![instruction_set];
    if instruction_set == "x86_64" {
        let fields = cpuinfo.lines().filter_map(|line| line.split_once(':'));
        let lists: BTreeSet<_> = fields.filter(|(key, _)| key.trim() == "flags").map(|(_, list)| list).collect();
        let has_all = |list: &str, wanted: &str| wanted.split(' ').all(|flag| list.split(' ').any(|it| it == flag));
        let levels = X86_LEVELS.iter().filter(|(_, wanted)| lists.iter().any(|list| has_all(list, wanted)));
        found.extend(levels.map(|(level, _)| *level));
    }
    found
}

fn describe(host: &Host, cpuinfo: &str, out: &mut Output) {
    let mut count = 0;
    let mut models = Vec::new();
    let mut packages = HashSet::new();
    let mut speed = None;
    for (key, value) in cpuinfo.lines().filter_map(|line| line.split_once(':')) {
        match key.trim() {
            "processor" => count += 1,
            "model name" | "cpu" => models.push(value.trim()),
            "physical id" => {
                packages.insert(value.trim().to_owned());
            }
            "cpu MHz" | "clock" => speed = value.trim().split(['.', 'M']).next().and_then(|whole| whole.parse().ok()),
            _ => {}
        }
    }
    if packages.is_empty() {
        let package = |cpu: &String| host.value(&format!("{CPUS}/{cpu}/topology/physical_package_id"));
        packages = host.list(CPUS).iter().filter_map(package).collect();
    }
    for (index, model) in models.iter().enumerate() {
        out.set_legacy(format!("processor{index}"), *model);
    }
    out.set("processors.count", count);
    out.set("processors.models", models);
    out.set("processors.physicalcount", packages.len());
    out.set("processors.speed", speed.filter(|&speed| speed > 0).map(units::megahertz));
}

/// The first socket's cores, and the most threads that one of them has.
fn topology(host: &Host) -> Option<(usize, usize)> {
    let siblings = |cpu: u32, kind: &str| {
        host.value(&format!("{CPUS}/cpu{cpu}/topology/{kind}_siblings_list")).map(|list| numbers_in(&list))
    };
    let first = host.value(&format!("{CPUS}/online")).and_then(|list| numbers_in(&list).first().copied());
    let mut seen = HashSet::new();
    let mut cores = 0;
    let mut threads = 0;
    for cpu in siblings(first.unwrap_or(0), "core")? {
        if !seen.contains(&cpu) {
            let core = siblings(cpu, "thread")?;
            cores += 1;
            threads = threads.max(core.len());
            seen.extend(core);
        }
    }
    Some((cores, threads))
}

/// Expands "0-3,8".
fn numbers_in(list: &str) -> Vec<u32> {
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Some(first.parse::<u16>().ok()?..=last.parse().ok()?)
    };
    list.split(',').filter_map(range).flatten().map(u32::from).collect()
}

/// What `uname -p` prints. The kernel doesn't know: GNU's says "unknown", as on Debian, and other
/// distributions patch it in ways that change between releases.
fn instruction_set(host: &Host) -> Result<String> {
    let printed = match host.which("uname") {
        Some(uname) if !os::is_debian(host) => host.run(&uname, &["-p"])?,
        _ => "unknown".to_owned(),
    };
    let name = match printed.trim() {
        "unknown" if host.has(FactChange::MachineAsInstructionSet) => &host.kernel.machine,
        whole if host.has(FactChange::WholeInstructionSet) => whole,
        dotted => dotted.rsplit('.').next().unwrap_or_default(),
    };
    Ok(name.to_owned())
}
