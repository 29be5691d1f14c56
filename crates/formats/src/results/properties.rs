//! Seeded property tests of every format, on its recorded outputs with damage done to them.

use std::io::Write;
use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use regex::Regex;

use super::findings::Label;
use super::testing::{read, samples_dir};
use super::{Expectations, Findings, Format, Reader, formats};
use crate::metric::{number, unit};

/// Whether a metric is a sum, product or ratio of printed numbers. The tests of its parser check
/// the arithmetic.
fn is_derived(format: Format, label: &Label) -> bool {
    let (name, unit) = (label.metric.as_str(), label.unit.as_deref());
    match format.name() {
        "fio" => name.contains("fio_mixed_"),
        "k6" => unit == Some("%"),
        "tpcc" => name.contains("ops_per_sec"),
        "linkbench" => unit == Some("ops/s"),
        "sysbench" => name.contains("latency_avg_ms") || name.contains("events_per_sec"),
        // BenchmarkDotNet prints `-` for no allocation.
        "benchmarkdotnet" => name.contains("allocated"),
        _ => false,
    }
}

#[derive(Clone, Debug)]
struct Sample {
    format: Format,
    text: String,
}

static SAMPLES: LazyLock<Vec<Sample>> = LazyLock::new(|| {
    let mut all = Vec::new();
    for format in formats() {
        let folder = match format.name() {
            "mongoshell" => "shell",
            "load" => "ycsb",
            name => name,
        };
        let files = std::fs::read_dir(samples_dir().join(folder));
        let mut paths: Vec<_> = files
            .expect(folder)
            .map(|file| file.unwrap().path())
            .collect();
        paths.sort();
        let text = |path| std::fs::read_to_string(path).unwrap();
        all.extend(paths.into_iter().map(|path| Sample {
            format,
            text: text(path),
        }));
    }
    all
});

/// By its place, which keeps the report of a failure short.
fn any_sample() -> impl Strategy<Value = usize> {
    0..SAMPLES.len()
}

#[derive(Clone, Debug)]
enum Damage {
    Cut(Index),
    Delete(Index, usize),
    Insert(Index, &'static str),
    Overwrite(Index, u8),
    Repeat(Index, usize),
}

fn any_damage() -> impl Strategy<Value = Damage> {
    let pieces = select(vec![
        "\n",
        "\r",
        " ",
        "-",
        ".",
        ",",
        "0",
        "9",
        "e",
        "1e999",
        "NaN",
        "\"",
        "{",
        "]",
        ":",
        "µ",
        "%",
        "\x1b[",
        "\0",
        "99999999999999999999999",
        "/",
        "<",
        "|",
    ]);
    prop_oneof![
        any::<Index>().prop_map(Damage::Cut),
        (any::<Index>(), 1..60_usize).prop_map(|(at, length)| Damage::Delete(at, length)),
        (any::<Index>(), pieces).prop_map(|(at, piece)| Damage::Insert(at, piece)),
        (any::<Index>(), any::<u8>()).prop_map(|(at, byte)| Damage::Overwrite(at, byte)),
        (any::<Index>(), 1..200_usize).prop_map(|(at, length)| Damage::Repeat(at, length)),
    ]
}

fn damaged(text: &str, damage: &[Damage]) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    for one in damage {
        let size = bytes.len();
        let span = |at: &Index, length: usize| {
            let start = at.index(size + 1);
            start..size.min(start + length)
        };
        let (place, new) = match one {
            Damage::Cut(at) => (span(at, size), Vec::new()),
            Damage::Delete(at, length) => (span(at, *length), Vec::new()),
            Damage::Insert(at, piece) => (span(at, 0), piece.as_bytes().to_vec()),
            Damage::Overwrite(at, byte) => (span(at, 1), vec![*byte]),
            Damage::Repeat(at, length) => (span(at, *length), bytes[span(at, *length)].repeat(2)),
        };
        bytes.splice(place, new);
    }
    bytes
}

