//! wrk's report.

use super::{first_number, latency, throughput};
use crate::metric::{number, unit};
use crate::results::{Findings, Parser, excerpt};

#[derive(Default)]
pub(super) struct Wrk {
    connections: Option<u32>,
    in_distribution: bool,
    awaits_rate: bool,
}

impl Parser for Wrk {
    fn line(&mut self, line: &str, found: &mut Findings) {
        let text = line.trim();
        if text.starts_with("unable to connect to ") || text.starts_with("unable to resolve ") {
            found.failure(excerpt(text));
        } else if self.read(text, found).is_none() {
            found.unreadable("a line of wrk's report", line);
        }
    }

    fn finish(&mut self, found: &mut Findings) {
        if self.awaits_rate {
            found.problem("a report ends before its `Requests/sec` line");
        }
    }
}

impl Wrk {
    /// Gives nothing if the line is one that is read and its numbers are not there.
    fn read(&mut self, text: &str, found: &mut Findings) -> Option<()> {
        let words: Vec<_> = text.split_whitespace().take(12).collect();
        let (label, value) = match words[..] {
            [_, "threads", "and", connections, "connections"] => {
                self.finish(found);
                self.awaits_rate = true;
                self.connections = Some(connections.parse().ok()?);
                return Some(());
            }
            ["Latency", "Distribution", ..] => {
                // wrk2 may add a second distribution, which ignores the delay before a request.
                self.in_distribution = !text.contains("Uncorrected");
                return Some(());
            }
            ["Latency", mean, _, _, _] => (latency("latency_avg", "ms"), millis(mean)?),
            [share, time] if self.in_distribution && share.ends_with('%') => {
                let percent = number::parse(share.trim_end_matches('%'))?;
                (latency(format!("latency_p{percent}"), "ms"), millis(time)?)
            }
            ["Requests/sec:", rate] => {
                self.awaits_rate = false;
                (
                    throughput("requests_per_sec", "req/s"),
                    number::parse(rate)?,
                )
            }
            ["Transfer/sec:", size] => (throughput("bandwidth", "B/s"), bytes(size)?),
            _ => return self.count(&words, found),
        };
        // A latency of 0 stands for no response.
        if value > 0.0 {
            found.add(label.threads(self.connections.unwrap_or(1)), value);
        }
        Some(())
    }

    fn count(&mut self, words: &[&str], found: &mut Findings) -> Option<()> {
        let count = |word: &str| first_number(word.trim_end_matches(','));
        let (tried, failed) = match *words {
            [requests, "requests", "in", _, _, "read"] => {
                self.in_distribution = false;
                if requests == "0" {
                    found.failure("no request was answered");
                }
                (count(requests)?, 0.0)
            }
            ["Non-2xx", "or", "3xx", "responses:", responses] => (0.0, count(responses)?),
            ["Socket", "errors:", _, connect, _, read, _, write, _, late] => {
                // A late response is among the requests, and a broken connection is not.
                let broken = count(connect)? + count(read)? + count(write)?;
                (broken, broken + count(late)?)
            }
            ["Non-2xx" | "Requests/sec:", ..] | ["Socket", "errors:", ..] => return None,
            _ => return Some(()),
        };
        found.operations("requests", tried, failed);
        Some(())
    }
}

fn millis(text: &str) -> Option<f64> {
    let (value, unit) = number::split_unit(text);
    let unit = if unit == "m" { "min" } else { unit };
    unit::convert(number::parse(value)?, unit, "ms")
}

/// wrk's `KB` is 1,024 bytes.
fn bytes(text: &str) -> Option<f64> {
    let (value, unit) = number::split_unit(text);
    let unit = match unit.strip_suffix('B')? {
        "" => "B".to_owned(),
        prefix => format!("{prefix}iB"),
    };
    unit::convert(number::parse(value)?, &unit, "B")
}

#[cfg(test)]
mod tests {
    use crate::results::testing::{brief, read, sample};

    #[test]
    fn times_are_in_milliseconds_and_sizes_are_binary() {
        let text = sample("wrk", "latency.txt");
        let results = read("wrk", &text);
        assert_eq!(
            brief(&results),
            [
                "latency_avg@4=0.78374 ms lower",
                "latency_p50@4=0.202 ms lower",
                "latency_p75@4=0.96 ms lower",
                "latency_p90@4=2.44 ms lower",
                "latency_p99@4=5.27 ms lower",
                "requests_per_sec@4=12116.37 req/s higher",
                "bandwidth@4=3806330.88 B/s higher"
            ]
        );
        assert_eq!(
            (results.objection(), results.all_warnings()),
            (None, vec![])
        );
        let slow = read("wrk", text.replace("5.27ms", "1.50m"));
        assert_eq!(brief(&slow)[4], "latency_p99@4=90000 ms lower");
    }

    #[test]
    fn bad_statuses_and_socket_errors_are_failed_requests() {
        for (file, said) in [
            ("non-2xx.txt", "3334 of 13335"),
            ("socket-errors.txt", "822 of 3289"),
        ] {
            let failures = read("wrk", sample("wrk", file)).failures;
            assert!(failures[0].starts_with(said), "{failures:?}");
        }
    }

    #[test]
    fn a_run_without_responses_or_without_its_end_fails() {
        let text = sample("wrk", "latency.txt");
        let silent = read("wrk", text.replace("12197 requests", "0 requests"));
        assert!(silent.failures[0].ends_with("no request was answered"));
        let cut = read("wrk", text.split_once("Requests/sec").unwrap().0);
        assert!(cut.problems[0].contains("ends before"));
    }
}
