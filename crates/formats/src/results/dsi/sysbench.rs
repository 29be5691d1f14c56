//! sysbench's own report, and the JSON sections that DSI's scripts print in its place.

use indexmap::IndexMap;
use serde_json::{Number, Value};

use crate::metric::{implied_direction, number};
use crate::perf::Better;
use crate::results::findings::{Label, Place};
use crate::results::{Findings, Parser, excerpt};

const MAX_SECTION: usize = 4 << 20;
const EVENTS: &str = "events_per_sec";

#[derive(Default)]
pub(super) struct Sysbench {
    run: Run,
    /// The JSON section in hand.
    section: Option<String>,
}

#[derive(Default)]
struct Run {
    threads: Option<u32>,
    has_json_results: bool,
    /// The time of the last checkpoint, from which all counts but the total time start again.
    checkpoint: f64,
    in_checkpoint: bool,
    report: Report,
}

#[derive(Default)]
struct Report {
    rates: IndexMap<&'static str, (&'static str, f64)>,
    seconds: Option<f64>,
    events: Option<f64>,
    errors: f64,
    latency_sum: Option<f64>,
    percentile: Option<(u8, f64)>,
}

impl Parser for Sysbench {
    fn line(&mut self, line: &str, found: &mut Findings) {
        let text = line.trim();
        if let Some(mark) = text.strip_prefix("--- sysbench json ") {
            if self.section_mark(mark, found).is_none() {
                found.problem(format!("expected valid JSON before `{}`", excerpt(text)));
            }
        } else if let Some(section) = &mut self.section {
            if section.len() < MAX_SECTION {
                section.push_str(text);
            }
        } else if text.starts_with("FATAL:") {
            found.failure(excerpt(text));
        } else if text.starts_with("Running the test with following options") {
            self.end_run(found);
        } else if text.starts_with("Threads fairness") && self.run.in_checkpoint {
            let report = std::mem::take(&mut self.run.report);
            report.count_errors(found);
            self.run.checkpoint = report.seconds.unwrap_or_default();
            self.run.in_checkpoint = false;
        } else if text.ends_with("] Checkpoint report:") {
            self.run.in_checkpoint = true;
        } else if self.run.line(text).is_none() {
            found.unreadable("a number", line);
        }
    }

    fn finish(&mut self, found: &mut Findings) {
        if self.section.is_some() {
            found.problem("the last `--- sysbench json` section does not end");
        }
        self.end_run(found);
    }
}

impl Sysbench {
    fn section_mark(&mut self, mark: &str, found: &mut Findings) -> Option<()> {
        let json = self.section.take();
        match mark {
            "options start ---" | "stats start ---" | "results start ---" => {
                self.section = Some(String::new());
            }
            "options end ---" => {
                let options: Value = serde_json::from_str(&json?).ok()?;
                let threads = options["threads"].to_string();
                self.run.threads = Some(threads.trim_matches('"').parse().ok()?);
            }
            "stats end ---" => {
                // A script may print `nan` here, and its results do not depend on this section.
                let stats: Value = serde_json::from_str(&json?).unwrap_or_default();
                if let Some(errors) = stats["errors"].as_f64() {
                    self.run.report.errors = errors;
                    self.run.report.events = stats["events"].as_f64();
                }
            }
            "results end ---" => {
                let results: IndexMap<String, Number> = serde_json::from_str(&json?).ok()?;
                self.run.has_json_results = true;
                for (key, value) in results {
                    found.add_number(json_label(self.run.label(&key)), value);
                }
            }
            _ => {}
        }
        Some(())
    }

    fn end_run(&mut self, found: &mut Findings) {
        let mut run = std::mem::take(&mut self.run);
        let mut report = std::mem::take(&mut run.report);
        report.count_errors(found);
        if report.events == Some(0.0) && !run.has_json_results {
            found.failure("no event was completed");
        }
        if run.has_json_results {
            return;
        }
        if let Some((events, seconds)) = report.events.zip(report.seconds) {
            let rate = ("events/s", events / (seconds - run.checkpoint));
            report.rates.entry(EVENTS).or_insert(rate);
        } else if !report.rates.is_empty() {
            found.problem("the report ends before its `total number of events`");
        }
        for (name, (unit, value)) in report.rates {
            // A test that only reads still prints its rate of writes.
            if value > 0.0 {
                found.add(run.label(name).unit(unit).better(Better::Higher), value);
            }
        }
        // The printed `avg` has two decimals, which is 0.00 for a quick event.
        let mean = report.latency_sum.zip(report.events.filter(|n| *n > 0.0));
        let mean = mean.map(|(sum, events)| ("avg".to_owned(), sum / events));
        let percentile = report.percentile.map(|(at, ms)| (at.to_string(), ms));
        for (statistic, millis) in mean.into_iter().chain(percentile) {
            if millis > 0.0 {
                let label = run.label(&format!("latency_{statistic}_ms"));
                found.add(label.unit("ms").better(Better::Lower), millis);
            }
        }
    }
}

fn json_label(label: Label) -> Label {
    let key = &label.metric;
    let units = [("_ms", "ms"), ("_us", "us"), ("_per_sec", "1/s")];
    let unit = units.iter().find(|(suffix, _)| key.ends_with(suffix));
    let unit = unit.map_or("", |(_, unit)| unit);
    let better = if key.contains("latency") {
        Some(Better::Lower)
    } else {
        // Stating `lower` for another cost would negate it in `perf.json`, which DSI does not.
        (implied_direction(key, None) != Some(Better::Lower)).then_some(Better::Higher)
    };
    Label { better, ..label }.unit(unit)
}

