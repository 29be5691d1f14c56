//! The report of RocksDB's `db_bench`.

use super::{first_number, latency, throughput};
use crate::metric::number;
use crate::results::{Findings, Parser, excerpt};

#[derive(Default)]
pub(super) struct DbBench {
    /// How many of the next results are warm-up runs.
    warm_ups: u32,
    /// The benchmark that the next histograms belong to.
    benchmark: Option<String>,
    /// The kind of operation of the histogram in hand.
    histogram: Option<String>,
}

impl Parser for DbBench {
    fn line(&mut self, line: &str, found: &mut Findings) {
        let text = line.trim();
        if is_error(text) {
            found.failure(excerpt(text));
        } else if text.contains(" : skipped (") {
            found.warn(excerpt(text));
        } else if self.read(text, found).is_none() {
            found.unreadable("a result of db_bench", line);
        }
    }
}

/// Such as `put error: IO error: No space left on device`.
fn is_error(text: &str) -> bool {
    let (before, _) = text.split_once(": ").unwrap_or_default();
    before.ends_with(" error") || text.starts_with("unknown benchmark ")
}

impl DbBench {
    /// Gives nothing if the line is one that is read and its numbers are not there.
    fn read(&mut self, text: &str, found: &mut Findings) -> Option<()> {
        if let Some(times) = text.strip_prefix("Warming up benchmark by running ") {
            self.warm_ups = times.split_whitespace().next()?.parse().ok()?;
        } else if let Some((before, after)) = text.split_once(" micros/op") {
            (self.benchmark, self.histogram) = (None, None);
            if self.warm_ups > 0 {
                self.warm_ups -= 1;
                return Some(());
            }
            let (name, micros) = before.rsplit_once(':')?;
            // Progress on stderr may come first on the line.
            let name = name.split_whitespace().next_back()?;
            add_result(name, number::parse(micros)?, after, found)?;
            self.benchmark = Some(excerpt(name));
        } else if let Some(kind) = text.strip_prefix("Microseconds per ") {
            self.histogram = Some(excerpt(kind.trim_end_matches(':')));
        } else if let Some(percentiles) = text.strip_prefix("Percentiles:")
            && let (Some(name), Some(kind)) = (&self.benchmark, self.histogram.take())
        {
            for (key, statistic) in [("P50:", "p50"), ("P99:", "p99")] {
                let micros = first_number(percentiles.split_once(key)?.1)?;
                let name = format!("{name}/{kind}_latency_{statistic}");
                found.add(latency(name, "us"), micros);
            }
        }
        Some(())
    }
}

/// `rest` is such as ` 2500 ops/sec 0.8 seconds 2000 operations; 25.3 MB/s (5 of 2000 found)`.
fn add_result(name: &str, micros: f64, rest: &str, found: &mut Findings) -> Option<()> {
    let words: Vec<_> = rest
        .split([' ', ';', '(', ')'])
        .filter(|w| !w.is_empty())
        .collect();
    let before = |word: &str| words.windows(2).find(|w| w[1] == word).map(|w| w[0]);
    // The rate is cut to a whole number, which says nothing about one long step such as `compact`.
    if let Some(rate) = before("ops/sec").filter(|rate| *rate != "0")
        && before("operations") != Some("1")
    {
        let label = throughput(format!("{name}/ops_per_sec"), "ops/s");
        found.add(label, number::parse(rate)?);
    }
    found.add(latency(format!("{name}/latency_avg"), "us"), micros);
    if let Some(rate) = before("MB/s") {
        // db_bench's MB is 1,048,576 bytes.
        let label = throughput(format!("{name}/bandwidth"), "MiB/s");
        found.add(label, number::parse(rate)?);
    }
    // Random keys miss by design, but finding none means that the database was empty.
    if let [.., "0", "of", reads, "found"] = words[..]
        && name != "readmissing"
    {
        let reads = number::parse(reads)?;
        found.operations(&format!("lookups of `{name}`"), reads, reads);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use crate::results::testing::{brief, read, sample};

    #[test]
    fn each_benchmark_has_its_rates_and_latency() {
        let results = read("db_bench", sample("db_bench", "default.txt"));
        let metrics = brief(&results);
        assert_eq!(
            metrics[..3],
            [
                "fillseq/ops_per_sec@1=52427 ops/s higher",
                "fillseq/latency_avg@1=18.846 us lower",
                "fillseq/bandwidth@1=5.8 MiB/s higher"
            ]
        );
        assert_eq!(metrics[13..], ["compact/latency_avg@1=31994 us lower"]);
        assert_eq!(
            (results.objection(), results.all_warnings()),
            (None, vec![])
        );
    }

    #[test]
    fn repeats_are_samples_and_warm_ups_are_not() {
        let results = read("db_bench", sample("db_bench", "histogram.txt"));
        let samples = |name: &str| {
            let found = results.metrics.iter().find(|m| m.metric.name == name);
            found.unwrap().detail.samples.clone()
        };
        assert_eq!(samples("readrandom/ops_per_sec"), [231227.0, 252413.0]);
        assert_eq!(samples("readrandom/read_latency_p99"), [81.67, 2.91]);
        let last = "readrandomwriterandom/write_latency_p99@1=144.29 us lower";
        assert_eq!(brief(&results).last().unwrap(), last);
    }

    #[test]
    fn an_error_or_an_empty_database_fails_the_test() {
        let result = "readrandom : 0.3 micros/op 3000000 ops/sec; (0 of 500 found)\n";
        let failures = read("db_bench", result).failures;
        assert!(failures[0].starts_with("500 of 500 lookups of `readrandom` failed"));
        let result = result.replace("(0 of", "(300 of");
        assert_eq!(read("db_bench", &result).objection(), None);
        let failures = read("db_bench", result + "put error: IO error: disk full\n").failures;
        assert_eq!(failures, ["output:2: put error: IO error: disk full"]);
    }
}
