//! Puts core, external and environment facts together.

use std::sync::Arc;
use std::time::Instant;

use crate::host::Host;
use crate::resolvers::{self, hostname};
use crate::{Facts, Options, Problem, Timing, tree, watch};

pub(crate) fn gather(host: Host, options: &Options) -> Facts {
    let host = Arc::new(host);
    let mut facts = Facts::default();
    let wanted: Vec<_> = resolvers::ALL
        .iter()
        .filter(|resolver| options.queries.is_empty() || options.queries.iter().any(|query| resolver.answers(query)))
        .collect();
    let jobs = wanted.iter().map(|&resolver| {
        let host = Arc::clone(&host);
        move || {
            let started = Instant::now();
            (resolver.run(&host), started.elapsed())
        }
    });
    for (resolver, result) in wanted.iter().zip(watch::all(jobs, host.timeout)) {
        match result {
            Ok((output, elapsed)) => {
                facts.timings.push(Timing { fact: resolver.name.into(), elapsed, cached: false });
                facts.problems.extend(output.problems.iter().map(|message| Problem::new(resolver.name, message)));
                tree::merge(&mut facts.values, output.structured);
                if options.include_legacy || !options.queries.is_empty() {
                    facts.legacy.extend(output.legacy.keys().cloned());
                    facts.values.extend(output.legacy);
                }
            }
            Err(failure) => facts.problems.push(Problem::new(resolver.name, failure)),
        }
    }
    tree::normalize(&mut facts.values);
    facts
}

pub(crate) fn default_certname(host: &Host) -> String {
    let names = hostname::Names::find(host, host.canonical_name);
    let name = format!("{}.{}", names.hostname, names.domain.unwrap_or_default());
    name.trim_end_matches('.').to_lowercase()
}
