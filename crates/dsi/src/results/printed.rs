//! Parsers for tools that print their results among other lines.

use indexmap::IndexMap;
use perflane_formats::Error as FileError;
use perflane_formats::perf::Better;
use serde_json::{Number, Value};

use super::findings::{Findings, Label, OPS_PER_SEC};
use crate::lines::{excerpt, for_each_line};

/// Feeds each line to `parse`. Where that gives nothing, the line was not of the `expected` form.
fn scan(
    found: &mut Findings,
    expected: &str,
    mut parse: impl FnMut(&mut Findings, &str) -> Option<()>,
) -> Result<(), FileError> {
    let path = found.path.clone();
    let outcome = for_each_line(&path, |number, line| {
        if parse(found, line).is_none() {
            found.problem(
                Some(number),
                format!("expected {expected}, found `{}`", excerpt(line)),
            );
        }
    });
    outcome.map_err(|error| found.error(format!("cannot read the file: {error}")))
}

pub(super) fn shell(found: &mut Findings) -> Result<(), FileError> {
    scan(found, "`>>> name : value threads`", |found, line| {
        let Some(result) = line.strip_prefix(">>> ") else {
            return Some(());
        };
        let (name, numbers) = result.rsplit_once(" : ")?;
        let mut numbers = numbers.split_whitespace();
        let value = float(numbers.next()?)?;
        let threads = numbers
            .next()
            .map_or(Some(1), |threads| threads.parse().ok())?;
        found.add(Label::new(name.trim(), threads, Better::Higher), value);
        Some(())
    })
}

pub(super) fn ycsb(found: &mut Findings, id: &str) -> Result<(), FileError> {
    let mut threads = 1;
    scan(found, "a number", |found, line| {
        if let Some(arguments) = line.strip_prefix("Command line:") {
            let flag = arguments
                .split_whitespace()
                .skip_while(|word| *word != "-threads")
                .nth(1);
            let property = || {
                arguments
                    .split_whitespace()
                    .find_map(|word| word.strip_prefix("threadcount="))
            };
            threads = flag.or_else(property).unwrap_or("1").parse().ok()?;
        } else if let Some((operation, rest)) = line.strip_prefix('[').and_then(|line| line.split_once("], "))
            && let Some((measure, value)) = rest.split_once(", ")
            && let Some(label) = ycsb_label(id, operation, measure, threads)
            // YCSB's word for the latency of an operation that never ran.
            && value.trim() != "NaN"
        {
            found.add(label, float(value)?);
        }
        Some(())
    })
}

fn ycsb_label(id: &str, operation: &str, measure: &str, threads: u32) -> Option<Label> {
    if (operation, measure) == ("OVERALL", "Throughput(ops/sec)") {
        return Some(Label::of_test(id, OPS_PER_SEC, threads, Better::Higher));
    }
    let statistic = match measure {
        "AverageLatency(us)" => "average",
        _ => measure.strip_suffix("PercentileLatency(us)")?,
    };
    let timed = matches!(
        operation,
        "READ" | "UPDATE" | "INSERT" | "SCAN" | "DELETE" | "READ-MODIFY-WRITE"
    );
    let key = format!(
        "{statistic}_{}_latency_us",
        operation.to_lowercase().replace('-', "_")
    );
    let mut label = Label::of_test(id, &key, threads, Better::Lower);
    if operation != "READ" || !matches!(statistic, "average" | "95th" | "99th") {
        label.perf = None;
    }
    timed.then_some(label)
}

pub(super) fn tpcc(found: &mut Findings, id: &str) -> Result<(), FileError> {
    let (mut is_final, mut threads) = (false, 1_u32);
    scan(found, "a thread count or a rate", |found, line| {
        is_final |= line.contains("Final Results");
        let mut words = line.split_whitespace();
        if is_final && line.contains("Threads:") {
            threads = words.next_back()?.parse().ok()?;
        } else if is_final && words.next() == Some("NEW_ORDER") {
            let rate = words.nth(2)?.parse::<f64>().ok()? * f64::from(threads);
            found.add(
                Label::of_test(id, OPS_PER_SEC, threads, Better::Higher),
                Number::from_f64(rate)?,
            );
        }
        Some(())
    })
}

pub(super) fn sysbench(found: &mut Findings, id: &str) -> Result<(), FileError> {
    const MAX_SECTION: usize = 4 << 20;
    let (mut threads, mut section) = (1, None::<String>);
    scan(found, "valid JSON before this line", |found, line| {
        match line.trim().strip_prefix("--- sysbench json ") {
            Some("options start ---" | "results start ---") => section = Some(String::new()),
            Some("options end ---") => {
                let options: Value = serde_json::from_str(&section.take()?).ok()?;
                threads = options["threads"]
                    .to_string()
                    .trim_matches('"')
                    .parse()
                    .ok()?;
            }
            Some("results end ---") => {
                let results: IndexMap<String, Number> =
                    serde_json::from_str(&section.take()?).ok()?;
                for (key, value) in results {
                    let better = if key.contains("latency") {
                        Better::Lower
                    } else {
                        Better::Higher
                    };
                    found.add(
                        Label {
                            metric: key.clone(),
                            ..Label::new(&format!("{id}_{key}"), threads, better)
                        },
                        value,
                    );
                }
            }
            _ => section
                .iter_mut()
                .filter(|json| json.len() < MAX_SECTION)
                .for_each(|json| json.push_str(line)),
        }
        Some(())
    })
}

/// A finite number in text.
fn float(text: &str) -> Option<Number> {
    Number::from_f64(text.trim().parse().ok()?)
}
