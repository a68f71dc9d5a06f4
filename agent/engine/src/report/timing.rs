//! Where a run's time went, for `--summarize`.

use std::fmt::Write;
use std::time::Duration;

use super::Report;

/// How many of the slowest facts and resources are named.
const SLOWEST: usize = 5;

/// Each step before the resources, with the time metrics that make it up.
const STEPS: [(&str, &[&str]); 5] = [
    ("start", &["startup_time"]),
    ("pluginsync", &["plugin_sync"]),
    ("facts", &["fact_generation", "resubmit_facts"]),
    ("server", &["node_retrieval", "config_retrieval"]),
    ("validation", &["convert_catalog"]),
];

impl Report {
    /// `reporting` is how long the report took to write and send, which it can't hold itself.
    pub fn timing_text(&self, reporting: Duration) -> String {
        let sum = |names: &[&str]| {
            self.times.iter().filter(|(name, _)| names.contains(name)).map(|(_, time)| *time).reduce(|a, b| a + b)
        };
        let mut steps: Vec<_> =
            STEPS.iter().filter_map(|(step, metrics)| Some((step.to_string(), sum(metrics)?))).collect();
        let mut types = self.times_by_type();
        types.sort_by(|a, b| b.1.total_cmp(&a.1));
        steps.extend(types.iter().map(|(kind, time)| (format!("type {}", kind.to_lowercase()), *time)));
        steps.push(("report".into(), reporting.as_secs_f64()));
        let total = sum(&["startup_time", "total"]).unwrap_or_default() + reporting.as_secs_f64();
        steps.push(("other".into(), (total - steps.iter().map(|(_, time)| time).sum::<f64>()).max(0.0)));

        let mut text = "Where the time went:\n".to_owned();
        for (step, time) in steps.iter().chain([&("total".into(), total)]) {
            let _ = writeln!(text, "  {time:7.3} s {:3.0}%  {step}", 100.0 * time / total.max(f64::MIN_POSITIVE));
        }
        let facts = self.fact_times.iter().map(|(name, time)| (name.as_str(), time.as_secs_f64()));
        let resources = self.statuses.iter().filter_map(|status| Some((&*status.reference, status.evaluation_time?)));
        text + &slowest("facts", facts.collect()) + &slowest("resources", resources.collect())
    }
}

fn slowest(what: &str, mut all: Vec<(&str, f64)>) -> String {
    all.sort_by(|a, b| b.1.total_cmp(&a.1));
    let rows: String = all.iter().take(SLOWEST).map(|(name, time)| format!("  {time:7.3} s  {name}\n")).collect();
    if rows.is_empty() { rows } else { format!("Slowest {what}:\n{rows}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_add_up_and_the_slowest_facts_come_first() {
        let fact_times =
            [("quick", 1), ("apt_updates", 500)].map(|(name, ms)| (name.into(), Duration::from_millis(ms)));
        let times = vec![("fact_generation", 0.5), ("node_retrieval", 0.1), ("config_retrieval", 0.1), ("total", 0.9)];
        let report = Report { times, fact_times: fact_times.into(), ..Report::default() };
        assert_eq!(
            Vec::from_iter(report.timing_text(Duration::from_millis(100)).lines().map(str::trim)),
            [
                "Where the time went:",
                "0.500 s  50%  facts",
                "0.200 s  20%  server",
                "0.100 s  10%  report",
                "0.200 s  20%  other",
                "1.000 s 100%  total",
                "Slowest facts:",
                "0.500 s  apt_updates",
                "0.001 s  quick",
            ]
        );
    }
}
