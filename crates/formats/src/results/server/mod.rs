//! The formats of tools that put load on a server.

mod db_bench;
mod k6;
mod pgbench;
mod redis_benchmark;
mod wrk;

use super::Format;
use super::findings::Label;
use crate::perf::Better;

pub(super) const FORMATS: &[Format] = &[
    Format::new::<pgbench::Pgbench>("pgbench"),
    Format::new::<redis_benchmark::RedisBenchmark>("redis-benchmark"),
    Format::new::<db_bench::DbBench>("db_bench"),
    Format::new::<wrk::Wrk>("wrk"),
    Format::new::<k6::K6>("k6").with_json("\"metrics\""),
];

fn throughput(name: impl Into<String>, unit: &str) -> Label {
    Label::new(name).unit(unit).better(Better::Higher)
}

fn latency(name: impl Into<String>, unit: &str) -> Label {
    Label::new(name).unit(unit).better(Better::Lower)
}

/// The number that is the first word of `text`.
fn first_number(text: &str) -> Option<f64> {
    crate::metric::number::parse(text.split_whitespace().next()?)
}
