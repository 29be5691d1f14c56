//! The figures of hosts and servers that moved.
//!
//! A side has often run only once, so its noise is unknown. A figure therefore counts only if it has
//! moved by a large factor, after adding a floor that keeps tiny figures from doing so.

use std::collections::{BTreeMap, BTreeSet};

use perflane_formats::telemetry::{Counter, Telemetry, Usage};

use super::sides::{Runs, TestPair};
use super::view::{DifferenceKind, Ranked};

const HOST_FACTOR: f64 = 1.2;
const SERVER_FACTOR: f64 = 1.5;
const SERVER_FLOOR: f64 = 5.0;
/// The figures of one section often move together, and would fill the list.
const MOST_OF_A_SECTION: usize = 2;
/// How the names start of the figures that say what work a server did and what it waited for.
/// They rank above the thousands of internal ones.
const MAIN_FIGURES: [&str; 6] = [
    "opcounters.",
    "metrics.queryExecutor.scanned",
    "connections.current",
    "globalLock.currentQueue.",
    "wiredTiger.cache.pages read into cache",
    "wiredTiger.cache.application threads page",
];
/// Above the largest factor that the floor allows.
const MAIN_FIGURE_WEIGHT: f64 = 1000.0;

/// A name, a unit, a floor, and how it is read.
type Figure = (&'static str, &'static str, f64, fn(&Usage) -> f64);

const FIGURES: [Figure; 11] = [
    ("cpu user", "%", 10.0, |u| u.cpu_user_percent),
    ("cpu system", "%", 10.0, |u| u.cpu_system_percent),
    ("cpu waiting for disks", "%", 10.0, |u| u.cpu_iowait_percent),
    ("cpu steal", "%", 10.0, |u| u.cpu_steal_percent),
    ("memory", "B", 200e6, |u| u.memory_bytes as f64),
    ("disk read", "B/s", 5e6, |u| u.disk_read_bytes_per_s as f64),
    ("disk written", "B/s", 5e6, |u| {
        u.disk_write_bytes_per_s as f64
    }),
    ("disk writes", "/s", 100.0, |u| u.disk_writes_per_s as f64),
    ("network in", "B/s", 500e3, |u| {
        u.network_in_bytes_per_s as f64
    }),
    ("network out", "B/s", 500e3, |u| {
        u.network_out_bytes_per_s as f64
    }),
    ("context switches", "/s", 2e3, |u| {
        u.context_switches_per_s as f64
    }),
];

fn show(figure: f64, unit: &str) -> String {
    let scales = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (scale, prefix) = scales
        .into_iter()
        .find(|(scale, _)| figure.abs() >= *scale)
        .unwrap_or((1.0, ""));
    let space = if unit.starts_with('B') { " " } else { "" };
    format!("{:.1}{space}{prefix}{unit}", figure / scale)
}

/// The factor by which it moved, either way.
fn factor([theirs, ours]: [f64; 2], floor: f64) -> f64 {
    let (theirs, ours) = (theirs.abs() + floor, ours.abs() + floor);
    theirs.max(ours) / theirs.min(ours)
}

fn median(runs: &Runs, host: &str, read: fn(&Usage) -> f64) -> Option<f64> {
    let hosts = runs.observed.iter().flat_map(|seen| &seen.hosts);
    let figures = hosts
        .filter(|one| one.host == host)
        .map(|one| read(&one.usage));
    perflane_stats::median(&Vec::from_iter(figures))
}

pub(super) fn of_hosts(test: &TestPair) -> Vec<Ranked> {
    let hosts = test.ours.observed.iter().flat_map(|seen| &seen.hosts);
    let mut found = Vec::new();
    for host in BTreeSet::from_iter(hosts.map(|one| &one.host)) {
        for (name, unit, floor, read) in FIGURES {
            let both = median(&test.theirs, host, read).zip(median(&test.ours, host, read));
            if let Some(both) = both
                .map(Into::into)
                .filter(|both| factor(*both, floor) >= HOST_FACTOR)
            {
                let (show, weight) = (|figure| show(figure, unit), factor(both, floor));
                found.push(Ranked::of_figures(
                    DifferenceKind::Telemetry,
                    (name, host),
                    both,
                    show,
                    weight,
                ));
            }
        }
    }
    found
}

/// Rates for a figure that only grew, and means for the rest.
fn comparable(theirs: Option<&Counter>, ours: Option<&Counter>) -> ([f64; 2], &'static str) {
    // A figure that is absent was always zero.
    let both = [theirs, ours];
    match both.map(|counter| counter.map_or(Some(0.0), |counter| counter.per_s)) {
        [Some(theirs), Some(ours)] if theirs > 0.0 || ours > 0.0 => ([theirs, ours], "/s"),
        _ => (
            both.map(|counter| counter.map_or(0.0, |counter| counter.mean)),
            "",
        ),
    }
}

pub(super) fn of_servers(theirs: &Telemetry, ours: &Telemetry) -> Vec<Ranked> {
    let mut found = Vec::new();
    for (server, after) in &ours.counters {
        let Some(before) = theirs.counters.get(server) else {
            continue;
        };
        let mut sections: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for name in BTreeSet::from_iter(before.keys().chain(after.keys())) {
            let (both, unit) = comparable(before.get(name), after.get(name));
            // One that is zero on a side would outrank all others merely by its unit.
            let floor = SERVER_FLOOR + both[0].abs().max(both[1].abs()) / 100.0;
            let mut weight = factor(both, floor);
            if weight < SERVER_FACTOR {
                continue;
            }
            if MAIN_FIGURES.iter().any(|start| name.starts_with(start)) {
                weight += MAIN_FIGURE_WEIGHT;
            }
            let show = |figure| show(figure, unit);
            let moved =
                Ranked::of_figures(DifferenceKind::Ftdc, (name, server), both, show, weight);
            let section = name.rsplit_once('.').map_or("", |(section, _)| section);
            sections.entry(section).or_default().push(moved);
        }
        for mut section in sections.into_values() {
            section.sort_by(|a, b| b.weight.total_cmp(&a.weight));
            found.extend(section.into_iter().take(MOST_OF_A_SECTION));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_work_of_a_server_ranks_above_its_internals_and_no_section_fills_the_list() {
        let side = |updates: f64, bytes: f64| {
            let rate = |per_s: f64| json!({"mean": 1, "per_s": per_s});
            let figures = json!({
                "opcounters.update": rate(updates),
                "opcounters.insert": rate(7.0),
                "heap.a": rate(bytes),
                "heap.b": rate(bytes / 1e5),
                "heap.c": rate(bytes / 1e3),
            });
            let mut telemetry = Telemetry::default();
            telemetry.counters = serde_json::from_value(json!({"db": figures})).unwrap();
            telemetry
        };

        let mut found = of_servers(&side(100.0, 0.0), &side(300.0, 1e7));

        found.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        let names = Vec::from_iter(found.iter().map(|one| &*one.difference.name));
        assert_eq!(names, ["opcounters.update", "heap.a", "heap.c"]);
    }
}
