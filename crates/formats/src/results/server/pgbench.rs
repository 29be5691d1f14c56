//! pgbench's summary.

use super::{first_number, latency, throughput};
use crate::metric::number;
use crate::results::{Findings, Parser, excerpt};

#[derive(Default)]
pub(super) struct Pgbench {
    summary: Option<Summary>,
    /// The last error, which stands unless pgbench goes on to say that it ignores it.
    error: Option<String>,
}

#[derive(Default)]
struct Summary {
    clients: Option<u32>,
    /// Under `--transactions`.
    planned: Option<f64>,
    all: Counts,
    has_tps: bool,
    /// The section in hand, when there are several scripts.
    script: Option<(String, Counts)>,
}

#[derive(Default)]
struct Counts {
    processed: f64,
    /// With those that `--latency-limit` skipped.
    failed: f64,
}

impl Parser for Pgbench {
    fn line(&mut self, line: &str, found: &mut Findings) {
        let text = line.trim();
        let is_error = text.starts_with("pgbench: error:") || text.starts_with("pgbench: fatal:");
        // Before release 13 a message has no prefix.
        let aborted = ["client ", "Client "].iter().any(|w| text.starts_with(w))
            && text.contains(" aborted ");
        if is_error || aborted {
            self.end_error(found);
            self.error = Some(excerpt(text));
        } else if text.contains("(ignoring this error") {
            self.error = None;
        } else if text.starts_with("transaction type:") {
            self.end_summary(found);
            self.summary = Some(Summary::default());
        } else {
            if text.starts_with("number of clients:") || text.starts_with("tps = ") {
                self.summary.get_or_insert_default();
            }
            if let Some(summary) = &mut self.summary
                && summary.line(text, found).is_none()
            {
                found.unreadable("a line of pgbench's summary", line);
            }
        }
    }

    fn finish(&mut self, found: &mut Findings) {
        self.end_error(found);
        self.end_summary(found);
    }
}

impl Pgbench {
    fn end_error(&mut self, found: &mut Findings) {
        if let Some(error) = self.error.take() {
            // The line in hand is a later one.
            let line = std::mem::take(&mut found.line);
            found.failure(error);
            found.line = line;
        }
    }

    fn end_summary(&mut self, found: &mut Findings) {
        let Some(mut summary) = self.summary.take() else {
            return;
        };
        summary.end_script(found);
        let tried = summary.all.processed + summary.all.failed;
        found.operations("transactions", tried, summary.all.failed);
        if let Some(planned) = summary.planned.filter(|planned| tried < *planned) {
            found.failure(format!("only {tried} of {planned} transactions were run"));
        }
        if !summary.has_tps {
            found.failure("a summary has no `tps` line, so its run completed no transaction");
        }
    }
}

impl Summary {
    /// Gives nothing if the line is one that is read and its number is not there.
    fn line(&mut self, text: &str, found: &mut Findings) -> Option<()> {
        let clients = self.clients.unwrap_or(1);
        if let Some((_, name)) = text
            .strip_prefix("SQL script ")
            .and_then(|t| t.split_once(": "))
        {
            self.end_script(found);
            self.script = Some((script_name(name), Counts::default()));
            return Some(());
        }
        let (text, prefix, counts) = match (text.strip_prefix("- "), &mut self.script) {
            (Some(text), Some((name, counts))) => (text, format!("{name}/"), counts),
            _ => (text, String::new(), &mut self.all),
        };
        let Some((key, value)) = text.split_once([':', '=']) else {
            return Some(());
        };
        match key.trim_end() {
            "number of clients" => self.clients = Some(value.trim().parse().ok()?),
            "number of transactions actually processed" => {
                let (done, planned) = value.split_once('/').unwrap_or((value, ""));
                counts.processed = number::parse(done)?;
                self.planned = number::parse(planned);
            }
            "number of failed transactions" | "number of transactions skipped" => {
                counts.failed += first_number(value)?;
            }
            "latency average" => {
                let millis = value
                    .split_once(" ms")
                    .and_then(|(ms, _)| number::parse(ms));
                // Old releases print 0 under `--time`, and a script that never ran has NaN.
                if !value.to_lowercase().contains("nan") && millis? > 0.0 {
                    let label = latency(prefix + "latency_avg", "ms");
                    found.add(label.threads(clients), millis?);
                }
            }
            // Before release 14 there are two rates. The other one is that of later releases.
            "tps" if value.contains("(including connections establishing)") => {}
            "tps" => {
                self.has_tps = true;
                // The bracket shows that the number is whole.
                let tps = number::parse(value.split_once('(')?.0)?;
                if tps == 0.0 {
                    found.failure("no transaction was completed");
                }
                found.add(throughput("tps", "txn/s").threads(clients), tps);
            }
            key if key.ends_with("of total, tps") => {
                counts.processed = first_number(key)?;
                let tps = number::parse(value.strip_suffix(')')?)?;
                found.add(throughput(prefix + "tps", "txn/s").threads(clients), tps);
            }
            _ => {}
        }
        Some(())
    }

