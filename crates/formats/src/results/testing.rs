//! What the tests of the parsers share.

use std::io::Write;
use std::path::PathBuf;

use super::{Expectations, Reader, Results};

/// Holds a folder for each format, with output that the real tool gave.
pub(super) fn samples_dir() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("samples/results")
}

pub(super) fn sample(format: &str, file: &str) -> String {
    std::fs::read_to_string(samples_dir().join(format).join(file)).unwrap()
}

pub(super) fn read(format: &str, output: impl AsRef<[u8]>) -> Results {
    read_expecting(format, output, Expectations::default())
}

pub(super) fn read_expecting(
    format: &str,
    output: impl AsRef<[u8]>,
    expected: Expectations,
) -> Results {
    let mut reader = Reader::new(format.parse().unwrap(), "t", "output");
    reader.write_all(output.as_ref()).unwrap();
    reader.finish().judge(expected)
}

/// Each metric as `name@threads=value unit better`.
pub(super) fn brief(results: &Results) -> Vec<String> {
    let metrics = results.metrics.iter().map(|measured| {
        let metric = &measured.metric;
        let unit = measured.detail.unit.as_ref();
        let unit = unit.map(|unit| format!(" {unit}")).unwrap_or_default();
        let better = format!("{:?}", metric.better).to_lowercase();
        format!(
            "{}@{}={}{unit} {better}",
            metric.name, metric.threads, metric.value
        )
    });
    metrics.collect()
}