fn findings(format: Format, chunks: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Findings {
    let mut reader = Reader::new(format, "t", "output");
    for chunk in chunks {
        reader.write_all(chunk.as_ref()).unwrap();
    }
    reader.finish()
}

/// Every reading of each whole run of digits, so that half of a number is not among them.
fn numbers_in(bytes: &[u8]) -> Vec<f64> {
    static NUMBER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[.,]?[0-9][0-9.,]*([eE][+-]?[0-9]+)?").unwrap());
    let text = String::from_utf8_lossy(bytes);
    let shown = anstream::adapter::strip_str(&text).to_string();
    let mut numbers = Vec::new();
    for found in NUMBER.find_iter(&text).chain(NUMBER.find_iter(&shown)) {
        let token = found.as_str().trim_end_matches(',');
        let trimmed = [token, token.trim_matches(','), token.trim_matches('.')];
        let pieces = token.split(',').chain(trimmed);
        for piece in pieces {
            numbers.extend(
                number::parse(piece)
                    .into_iter()
                    .chain(number::parse_grouped(piece)),
            );
            numbers.extend(piece.replace(',', ".").parse::<f64>());
        }
    }
    numbers.extend(durations_in(&shown));
    numbers
}

/// The seconds of each duration that is written in parts, as k6 writes `1h2m3.5s`.
fn durations_in(text: &str) -> Vec<f64> {
    static PART: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"([0-9]+(?:\.[0-9]+)?)(h|ms|m|s|µs|ns)").unwrap());
    let seconds = |part: regex::Captures| {
        let unit = if &part[2] == "m" { "min" } else { &part[2] };
        unit::convert(part[1].parse().unwrap(), unit, "s").unwrap()
    };
    text.split_whitespace()
        .map(|word| PART.captures_iter(word).map(seconds).sum())
        .collect()
}

/// Whether `value` is one of `numbers`, perhaps in another unit.
fn is_held(value: f64, numbers: &[f64]) -> bool {
    let decimal = (-4..=4).map(|power| 1000_f64.powi(power));
    let binary = (-4..=4).map(|power| 1024_f64.powi(power));
    let factors: Vec<_> = decimal.chain(binary).chain([60.0, 60e3, 60e9]).collect();
    let is_it = |scaled: f64| (scaled - value.abs()).abs() <= 1e-12 * value.abs();
    numbers
        .iter()
        .any(|number| factors.iter().any(|factor| is_it(number * factor)))
}

/// The values that `bytes` gives and does not hold.
fn invented(format: Format, bytes: &[u8]) -> Vec<String> {
    let numbers = numbers_in(bytes);
    let mut invented = Vec::new();
    for values in findings(format, [bytes]).metrics.into_values() {
        let name = &values.label.metric;
        if !is_derived(format, &values.label) {
            let all = values.kept.iter().filter_map(|number| number.as_f64());
            let lacking = all.filter(|value| !is_held(*value, &numbers));
            invented.extend(lacking.map(|value| format!("{format} {name}={value}")));
        }
    }
    invented
}

#[test]
fn every_recorded_output_gives_metrics_that_it_holds() {
    let mut all = Vec::new();
    for Sample { format, text } in &*SAMPLES {
        assert!(!read(format.name(), text).metrics.is_empty(), "{text}");
        all.extend(invented(*format, text.as_bytes()));
    }
    assert_eq!(all, [""; 0]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn damaged_output_gives_no_number_that_it_does_not_hold(
        sample in any_sample(), damage in prop::collection::vec(any_damage(), 1..5)
    ) {
        let Sample { format, text } = &SAMPLES[sample];
        let bytes = damaged(text, &damage);
        prop_assert_eq!(invented(*format, &bytes), [""; 0], "{}", String::from_utf8_lossy(&bytes));
    }

    #[test]
    fn any_format_on_any_output_gives_finite_metrics_or_an_objection(
        format in select(formats().collect::<Vec<_>>()), sample in any_sample(),
        damage in prop::collection::vec(any_damage(), 0..8)
    ) {
        let results = read(format.name(), damaged(&SAMPLES[sample].text, &damage));
        for measured in &results.metrics {
            prop_assert!(measured.detail.samples.iter().chain([&measured.metric.value]).all(|v| v.is_finite()));
        }
        prop_assert!(!results.metrics.is_empty() || results.objection().is_some());
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn colours_line_endings_and_the_size_of_writes_change_nothing(
        sample in any_sample(), size in 1..300_usize,
        ending in select(vec!["\n", "\r\n", "\r\r\n", "\x1b[0m\n\x1b[1;32m"])
    ) {
        let Sample { format, text } = &SAMPLES[sample];
        let shown = text.replace('\n', ending);
        let results = findings(*format, shown.as_bytes().chunks(size)).judge(Expectations::default());
        let clean = read(format.name(), text);
        prop_assert_eq!(results.objection().is_some(), clean.objection().is_some());
        prop_assert_eq!(results.metrics, clean.metrics);
    }
}
