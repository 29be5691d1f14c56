//! Units, and conversion between two that measure the same thing.

use crate::perf::Better;

/// What one side of a unit's `/` measures.
#[derive(Clone, Debug, PartialEq)]
enum Dimension {
    Time,
    Data,
    Count,
    Percent,
    /// Converts only to itself.
    Other(String),
}

/// A dimension, and the size of the unit in picoseconds, bits or things.
type Side = (Dimension, f64);

struct Unit {
    top: Side,
    per: Side,
}

const ONE: Side = (Dimension::Count, 1.0);
const SECOND: Side = (Dimension::Time, 1e12);

impl Unit {
    fn parse(text: &str) -> Self {
        let text = text.trim();
        let split = text.split_once('/').or_else(|| text.split_once(" per "));
        let (top, per) = match (split, text.to_lowercase().as_str()) {
            (Some((top, per)), _) => (side(top), side(per)),
            (_, "rps" | "qps" | "tps" | "iops" | "fps" | "hz") => (ONE, SECOND),
            (_, "tpm" | "tpmc" | "rpm") => (ONE, side("min")),
            (_, "bps" | "kbps" | "mbps" | "gbps") => (side(&text[..text.len() - 2]), SECOND),
            _ => (side(text), ONE),
        };
        Self { top, per }
    }
}

fn side(text: &str) -> Side {
    let text = text.trim();
    let lower = text.to_lowercase();
    if let Some(picoseconds) = time(&lower) {
        return (Dimension::Time, picoseconds);
    }
    if matches!(&*lower, "%" | "percent") {
        return (Dimension::Percent, 1.0);
    }
    const PREFIXES: [(&str, f64); 12] = [
        ("", 1.0),
        ("ki", 1024.0),
        ("mi", 1_048_576.0),
        ("gi", 1_073_741_824.0),
        ("ti", 1_099_511_627_776.0),
        ("k", 1e3),
        ("m", 1e6),
        ("g", 1e9),
        ("t", 1e12),
        ("kilo", 1e3),
        ("mega", 1e6),
        ("giga", 1e9),
    ];
    let prefixed = |(prefix, factor): (&str, f64)| {
        let word = lower.strip_prefix(prefix)?.trim_start();
        match word.strip_suffix('s').unwrap_or(word) {
            // `Mb` is megabits, while `MB` and `mb` are megabytes.
            "b" if text.ends_with('b') && text != lower => Some((Dimension::Data, factor)),
            "b" | "byte" => Some((Dimension::Data, 8.0 * factor)),
            "bit" => Some((Dimension::Data, factor)),
            "" if word.is_empty() => Some((Dimension::Count, factor)),
            "1" | "op" | "operation" | "it" | "iter" | "iteration" | "call" | "req" | "request"
            | "txn" | "transaction" | "query" | "querie" | "elem" | "element" | "item"
            | "event" | "msg" | "message" | "row" | "doc" | "count" => {
                Some((Dimension::Count, factor))
            }
            _ => None,
        }
    };
    let known = PREFIXES.into_iter().find_map(prefixed);
    known.unwrap_or((Dimension::Other(lower), 1.0))
}

fn time(word: &str) -> Option<f64> {
    let singular = word.strip_suffix('s').filter(|word| word.len() > 2);
    Some(match singular.unwrap_or(word) {
        "ps" | "picosecond" => 1.0,
        "ns" | "nsec" | "nano" | "nanosecond" => 1e3,
        // The micro sign and the Greek mu are two characters that look alike.
        "us" | "\u{b5}s" | "\u{3bc}s" | "usec" | "micro" | "microsecond" => 1e6,
        "ms" | "msec" | "milli" | "millisecond" => 1e9,
        "s" | "sec" | "second" => 1e12,
        "min" | "minute" => 60e12,
        "h" | "hr" | "hour" => 3600e12,
        _ => return None,
    })
}

/// `value` in the unit `to`, if both units measure the same thing. `ns` and `ns/op` do.
pub fn convert(value: f64, from: &str, to: &str) -> Option<f64> {
    if from == to {
        return Some(value);
    }
    let (from, to) = (Unit::parse(from), Unit::parse(to));
    if from.top.0 != to.top.0 || from.per.0 != to.per.0 {
        return None;
    }
    let factor = (from.top.1 * to.per.1) / (to.top.1 * from.per.1);
    if factor == 1.0 {
        return Some(value);
    }
    // Fifteen digits keep all that was measured, and make 1.01 µs exactly 1010 ns.
    let converted: f64 = format!("{:.14e}", value * factor).parse().ok()?;
    converted.is_finite().then_some(converted)
}

/// Whether `text` is a time, an amount of data, a count, a percentage, or a ratio with one of them.
pub fn is_known(text: &str) -> bool {
    let Unit { top, per } = Unit::parse(text);
    let other = |side: &Side| matches!(side.0, Dimension::Other(_));
    match text.trim() {
        // Alone, `m` may be minutes or millions.
        "" | "m" | "g" | "t" => false,
        text if text.starts_with(|c: char| c.is_ascii_digit()) => text.starts_with("1/"),
        text if text.contains('/') => !other(&top) || !other(&per),
        _ => !other(&top),
    }
}

/// Time and data are better lower, and so much per time is better higher.
pub(super) fn direction(text: &str) -> Option<Better> {
    let Unit { top, per } = Unit::parse(text);
    match (top.0, per.0) {
        (Dimension::Time, _) => Some(Better::Lower),
        (_, Dimension::Time) => Some(Better::Higher),
        (Dimension::Data, _) => Some(Better::Lower),
        _ => None,
    }
}

pub(super) fn is_time(word: &str) -> bool {
    time(word).is_some()
}

pub(super) fn is_data(text: &str) -> bool {
    let Unit { top, per } = Unit::parse(text);
    top.0 == Dimension::Data && per.0 != Dimension::Time
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_of_one_kind_convert_exactly() {
        for (value, from, to, expected) in [
            (1.01, "µs", "ns", 1010.0),
            (1.01, "μs", "ns/op", 1010.0),
            (250.0, "msecs", "seconds", 0.25),
            (2.0, "ops/ms", "req/s", 2000.0),
            (1.5, "Kelem/s", "rps", 1500.0),
            (1.0, "MiB/s", "B/sec", 1_048_576.0),
            (8.0, "Mbps", "MB/s", 1.0),
            (3.0, "M/s", "k/s", 3000.0),
            (2.0, "pages/ms", "pages/s", 2000.0),
        ] {
            assert_eq!(convert(value, from, to), Some(expected), "{from} to {to}");
        }
        for (from, to) in [
            ("ms", "ops/s"),
            ("MB", "MB/s"),
            ("pages", "apples"),
            ("%", "s"),
        ] {
            assert_eq!(convert(1.0, from, to), None, "{from} to {to}");
        }
    }

    #[test]
    fn a_word_is_not_taken_for_a_unit() {
        for text in ["ms", "ops/s", "allocs/op", "pages/s", "%", "KiB", "1/s"] {
            assert!(is_known(text), "{text}");
        }
        for text in ["", "failed:", "4", "1", "n/a", "m", "t"] {
            assert!(!is_known(text), "{text}");
        }
    }
}