impl Run {
    fn label(&self, name: &str) -> Label {
        let label = Label::new(name).threads(self.threads.unwrap_or(1));
        label.place(Place::PrefixedEntry)
    }

    /// Gives nothing if the line is one that is read and its number is not there.
    fn line(&mut self, text: &str) -> Option<()> {
        let (key, value) = text.split_once(':').unwrap_or((text, ""));
        let first = || number::parse(value.split_whitespace().next()?.trim_end_matches('s'));
        let in_brackets = || number::parse(text.split_once('(')?.1.split_whitespace().next()?);
        let (name, unit, rate) = match key {
            "transactions" | "Total operations" => (EVENTS, "events/s", in_brackets()?),
            "events per second" | "events/s (eps)" => (EVENTS, "events/s", first()?),
            "queries" => ("queries_per_sec", "queries/s", in_brackets()?),
            "reads/s" => ("reads_per_sec", "ops/s", first()?),
            "writes/s" => ("writes_per_sec", "ops/s", first()?),
            "fsyncs/s" => ("fsyncs_per_sec", "ops/s", first()?),
            "read, MiB/s" => ("read_bandwidth", "MiB/s", first()?),
            "written, MiB/s" => ("write_bandwidth", "MiB/s", first()?),
            _ if text.ends_with("MiB/sec)") => ("bandwidth", "MiB/s", in_brackets()?),
            _ => {
                let report = &mut self.report;
                match key {
                    "Number of threads" => self.threads = Some(value.trim().parse().ok()?),
                    "total time" | "time elapsed" => report.seconds = Some(first()?),
                    "total number of events" => report.events = Some(first()?),
                    "ignored errors" | "deadlocks" => report.errors = first()?,
                    "sum" => report.latency_sum = Some(first()?),
                    _ => {
                        if let Some(Ok(at)) = key.strip_suffix("th percentile").map(str::parse) {
                            report.percentile = Some((at, first()?));
                        }
                    }
                }
                return Some(());
            }
        };
        self.report.rates.insert(name, (unit, rate));
        Some(())
    }
}

impl Report {
    /// sysbench starts an event again after an error that it ignores.
    fn count_errors(&self, found: &mut Findings) {
        let tried = self.events.unwrap_or_default() + self.errors;
        found.operations("events", tried, self.errors);
    }
}

#[cfg(test)]
mod tests {
    use crate::results::testing::{brief, read, sample};

    fn section(name: &str, json: &str) -> String {
        format!("--- sysbench json {name} start ---\n{json}\n--- sysbench json {name} end ---\n")
    }

    #[test]
    fn oltp_gives_rates_latency_and_ignored_errors() {
        let text = sample("sysbench", "oltp.txt");
        let results = read("sysbench", &text);
        assert_eq!(
            brief(&results),
            [
                "events_per_sec@2=790.11 events/s higher",
                "queries_per_sec@2=15837.97 queries/s higher",
                &format!("latency_avg_ms@2={} ms lower", 4003.05 / 1588.0),
                "latency_95_ms@2=8.13 ms lower"
            ]
        );
        assert_eq!(results.all_warnings(), ["4 of 1592 events failed (0.25%)"]);
        let failing = read("sysbench", text.replace("4      (1.99", "412 (205"));
        assert!(failing.failures[0].starts_with("412 of 2000 events failed"));
    }

    #[test]
    fn each_built_in_test_gives_its_own_rates() {
        for (file, expected) in [
            ("memory.txt", "events_per_sec@2=3029892.29 events/s higher"),
            ("memory.txt", "bandwidth@2=2958.88 MiB/s higher"),
            ("fileio.txt", "reads_per_sec@1=33063.08 ops/s higher"),
            ("fileio.txt", "write_bandwidth@1=344.41 MiB/s higher"),
            ("cpu.txt", "events_per_sec@1=2016.24 events/s higher"),
        ] {
            let metrics = brief(&read("sysbench", sample("sysbench", file)));
            assert!(metrics.contains(&expected.to_owned()), "{metrics:?}");
        }
    }

    #[test]
    fn runs_are_samples_and_checkpoints_are_not() {
        let text = sample("sysbench", "checkpoint.txt");
        let results = read("sysbench", text.repeat(2));
        assert_eq!(results.metrics[0].detail.samples, [19265.26; 2]);
        let without_rate = read("sysbench", text.replace("transactions:", ""));
        assert_eq!(without_rate.metrics[1].metric.value.round(), 19258.0);
    }

    #[test]
    fn json_sections_replace_the_report_of_their_run() {
        let sections = section("options", r#"{"threads":"8"}"#)
            + &section("stats", r#"{"errors":4,"events":1588}"#)
            + &section(
                "results",
                r#"{"latency_99_ms":2,"gets_per_sec":7,"errors_per_sec":1}"#,
            );
        let results = read("sysbench", sample("sysbench", "oltp.txt") + &sections);
        assert_eq!(
            brief(&results),
            [
                "latency_99_ms@8=2 ms lower",
                "gets_per_sec@8=7 1/s higher",
                "errors_per_sec@8=1 1/s lower"
            ]
        );
        assert_eq!(results.warnings, ["4 of 1592 events failed (0.25%)"]);
        assert!(read("sysbench", section("results", "{")).problems[0].contains("valid JSON"));
    }

    #[test]
    fn a_fatal_line_fails_the_test() {
        let results = read(
            "sysbench",
            sample("sysbench", "cpu.txt") + "FATAL: no table\n",
        );
        assert!(results.failures[0].ends_with("FATAL: no table"));
    }
}
