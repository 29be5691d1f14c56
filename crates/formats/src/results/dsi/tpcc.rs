//! The final report in py-tpcc's log.

use crate::metric::number;
use crate::perf::Better;
use crate::results::findings::{Label, OPS_PER_SEC, Place};
use crate::results::{Findings, Parser};

const TRANSACTIONS: [&str; 5] = [
    "DELIVERY",
    "NEW_ORDER",
    "ORDER_STATUS",
    "PAYMENT",
    "STOCK_LEVEL",
];

#[derive(Default)]
pub(super) struct Tpcc {
    /// From `Final Results` on. The tables before it are progress.
    report: Option<Report>,
    saw_table: bool,
    saw_final: bool,
}

#[derive(Default)]
struct Report {
    threads: u32,
    seconds: Option<f64>,
    columns: Vec<String>,
    table_ended: bool,
    /// New orders a second in one thread, from a table with a `Rate` column.
    rate: Option<f64>,
    new_orders: Option<f64>,
    tpmc: Option<f64>,
    latencies: Vec<(&'static str, f64)>,
}

impl Parser for Tpcc {
    fn line(&mut self, line: &str, found: &mut Findings) {
        self.saw_table |= line.contains("Execution Results after");
        if line.contains("Final Results") {
            self.end_report(found);
            self.saw_final = true;
            self.report = Some(Report {
                threads: 1,
                ..Report::default()
            });
        } else if let Some(report) = &mut self.report
            && report.line(line, found).is_none()
        {
            found.unreadable("a line of py-tpcc's final report", line);
        }
    }

    fn finish(&mut self, found: &mut Findings) {
        self.end_report(found);
        if self.saw_table && !self.saw_final {
            found.problem("the log has no `Final Results`; its other tables are only progress");
        }
    }
}

impl Tpcc {
    fn end_report(&mut self, found: &mut Findings) {
        let Some(report) = self.report.take() else {
            return;
        };
        let label = |name: &str, unit: &str, better| {
            let label = Label::new(name).threads(report.threads).unit(unit);
            label.better(better).place(Place::Nowhere)
        };
        // The table cuts the duration to whole seconds, so the TpmC line is more exact.
        let counted = report.new_orders.zip(report.seconds.filter(|s| *s > 0.0));
        let tpmc = (report.tpmc).or(counted.map(|(orders, seconds)| orders * 60.0 / seconds));
        let per_second = match (report.rate, tpmc) {
            (Some(rate), _) => rate * f64::from(report.threads),
            (None, Some(tpmc)) => tpmc / 60.0,
            // A run that only loads data has a final report without a table.
            (None, None) if report.seconds.is_none() => return,
            (None, None) => return found.problem("the final report has no rate of new orders"),
        };
        if per_second == 0.0 {
            found.failure("no new order was completed");
        }
        let rate = label(OPS_PER_SEC, "txn/s", Better::Higher);
        found.add(rate.place(Place::TestEntry), per_second);
        if let Some(tpmc) = tpmc {
            found.add(label("tpmC", "tpmC", Better::Higher), tpmc);
        }
        for (column, millis) in &report.latencies {
            let name = format!("new_order_latency_{column}");
            found.add(label(&name, "ms", Better::Lower), *millis);
        }
    }
}

impl Report {
    /// Gives nothing if the line is one that is read and its numbers are not there.
    fn line(&mut self, line: &str, found: &mut Findings) -> Option<()> {
        let mut words = line.split_whitespace();
        if let Some((_, rest)) = line.split_once("TpmC for ") {
            let (_, rest) = rest.split_once("WH:")?;
            self.tpmc = Some(number::parse(rest.split_whitespace().next()?)?);
        } else if self.table_ended {
            // Further rows are the progress of the next run.
        } else if line.contains("Threads:") {
            self.threads = words.next_back()?.parse().ok()?;
        } else if let Some((_, rest)) = line.split_once("Execution Results after") {
            self.seconds = Some(number::parse(rest.split_whitespace().next()?)?);
        } else {
            match words.next() {
                Some("TOTAL") => self.table_ended = true,
                Some("Complete" | "Executed") => {
                    // The unit in `Time (s)` is no column.
                    let names = line.split_whitespace().filter(|w| !w.starts_with('('));
                    self.columns = names.map(str::to_owned).collect();
                }
                Some(name) if TRANSACTIONS.contains(&name) => {
                    self.row(name, &words.collect::<Vec<_>>(), found)?;
                }
                _ => {}
            }
        }
        Some(())
    }

    fn row(&mut self, name: &str, cells: &[&str], found: &mut Findings) -> Option<()> {
        if let [.., rate, "txn/s"] = cells {
            // A time such as `1.38527397109e+11` is wider than its column and runs into the rate.
            let rate = rate
                .split_once("e+")
                .map_or(Some(*rate), |(_, r)| r.get(2..))?;
            if name == "NEW_ORDER" {
                self.rate = Some(number::parse(rate)?);
            }
            return Some(());
        }
        if cells.len() != self.columns.len() {
            return None;
        }
        let cell = |wanted: &str| {
            let at = self.columns.iter().position(|column| column == wanted)?;
            number::parse(cells[at])
        };
        let complete = cell("Complete").or_else(|| cell("Executed"))?;
        let aborts = cell("Aborts").unwrap_or_default();
        found.operations("transactions", complete + aborts, aborts);
        if name == "NEW_ORDER" {
            let latencies = ["p50", "p95", "p99"].map(|column| Some((column, cell(column)?)));
            self.latencies = latencies.into_iter().flatten().collect();
            self.new_orders = Some(complete);
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use crate::results::testing::{brief, read, sample};

    #[test]
    fn a_rate_column_is_multiplied_by_the_threads() {
        let log = sample("tpcc", "rate.log");
        for log in [log.replace("240000000.0     ", "2.40000000001e+11"), log] {
            let results = read("tpcc", log.repeat(2));
            assert_eq!(brief(&results), ["ops_per_sec@8=100 txn/s higher"]);
            assert_eq!(results.all_warnings(), [""; 0]);
        }
    }

    #[test]
    fn a_percentage_column_is_not_a_rate() {
        let log = sample("tpcc", "tpmc.log");
        let results = read("tpcc", &log);
        assert_eq!(
            brief(&results),
            [
                "ops_per_sec@4=49.5 txn/s higher",
                "tpmC@4=2970 tpmC higher",
                "new_order_latency_p50@4=31.5 ms lower",
                "new_order_latency_p95@4=70.25 ms lower",
                "new_order_latency_p99@4=96 ms lower"
            ]
        );
        assert_eq!(results.objection(), None);
        let without_tpmc = read("tpcc", log.replace("TpmC for", ""));
        assert_eq!(brief(&without_tpmc)[1], "tpmC@4=3000 tpmC higher");
    }

    #[test]
    fn many_aborts_fail_the_test() {
        let log = "Final Results\nExecution Results after 9 seconds\n\
                   Complete Time (s) Aborts\nNEW_ORDER 90 1.5 10\n";
        assert!(read("tpcc", log).failures[0].starts_with("10 of 100 transactions failed"));
    }

    #[test]
    fn a_run_that_did_not_finish_has_no_result() {
        let log = sample("tpcc", "rate.log");
        let results = read("tpcc", log.split_once("Final").unwrap().0);
        assert!(results.metrics.is_empty());
        assert!(results.problems[0].contains("no `Final Results`"));
    }
}
