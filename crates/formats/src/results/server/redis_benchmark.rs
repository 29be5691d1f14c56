//! redis-benchmark's default report, `-q` and `--csv`.

use super::{first_number, latency, throughput};
use crate::metric::number;
use crate::results::{Findings, Parser, excerpt};

const LATENCIES: [&str; 4] = ["avg", "p50", "p95", "p99"];
const ERRORS: [&str; 5] = [
    "Error from server",
    "Error: ",
    "Could not connect to",
    "All clients disconnected",
    "Unexpected error reply",
];

#[derive(Default)]
pub(super) struct RedisBenchmark {
    /// The title of the default report in hand.
    test: Option<String>,
    clients: Option<u32>,
    /// The header of the latency summary, when its values are the next line.
    summary_columns: Option<Vec<String>>,
    /// Without the first, which is the title.
    csv_columns: Option<Vec<String>>,
}

impl Parser for RedisBenchmark {
    fn line(&mut self, line: &str, found: &mut Findings) {
        let text = line.trim();
        if ERRORS.iter().any(|error| text.starts_with(error)) {
            found.failure(excerpt(text));
        } else if !text.is_empty() && self.read(text, found).is_none() {
            found.unreadable("a result of redis-benchmark with finite numbers", line);
        }
    }
}

impl RedisBenchmark {
    /// Gives nothing if the line is one that is read and its numbers are not there.
    fn read(&mut self, text: &str, found: &mut Findings) -> Option<()> {
        let title = text.strip_prefix("====== ");
        if let Some(title) = title.and_then(|title| title.strip_suffix(" ======")) {
            self.test = Some(excerpt(title));
            self.clients = None;
        } else if let Some(columns) = self.summary_columns.take() {
            let test = self.test.take()?;
            let cells: Vec<_> = text.split_whitespace().collect();
            self.add_row(&test, &columns, &cells, found)?;
        } else if let Some(clients) = text.strip_suffix(" parallel clients") {
            self.clients = Some(clients.parse().ok()?);
        } else if self.test.is_some() && text.starts_with("avg ") {
            self.summary_columns = Some(text.split_whitespace().map(str::to_owned).collect());
        } else if let Some((before, after)) = text.rsplit_once(" requests per second") {
            let (title, rate) = before.rsplit_once(": ").unwrap_or(("", before));
            if title.is_empty() || title == "throughput summary" {
                self.add(self.test.as_ref()?, "rps", number::parse(rate)?, found);
            } else {
                self.clients = None;
                self.add(title, "rps", number::parse(rate)?, found);
                if let Some(median) = after.strip_prefix(", p50=") {
                    self.add(title, "p50", first_number(median)?, found);
                }
            }
        } else if let Some(row) = text.strip_prefix('"').filter(|row| row.contains("\",\"")) {
            self.csv_row(row.strip_suffix('"')?, found)?;
        }
        Some(())
    }

    /// redis-benchmark does not escape a title, so a CSV reader would refuse some of its rows.
    fn csv_row(&mut self, row: &str, found: &mut Findings) -> Option<()> {
        if let Some(names) = row.strip_prefix("test\",\"") {
            let names = names.split("\",\"");
            let names = names.map(|name| name.trim_end_matches("_latency_ms").to_owned());
            let names: Vec<_> = names.collect();
            let is_known =
                |name: &str| LATENCIES.contains(&name) || matches!(name, "rps" | "min" | "max");
            for name in names.iter().filter(|name| !is_known(name)) {
                found.warn(format!("the column `{}` is not read", excerpt(name)));
            }
            self.csv_columns = Some(names);
            return Some(());
        }
        // Before release 6.2 there is no header, and only the rate.
        let only_rate = ["rps".to_owned()];
        let columns = self.csv_columns.as_deref().unwrap_or(&only_rate);
        let mut cells: Vec<_> = row.rsplitn(columns.len() + 1, "\",\"").collect();
        let title = cells.pop()?;
        if self.csv_columns.is_none() && title.contains("\",\"") {
            return None;
        }
        if title.eq_ignore_ascii_case("total") {
            found.warn("left out a row of totals");
            return Some(());
        }
        cells.reverse();
        self.clients = None;
        self.add_row(title, columns, &cells, found)
    }

