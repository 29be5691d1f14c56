//! `perflane changes`: the change points of the series in a file.

mod numbers;
mod sheet;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use perflane_formats::{Error, did_you_mean, text};
use serde::Deserialize;
use serde_json::json;

use crate::console::print;
use crate::failure::{Exit, Outcome};
use crate::report::describe_found;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// CSV with a column for each series, or JSON lines of {"values": [...]}; - is stdin
    file: PathBuf,
    /// Only this column of a CSV file
    #[arg(long, value_name = "NAME")]
    column: Vec<String>,
    /// Print a line of JSON for each series
    #[arg(long)]
    json: bool,
}

#[derive(Debug)]
struct Series {
    name: String,
    /// A gap is not a number.
    values: Vec<f64>,
    /// What each row is called, if the file tells.
    labels: Vec<String>,
}

pub(crate) fn run(args: &Args) -> Outcome {
    let path = match args.file.to_str() {
        Some("-") => "/dev/stdin".as_ref(),
        _ => args.file.as_path(),
    };
    // Excel's plain CSV is in a local code page, which changes no digit.
    let text = text::decode_lossy(&text::read_bytes(path, text::MAX_BYTES)?);
    let series = parse(&text, &args.file.display().to_string(), &args.column)?;
    let changes = series.iter().map(|s| perflane_stats::changes(&s.values));
    let (changes, mut found): (Vec<_>, _) = (changes.collect(), Vec::new());
    for (series, changes) in series.iter().zip(&changes) {
        let mut line = Vec::new();
        for change in changes {
            let label = series.labels.get(change.index).map(String::as_str);
            let size = perflane_stats::relative(change.before, change.after);
            found.push((series.name.as_str(), label, change));
            line.push(json!({
                "index": change.index,
                "before": change.before,
                "after": change.after,
                "percent": size.map(|size| 100.0 * size),
                "earliest": change.earliest,
                "latest": change.latest,
                "label": label,
            }));
        }
        if args.json {
            print(json!({"name": series.name, "changes": line}).to_string());
        }
    }
    if !args.json {
        if !found.is_empty() {
            print(format!("{}\n", describe_found(&found)));
        }
        print(format!(
            "{} change(s) in {} series",
            found.len(),
            series.len()
        ));
    }
    Ok(Exit::Passed)
}

fn parse(text: &str, file: &str, columns: &[String]) -> Result<Vec<Series>, Error> {
    let mut series = match text.trim_start().starts_with('{') {
        true => json_lines(text, file)?,
        false => sheet::read(text, file, columns)?,
    };
    let names = || series.iter().map(|series| series.name.as_str());
    if let Some(unknown) = columns.iter().find(|c| !names().any(|name| name == *c)) {
        let hint = did_you_mean(unknown, names());
        return Err(Error::new(
            file,
            format!("it has no series `{unknown}`{hint}"),
        ));
    }
    series.retain(|series| columns.is_empty() || columns.contains(&series.name));
    match series.is_empty() {
        true => Err(Error::new(
            file,
            r#"it has no column of numbers and no {"values": [...]}"#,
        )),
        false => Ok(series),
    }
}

fn json_lines(text: &str, file: &str) -> Result<Vec<Series>, Error> {
    #[derive(Deserialize)]
    struct Line {
        name: Option<String>,
        values: Vec<Option<f64>>,
    }
    let series = |(number, line): (usize, serde_json::Result<Line>)| {
        let line = line.map_err(|cause| Error::at(file, cause.line(), cause))?;
        Ok(Series {
            name: line.name.unwrap_or_else(|| format!("series {number}")),
            values: line.values.iter().map(|v| v.unwrap_or(f64::NAN)).collect(),
            labels: Vec::new(),
        })
    };
    let lines = serde_json::Deserializer::from_str(text).into_iter();
    (1..).zip(lines).map(series).collect()
}
