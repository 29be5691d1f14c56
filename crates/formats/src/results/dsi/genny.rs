//! Genny's legacy report, which has the shape of `perf.json`.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use crate::perf::Better;
use crate::results::findings::{Label, OPS_PER_SEC};
use crate::results::{Findings, Parser, excerpt};

#[derive(Default)]
pub(super) struct Genny;

#[derive(Deserialize)]
struct Report {
    results: Vec<Actor>,
}

#[derive(Deserialize)]
struct Actor {
    name: String,
    /// By thread count.
    results: IndexMap<String, Value>,
}

impl Parser for Genny {
    fn line(&mut self, line: &str, found: &mut Findings) {
        if line == "OperationThreadCounts" {
            found.problem("Genny's CSV is not read; use `genny-metrics-legacy-report` on it");
        }
    }

    fn json(&mut self, text: &str, found: &mut Findings) {
        let Some(report) = found.decode::<Report>(text) else {
            return;
        };
        for Actor { name, results } in report.results {
            for (threads, level) in results {
                match (threads.parse(), level[OPS_PER_SEC].as_number()) {
                    (Ok(threads), Some(rate)) => {
                        let label = Label::new(&name).threads(threads).unit("ops/s");
                        found.add_number(label.better(Better::Higher), rate.clone());
                    }
                    _ => found.problem(format!(
                        "`{}` has no {OPS_PER_SEC} for `{}` threads",
                        excerpt(&name),
                        excerpt(&threads)
                    )),
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::results::testing::{brief, read, sample};

    #[test]
    fn each_operation_has_a_rate_at_its_thread_count() {
        let report = sample("genny", "perf.json");
        assert_eq!(
            brief(&read("genny", &report)),
            [
                "Writer-Insert@4=5120.5 ops/s higher",
                "Reader-Find@16=20400 ops/s higher"
            ]
        );
        let results = read("genny", report.replace("5120.5", "NaN"));
        assert_eq!(results.metrics.len(), 1);
        assert!(results.problems[0].contains("`Writer-Insert` has no ops_per_sec"));
    }
}