    fn add_row(
        &self,
        test: &str,
        columns: &[String],
        cells: &[&str],
        found: &mut Findings,
    ) -> Option<()> {
        if cells.len() != columns.len() {
            return None;
        }
        for (column, cell) in columns.iter().zip(cells) {
            self.add(test, column, number::parse(cell)?, found);
        }
        Some(())
    }

    fn add(&self, test: &str, column: &str, value: f64, found: &mut Findings) {
        let label = match column {
            _ if test.contains("(needed to benchmark") => return,
            "rps" => throughput(format!("{test}/ops_per_sec"), "ops/s"),
            _ if LATENCIES.contains(&column) => latency(format!("{test}/latency_{column}"), "ms"),
            _ => return,
        };
        found.add(label.threads(self.clients.unwrap_or(1)), value);
    }
}

#[cfg(test)]
mod tests {
    use crate::results::testing::{brief, read, sample};

    fn metrics(text: &str) -> Vec<String> {
        let results = read("redis-benchmark", text);
        assert_eq!(
            (results.objection(), results.all_warnings()),
            (None, vec![])
        );
        brief(&results)
    }

    #[test]
    fn the_default_report_has_the_clients() {
        let metrics = metrics(&sample("redis-benchmark", "default.txt"));
        assert_eq!(
            metrics[..6],
            [
                "SET/ops_per_sec@4=9803.92 ops/s higher",
                "SET/latency_avg@4=0.31 ms lower",
                "SET/latency_p50@4=0.055 ms lower",
                "SET/latency_p95@4=1.295 ms lower",
                "SET/latency_p99@4=6.303 ms lower",
                "GET/ops_per_sec@4=18518.52 ops/s higher"
            ]
        );
        assert_eq!(metrics.len(), 10);
    }

    #[test]
    fn an_edited_csv_is_warned_of() {
        let csv = "\"test\",\"rps\",\"mean\"\n\"SET\",\"10\",\"1\"\n\"Total\",\"10\",\"1\"\n";
        let results = read("redis-benchmark", csv);
        assert_eq!(brief(&results), ["SET/ops_per_sec@1=10 ops/s higher"]);
        assert_eq!(results.warnings.len(), 2);
    }

    #[test]
    fn quiet_output_gives_neither_progress_nor_preparation() {
        let metrics = metrics(&sample("redis-benchmark", "quiet.txt"));
        assert_eq!(metrics.len(), 8);
        assert_eq!(
            metrics[6..],
            [
                "MSET (10 keys)/ops_per_sec@1=23866.35 ops/s higher",
                "MSET (10 keys)/latency_p50@1=0.831 ms lower"
            ]
        );
    }

    #[test]
    fn csv_has_the_same_names() {
        let metrics = metrics(&sample("redis-benchmark", "results.csv"));
        assert_eq!(metrics[0], "SET/ops_per_sec@1=19230.77 ops/s higher");
        assert_eq!(metrics[9], "GET/latency_p99@1=8.127 ms lower");
    }

    #[test]
    fn old_releases_give_only_the_rate() {
        for text in [
            "====== get a: b ======\n  1 parallel clients\n99.5% <= 1 milliseconds\n250.50 requests per second\n",
            "get a: b: 100.00\rget a: b: 250.50 requests per second\n",
            "\"get a: b\",\"250.50\"\n",
        ] {
            assert_eq!(metrics(text), ["get a: b/ops_per_sec@1=250.5 ops/s higher"]);
        }
    }

    #[test]
    fn errors_and_infinite_rates_are_reported() {
        let text = "SET: inf requests per second\nGET: rps=0.0\rError from server: WRONGTYPE\n";
        let results = read("redis-benchmark", text);
        assert!(results.unreadable[0].ends_with("`SET: inf requests per second`"));
        assert!(results.failures[0].ends_with("Error from server: WRONGTYPE"));
    }
}
