//! YCSB's text report, which `perflane load` prints too.

use indexmap::IndexMap;

use crate::metric::number;
use crate::perf::Better;
use crate::results::findings::{Label, MAX_VALUES, OPS_PER_SEC, Place};
use crate::results::{Findings, Parser, excerpt};

#[derive(Default)]
pub(super) struct Ycsb {
    run: Run,
    /// Held until the end, since their names depend on whether a run phase is in the output too.
    loads: Vec<(Label, f64)>,
    has_run_phase: bool,
    counts: IndexMap<String, Counts>,
    /// The last kind of operation of which none succeeded. YCSB gives it latencies of 0.
    idle: Option<String>,
}

/// The clients that ran at the same time: all had started before the first report.
#[derive(Default)]
struct Run {
    clients: u32,
    loading: u32,
    threads: u32,
    reports: u32,
    throughput: f64,
    latencies: Vec<(Label, f64)>,
}

/// What YCSB says about one kind of operation. It gives most counts in two ways.
#[derive(Default)]
struct Counts {
    timed: f64,
    timed_as_failed: f64,
    returned: f64,
    returned_failure: f64,
}

impl Parser for Ycsb {
    fn line(&mut self, line: &str, found: &mut Findings) {
        let text = line.trim();
        if let Some(arguments) = text.strip_prefix("Command line:") {
            if self.start_client(arguments, found).is_none() {
                found.unreadable("a thread count", line);
            }
        } else if let Some((kind, rest)) = text.strip_prefix('[').and_then(|t| t.split_once("],"))
            && let Some((measure, value)) = rest.split_once(',')
            && self.measure(kind, measure.trim(), value, found).is_none()
        {
            found.unreadable("a number", line);
        }
    }

    fn finish(&mut self, found: &mut Findings) {
        self.end_run(found);
        for (mut label, value) in self.loads.drain(..) {
            if self.has_run_phase {
                label.metric.insert_str(0, "load_");
                label.place = Place::Nowhere;
            }
            found.add(label, value);
        }
        for (kind, counts) in &self.counts {
            let (tried, failed) = if counts.returned > 0.0 {
                (counts.returned, counts.returned_failure)
            } else {
                let failed = counts.timed_as_failed;
                (counts.timed + failed, failed)
            };
            found.operations(&format!("{kind} operations"), tried, failed);
        }
    }
}

impl Ycsb {
    fn start_client(&mut self, arguments: &str, found: &mut Findings) -> Option<()> {
        if self.run.reports > 0 {
            self.end_run(found);
        }
        let words = || arguments.split_whitespace();
        self.run.clients += 1;
        let loads = words().any(|word| word == "-load");
        self.run.loading += u32::from(loads);
        let flag = words().skip_while(|word| *word != "-threads").nth(1);
        let property = || words().find_map(|word| word.strip_prefix("threadcount="));
        let threads = flag.or_else(property).unwrap_or("1").parse().ok()?;
        self.run.threads = self.run.threads.saturating_add(threads);
        Some(())
    }

    /// Gives nothing if the line is one that is read and `text` is not a number.
    fn measure(&mut self, kind: &str, what: &str, text: &str, found: &mut Findings) -> Option<()> {
        let value = number::parse(text);
        if (kind, what) == ("OVERALL", "Throughput(ops/sec)") {
            self.throughput(value?, found);
        } else if what == "Operations" {
            let value = value?;
            match kind.strip_suffix("-FAILED") {
                Some(kind) => self.count(kind, |counts| counts.timed_as_failed += value),
                None => self.count(kind, |counts| counts.timed += value),
            }
            self.idle = (value == 0.0).then(|| kind.to_owned());
        } else if let Some(status) = what.strip_prefix("Return=") {
            let value = value?;
            self.count(kind, |counts| {
                counts.returned += value;
                // Before release 0.5 a status is a number.
                if !matches!(status, "OK" | "BATCHED_OK" | "0") {
                    counts.returned_failure += value;
                }
            });
        } else if let Some(label) = latency_label(kind, what)
            && self.idle.as_deref() != Some(kind)
            && text.trim() != "NaN"
            && self.run.latencies.len() < MAX_VALUES
        {
            self.run.latencies.push((label, value?));
        }
        Some(())
    }

    fn count(&mut self, kind: &str, add: impl FnOnce(&mut Counts)) {
        if self.counts.len() < MAX_VALUES {
            add(self.counts.entry(excerpt(kind)).or_default());
        }
    }

    fn throughput(&mut self, value: f64, found: &mut Findings) {
        if self.run.reports >= self.run.clients.max(1) {
            // A further report without a command line repeats the run before it.
            let again = Run {
                clients: self.run.clients,
                loading: self.run.loading,
                threads: self.run.threads,
                ..Run::default()
            };
            self.end_run(found);
            self.run = again;
        }
        if value == 0.0 {
            found.failure("no operation was completed");
        }
        self.run.reports += 1;
        self.run.throughput += value;
        self.idle = None;
    }

    fn end_run(&mut self, found: &mut Findings) {
        let run = std::mem::take(&mut self.run);
        if run.reports < run.clients {
            found.failure(format!(
                "{} of {} clients gave no `[OVERALL], Throughput(ops/sec)` line",
                run.clients - run.reports,
                run.clients
            ));
        }
        let label = Label::new(OPS_PER_SEC).unit("ops/s").better(Better::Higher);
        let throughput = (run.reports > 0).then(|| (label.place(Place::TestEntry), run.throughput));
        for (label, value) in throughput.into_iter().chain(run.latencies) {
            let label = label.threads(run.threads.max(1));
            if run.loading == 0 {
                self.has_run_phase = true;
                found.add(label, value);
            } else if self.loads.len() < MAX_VALUES {
                self.loads.push((label, value));
            }
        }
    }
}

