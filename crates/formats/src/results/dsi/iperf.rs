//! iperf3's `--json`.

use serde_json::Value;

use crate::perf::Better;
use crate::results::findings::{Label, Place};
use crate::results::{Findings, Parser, excerpt};

#[derive(Default)]
pub(super) struct Iperf {
    saw_report: bool,
    saw_other_form: bool,
}

impl Parser for Iperf {
    fn line(&mut self, line: &str, _: &mut Findings) {
        self.saw_other_form |= line.starts_with("[ ID]") || line.starts_with("{\"event\":");
    }

    fn json(&mut self, text: &str, found: &mut Findings) {
        let Some(report) = found.decode::<Value>(text).filter(|r| r["end"].is_object()) else {
            return;
        };
        self.saw_report = true;
        if let Some(error) = report["error"].as_str() {
            found.failure(format!("iperf failed: {}", excerpt(error)));
        }
        add_direction(&report["end"], "", Label::new("NetworkBandwidth"), found);
        let reverse = Label::new("ReverseNetworkBandwidth").place(Place::Nowhere);
        add_direction(&report["end"], "_bidir_reverse", reverse, found);
    }

    fn finish(&mut self, found: &mut Findings) {
        if self.saw_other_form && !self.saw_report {
            found.problem("iperf's text and `--json-stream` are not read; run `iperf3 --json`");
        }
    }
}

fn add_direction(end: &Value, suffix: &str, label: Label, found: &mut Findings) {
    let label = label.unit("bit/s").better(Better::Higher);
    let [sum, sent, received] =
        ["sum", "sum_sent", "sum_received"].map(|key| &end[format!("{key}{suffix}")]);
    let rate = |sum: &Value| sum["bits_per_second"].as_number().cloned();
    let is_zero = |sum: &Value| sum["bits_per_second"].as_f64() == Some(0.0);
    // Older releases sum up a UDP test under `sum` alone, with the rate that was sent.
    let at_receiver = if received.is_object() { received } else { sum };
    if is_zero(at_receiver) {
        return found.failure("nothing was received, or this is the report of a server that sent");
    }
    let count = |key| at_receiver[key].as_f64();
    let rate = match count("packets").zip(count("lost_packets")) {
        Some((packets, lost)) => {
            found.operations("UDP datagrams", packets, lost);
            if !received.is_object() && lost > 0.0 {
                let arrived = 1.0 - lost / packets.max(lost);
                let rate = count("bits_per_second").map(|sent| sent * arrived);
                rate.and_then(serde_json::Number::from_f64)
            } else {
                rate(at_receiver)
            }
        }
        // A server's report does not have the client's rate.
        None if is_zero(sent) => rate(received),
        None => rate(sent).or_else(|| rate(sum)),
    };
    if let Some(rate) = rate {
        found.add_number(label, rate);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::results::Results;
    use crate::results::testing::{brief, read, sample};

    fn end(end: Value) -> Results {
        read("iperf", json!({"end": end}).to_string())
    }

    fn udp(rate: u32, lost: u32) -> Value {
        json!({"bits_per_second": rate, "packets": 100, "lost_packets": lost})
    }

    #[test]
    fn tcp_gives_the_rate_that_was_sent() {
        let rates = |sent: u32| {
            end(
                json!({"sum_sent": {"bits_per_second": sent}, "sum_received": {"bits_per_second": 8}}),
            )
        };
        assert_eq!(brief(&rates(9)), ["NetworkBandwidth@1=9 bit/s higher"]);
        assert_eq!(brief(&rates(0)), ["NetworkBandwidth@1=8 bit/s higher"]);
    }

    #[test]
    fn udp_gives_the_rate_that_arrived() {
        for report in [
            json!({"sum": udp(800, 25), "sum_sent": udp(800, 0), "sum_received": udp(600, 25)}),
            json!({"sum": udp(800, 25)}),
        ] {
            let results = end(report);
            assert_eq!(brief(&results), ["NetworkBandwidth@1=600 bit/s higher"]);
            assert_eq!(
                results.warnings,
                ["25 of 100 UDP datagrams failed (25.00%)"]
            );
            assert_eq!(results.objection(), None);
        }
    }

    #[test]
    fn both_directions_of_a_bidirectional_test_are_read() {
        assert_eq!(
            brief(&read("iperf", sample("iperf", "udp-bidir.json"))),
            [
                "NetworkBandwidth@1=10167956.605541267 bit/s higher",
                "ReverseNetworkBandwidth@1=10167956.605541267 bit/s higher"
            ]
        );
    }

    #[test]
    fn an_error_or_almost_nothing_received_fails_the_test() {
        let silent = end(json!({"sum_sent": udp(800, 0), "sum_received": udp(0, 0)}));
        assert!(silent.failures[0].contains("nothing was received"));
        assert!(end(json!({"sum": udp(800, 95)})).failures[0].starts_with("95 of 100"));
        let refused = read("iperf", r#"{"end": {}, "error": "unable to connect"}"#);
        assert_eq!(
            refused.failures,
            ["output:1: iperf failed: unable to connect"]
        );
    }

    #[test]
    fn text_output_is_refused_with_the_flag_to_use() {
        let results = read("iperf", "[ ID] Interval           Transfer     Bitrate\n");
        assert!(results.problems[0].contains("`iperf3 --json`"));
    }
}
