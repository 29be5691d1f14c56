//! The formats of microbenchmark harnesses, and the JSON that other trackers take.

/// A pattern that is compiled once.
macro_rules! regex {
    ($pattern:expr) => {{
        static REGEX: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("the pattern is valid"));
        &*REGEX
    }};
}

mod benchmarkdotnet;
mod bmf;
mod catch2;
mod criterion;
mod go;
mod google_benchmark;
mod hyperfine;
mod jmh;
mod json;
mod libtest;
mod pytest_benchmark;
mod rows;
#[cfg(test)]
mod tests;

use super::Format;

pub(super) const FORMATS: &[Format] = &[
    Format::new::<go::Go>("go"),
    Format::new::<libtest::Libtest>("libtest"),
    // The key is `estimate` in cargo-criterion's messages and `point_estimate` in estimates.json.
    Format::new::<criterion::Criterion>("criterion").with_json("estimate\""),
    Format::new::<google_benchmark::GoogleBenchmark>("google-benchmark")
        .with_json("\"benchmarks\""),
    Format::new::<catch2::Catch2>("catch2"),
    Format::new::<jmh::Jmh>("jmh").with_json("\"primaryMetric\""),
    Format::new::<pytest_benchmark::PytestBenchmark>("pytest-benchmark")
        .with_json("\"benchmarks\""),
    Format::new::<benchmarkdotnet::BenchmarkDotNet>("benchmarkdotnet").with_json("\"Benchmarks\""),
    Format::new::<hyperfine::Hyperfine>("hyperfine").with_json("\"stddev\""),
    Format::new::<bmf::Bmf>("bmf").with_json("\"value\""),
    Format::new::<json::Json>("json").with_json("\"value\""),
];
