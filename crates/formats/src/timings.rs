//! Past durations of tests, from JUnit XML or the JSON of pytest-split and Knapsack.

use std::path::Path;

use indexmap::IndexMap;
use serde_json::Value;

use crate::error::Error;
use crate::junit::{self, Status};
use crate::{json, text};

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Timings {
    /// Each test once, in file order. Skipped tests and unknown times are left out.
    pub seconds: Vec<(String, f64)>,
    pub warnings: Vec<String>,
}

/// Reads a file of any of the three kinds, telling them apart by what they hold.
pub fn read(path: impl AsRef<Path>) -> Result<Timings, Error> {
    let path = path.as_ref();
    parse(
        &text::read_bytes(path, text::MAX_BYTES)?,
        &path.display().to_string(),
    )
}

pub fn parse(bytes: &[u8], file: &str) -> Result<Timings, Error> {
    let (times, mut warnings) = match text::decode_lossy(bytes).trim_start().chars().next() {
        Some('<') => from_junit(junit::parse(bytes, file)?),
        Some('{' | '[') => (from_json(&text::decode(bytes, file)?, file)?, Vec::new()),
        _ => {
            return Err(Error::new(
                file,
                "expected JUnit XML, or JSON that maps each test to its seconds",
            ));
        }
    };
    let unknown: Vec<_> = times
        .iter()
        .filter(|(_, seconds)| seconds.is_none())
        .collect();
    if let Some((first, _)) = unknown.first() {
        warnings.push(format!(
            "{file}: left out {} without a usable time, such as `{first}`",
            unknown.len()
        ));
    }
    let seconds = times
        .into_iter()
        .filter_map(|(name, seconds)| Some((name, seconds?)))
        .collect();
    Ok(Timings { seconds, warnings })
}

type Times = IndexMap<String, Option<f64>>;

fn from_junit(parsed: junit::Parsed) -> (Times, Vec<String>) {
    let mut times = Times::new();
    for case in parsed
        .cases
        .iter()
        .filter(|case| case.status != Status::Skipped)
    {
        // A name that repeats is one test with several sets of parameters, or several tries.
        let total = times.entry(name_of(case)).or_default();
        *total = total
            .iter()
            .chain(&case.seconds)
            .copied()
            .reduce(|a, b| a + b);
    }
    (times, parsed.warnings)
}

/// JavaScript's runners are given files, and their cases' names do not tell the file.
fn name_of(case: &junit::Case) -> String {
    const SCRIPTS: [&str; 8] = ["js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "cts"];
    let is_script = |file: &&str| {
        file.rsplit_once('.')
            .is_some_and(|(_, end)| SCRIPTS.contains(&end))
    };
    match case.file.as_deref().filter(is_script) {
        Some(file) => format!("{file}::{} {}", case.classname, case.name),
        None => case.full_name(),
    }
}

fn from_json(source: &str, file: &str) -> Result<Times, Error> {
    // Early releases of pytest-split wrote a list of pairs.
    let pairs: Vec<(String, Value)> = match source.trim_start().starts_with('[') {
        true => json::parse(source, file)?,
        false => json::parse::<IndexMap<_, _>>(source, file)?
            .into_iter()
            .collect(),
    };
    let time = |(name, value): (String, Value)| match value {
        Value::Array(_) | Value::Object(_) | Value::Bool(_) => Err(Error::new(
            file,
            format!("expected a number of seconds for `{name}`"),
        )),
        Value::String(text) => Ok((name, junit::seconds(&text))),
        number => Ok((name, number.as_f64().and_then(junit::plausible))),
    };
    pairs.into_iter().map(time).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_file_gives_the_same_timings() {
        let xml = r#"<testsuite><testcase name="b" time="1,5"/><testcase name="b" time="0.5"/><testcase name="a" time="-1"/>
            <testcase name="s" time="0"><skipped/></testcase></testsuite>"#;
        for source in [
            "\u{feff}{\"b\": 2, \"a\": -1}",
            r#"[["b", 2.0], ["a", null]]"#,
            xml,
        ] {
            let timings = parse(source.as_bytes(), "f").unwrap();
            assert_eq!(timings.seconds, [("b".to_owned(), 2.0)]);
            assert_eq!(
                timings.warnings,
                ["f: left out 1 without a usable time, such as `a`"]
            );
        }
    }

    #[test]
    fn other_files_are_refused() {
        assert_eq!(parse(b"{\n\"a\": }", "f").unwrap_err().line(), Some(2));
        for source in ["", "a,1", r#"{"results": []}"#] {
            assert!(parse(source.as_bytes(), "f").is_err());
        }
    }
}
