//! Parsers for tools that write a JSON or CSV file.

use indexmap::IndexMap;
use perflane_formats::perf::Better;
use perflane_formats::{Error as FileError, text};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Number, Value};

use super::findings::{Findings, Label, OPS_PER_SEC};

const MAX_BYTES: u64 = 32 << 20;

fn read(found: &Findings) -> Result<String, FileError> {
    Ok(text::decode_lossy(&text::read_bytes(
        &found.path,
        MAX_BYTES,
    )?))
}

/// The first JSON object that begins a line. fio prints its warnings ahead of it.
fn read_json<T: DeserializeOwned>(found: &Findings) -> Result<T, FileError> {
    let text = read(found)?;
    let start = if text.trim_start().starts_with('{') {
        0
    } else {
        text.find("\n{").unwrap_or(0)
    };
    T::deserialize(&mut serde_json::Deserializer::from_str(&text[start..]))
        .map_err(|error| found.error(format!("not the expected JSON: {error}")))
}

#[derive(Deserialize)]
struct FioReport {
    jobs: Vec<FioJob>,
}

#[derive(Deserialize)]
struct FioJob {
    jobname: String,
    write: Option<FioSide>,
    read: Option<FioSide>,
}

#[derive(Deserialize)]
struct FioSide {
    iops: Number,
    /// In microseconds, from fio 2.
    clat: Option<FioLatency>,
    clat_ns: Option<FioLatency>,
}

#[derive(Deserialize)]
struct FioLatency {
    mean: f64,
}

pub(super) fn fio(found: &mut Findings) -> Result<(), FileError> {
    for FioJob {
        jobname,
        write,
        read,
    } in read_json::<FioReport>(found)?.jobs
    {
        for (direction, side) in [("write", write), ("read", read)] {
            let Some(side) = side.filter(|side| side.iops.as_f64() > Some(0.0)) else {
                continue;
            };
            let label =
                |what, better| Label::new(&format!("fio_{jobname}_{direction}_{what}"), 1, better);
            if jobname.ends_with("iops_test") || jobname.ends_with("streaming_bandwidth_test") {
                found.add(label("iops", Better::Higher), side.iops);
            } else if jobname.ends_with("latency_test") {
                let micros = side
                    .clat
                    .map(|clat| clat.mean)
                    .or(side.clat_ns.map(|clat| clat.mean / 1000.0));
                match micros.and_then(Number::from_f64) {
                    Some(micros) => found.add(label("clat_mean", Better::Lower), micros),
                    None => found.problem(
                        None,
                        format!("the job `{jobname}` has no {direction} latency"),
                    ),
                }
            }
        }
    }
    Ok(())
}

pub(super) fn iperf(found: &mut Findings) -> Result<(), FileError> {
    #[derive(Deserialize)]
    struct Report {
        #[serde(default)]
        end: Value,
        error: Option<String>,
    }
    let report: Report = read_json(found)?;
    // Older releases sum up a UDP test under `sum` alone.
    let rate = ["sum_sent", "sum"]
        .iter()
        .find_map(|sum| report.end[sum]["bits_per_second"].as_number());
    if let Some(rate) = rate {
        found.add(
            Label::new("NetworkBandwidth", 1, Better::Higher),
            rate.clone(),
        );
    }
    report.error.map_or(Ok(()), |error| {
        Err(found.error(format!("iperf failed: {error}")))
    })
}

pub(super) fn linkbench(found: &mut Findings) -> Result<(), FileError> {
    #[derive(Deserialize)]
    struct Row {
        op: String,
        /// Milliseconds.
        mean: f64,
        threads: u32,
    }
    let text = read(found)?;
    for row in csv::ReaderBuilder::new()
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes())
        .deserialize()
    {
        match row {
            Ok(Row { op, mean, threads }) if mean > 0.0 => {
                let (value, better) = if op.starts_with("LOAD_") {
                    (mean, Better::Lower)
                } else {
                    (1000.0 / mean, Better::Higher)
                };
                if let Some(value) = Number::from_f64(value) {
                    found.add(Label::new(&op, threads, better), value);
                }
            }
            Ok(_) => {}
            Err(error) => found.problem(None, error),
        }
    }
    Ok(())
}

pub(super) fn genny(found: &mut Findings) -> Result<(), FileError> {
    #[derive(Deserialize)]
    struct Report {
        results: Vec<Actor>,
    }
    #[derive(Deserialize)]
    struct Actor {
        name: String,
        results: IndexMap<String, Value>,
    }
    for Actor { name, results } in read_json::<Report>(found)?.results {
        for (threads, level) in results {
            match (threads.parse(), level[OPS_PER_SEC].as_number()) {
                (Ok(threads), Some(rate)) => {
                    found.add(Label::new(&name, threads, Better::Higher), rate.clone())
                }
                _ => found.problem(
                    None,
                    format!("`{name}` has no {OPS_PER_SEC} for `{threads}` threads"),
                ),
            }
        }
    }
    Ok(())
}