fn latency_label(kind: &str, measure: &str) -> Option<Label> {
    let statistic = match measure {
        "AverageLatency(us)" => "average",
        _ => measure.strip_suffix("PercentileLatency(us)")?,
    };
    let place = match (kind, statistic) {
        ("READ", "average" | "95th" | "99th") => Place::TestEntry,
        ("READ" | "UPDATE" | "INSERT" | "SCAN" | "DELETE" | "READ-MODIFY-WRITE", _) => {
            Place::Nowhere
        }
        _ => return None,
    };
    let kind = kind.to_lowercase().replace('-', "_");
    let label = Label::new(format!("{}_{kind}_latency_us", excerpt(statistic)));
    Some(label.unit("us").better(Better::Lower).place(place))
}

#[cfg(test)]
mod tests {
    use crate::results::testing::{brief, read, sample};

    fn client(arguments: &str) -> String {
        format!("Command line: -P w {arguments}\n")
    }

    fn report(throughput: u32) -> String {
        format!("[OVERALL], Throughput(ops/sec), {throughput}\n")
    }

    #[test]
    fn throughput_and_latencies_have_the_thread_count() {
        let results = read("ycsb", sample("ycsb", "run.txt"));
        assert_eq!(
            brief(&results),
            [
                "ops_per_sec@4=8000 ops/s higher",
                "average_read_latency_us@4=410.5 us lower",
                "95th_read_latency_us@4=720 us lower",
                "99th_read_latency_us@4=1203 us lower",
                "average_update_latency_us@4=530.25 us lower",
                "95th_update_latency_us@4=901 us lower",
                "99th_update_latency_us@4=1544 us lower",
            ]
        );
        assert_eq!(results.objection(), None);
        assert_eq!(
            results.warnings,
            ["2 of 5000 READ operations failed (0.04%)"]
        );
    }

    #[test]
    fn failures_count_once_and_by_kind_of_operation() {
        let healthy = report(9) + "[READ], Return=0, 99000\n[INSERT], Return=BATCHED_OK, 900\n";
        assert_eq!(read("ycsb", &healthy).objection(), None);
        for lines in [
            "[SCAN], Return=OK, 30\n[SCAN], Return=ERROR, 10\n[SCAN-FAILED], Operations, 10",
            "[SCAN], Operations, 30\n[SCAN-FAILED], Operations, 10",
            "[SCAN], Return=0, 30\n[SCAN], Return=-1, 10",
            "[SCAN], Return=OK, 30\n[SCAN], Return=NOT_FOUND, 10",
        ] {
            let failures = read("load", healthy.clone() + lines).failures;
            assert_eq!(failures.len(), 1, "{lines}");
            assert!(failures[0].starts_with("10 of 40 SCAN operations failed"));
        }
    }

    #[test]
    fn an_operation_that_never_succeeded_has_no_latency() {
        let lines = "[READ], Operations, 0\n[READ], AverageLatency(us), NaN\n\
                     [READ], 99thPercentileLatency(us), 0\n";
        let results = read("ycsb", report(0) + lines);
        assert_eq!(brief(&results), ["ops_per_sec@1=0 ops/s higher"]);
        assert_eq!(results.failures, ["output:1: no operation was completed"]);
    }

    #[test]
    fn a_load_phase_is_kept_apart_from_a_run_phase() {
        let load = client("-threads 2 -load") + &report(50);
        assert_eq!(
            brief(&read("ycsb", &load)),
            ["ops_per_sec@2=50 ops/s higher"]
        );
        let both = load + &client("-p threadcount=2 -t") + &report(80) + &report(90);
        assert_eq!(
            brief(&read("ycsb", both)),
            [
                "ops_per_sec@2=85 ops/s higher",
                "load_ops_per_sec@2=50 ops/s higher"
            ]
        );
    }

    #[test]
    fn clients_that_run_together_add_up() {
        let one_report = client("-threads 4 -t").repeat(2) + &report(100);
        let results = read("ycsb", one_report.clone() + &report(120));
        assert_eq!(brief(&results), ["ops_per_sec@8=220 ops/s higher"]);
        assert_eq!(results.objection(), None);
        assert!(read("ycsb", one_report).failures[0].starts_with("output: 1 of 2 clients"));
    }

    #[test]
    fn the_failures_and_phases_of_perflane_load_are_read() {
        let failures = read("load", sample("load", "not-found.txt")).failures;
        assert!(failures[0].starts_with("470 of 1000 READ operations failed"));
        let results = read("load", sample("load", "load-then-run.txt"));
        assert_eq!(results.objection(), None);
        let rates = brief(&results)
            .into_iter()
            .filter(|m| m.contains("ops_per_sec@2="));
        assert_eq!(rates.count(), 2);
    }

    #[test]
    fn a_damaged_number_is_quoted() {
        let results = read("ycsb", report(5) + "[READ], AverageLatency(us), 4x\n");
        assert!(results.unreadable[0].ends_with("`[READ], AverageLatency(us), 4x`"));
    }
}