    fn end_script(&mut self, found: &mut Findings) {
        if let Some((name, Counts { processed, failed })) = self.script.take() {
            let kind = format!("transactions of `{name}`");
            found.operations(&kind, processed + failed, failed);
        }
    }
}

/// Leaves out a file's directory, which may differ from run to run.
fn script_name(text: &str) -> String {
    let builtin = text
        .strip_prefix("<builtin: ")
        .and_then(|t| t.strip_suffix('>'));
    excerpt(builtin.or(text.rsplit('/').next()).unwrap_or(text))
}

#[cfg(test)]
mod tests {
    use crate::results::testing::{brief, read, sample};

    #[test]
    fn each_script_has_its_metrics_and_progress_has_none() {
        let results = read("pgbench", sample("pgbench", "scripts.txt"));
        assert_eq!(
            brief(&results),
            [
                "latency_avg@2=0.197 ms lower",
                "tps@2=8084.06297 txn/s higher",
                "select only/tps@2=6035.589828 txn/s higher",
                "select only/latency_avg@2=0.096 ms lower",
                "simple update/tps@2=2048.473142 txn/s higher",
                "simple update/latency_avg@2=0.495 ms lower"
            ]
        );
        assert_eq!(
            (results.objection(), results.all_warnings()),
            (None, vec![])
        );
    }

    #[test]
    fn an_old_summary_gives_the_rate_without_connecting() {
        let old = "transaction type: TPC-B (sort of)\nnumber of clients: 8\n\
                   number of transactions actually processed: 80/80\nlatency average: 9.5 ms\n\
                   tps = 840.5 (including connections establishing)\n\
                   tps = 851.25 (excluding connections establishing)\n";
        let results = read("pgbench", old);
        assert_eq!(
            brief(&results),
            ["latency_avg@8=9.5 ms lower", "tps@8=851.25 txn/s higher"]
        );
        assert_eq!(results.objection(), None);
        let short = read("pgbench", old.replace("80/80", "70/80"));
        assert_eq!(
            short.failures,
            ["output: only 70 of 80 transactions were run"]
        );
        assert!(read("pgbench", old.split_once("tps").unwrap().0).failures[0].contains("no `tps`"));
    }

    #[test]
    fn failed_and_skipped_transactions_are_counted() {
        for (file, said) in [("failed.txt", "57 of 200"), ("skipped.txt", "399 of 503")] {
            let failures = read("pgbench", sample("pgbench", file)).failures;
            assert_eq!(failures.len(), 1, "{failures:?}");
            assert!(failures[0].starts_with(said), "{failures:?}");
        }
        let script = " - number of failed transactions: 60 (1.4%)\n";
        let results = read("pgbench", sample("pgbench", "scripts.txt") + script);
        assert!(results.failures[0].starts_with("60 of 4126 transactions of `simple update`"));
    }

    #[test]
    fn an_error_fails_the_test_unless_pgbench_ignores_it() {
        let aborted = read("pgbench", sample("pgbench", "aborted.txt"));
        assert!(aborted.failures[0].ends_with("division by zero"));
        let summary = sample("pgbench", "default.txt");
        let old = read(
            "pgbench",
            format!("client 1 aborted in state 4: ERROR\n{summary}"),
        );
        assert_eq!(old.failures.len(), 1);
        let ignored = "pgbench: error: ERROR:  relation \"pgbench_history\" does not exist\n\
                       pgbench: detail: (ignoring this error and continuing anyway)\n";
        assert_eq!(
            read("pgbench", ignored.to_owned() + &summary).objection(),
            None
        );
    }
}
