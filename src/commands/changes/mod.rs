//! `perflane changes`: the change points of the series in a file.

mod columns;
mod dates;
mod groups;
mod headings;
mod numbers;
mod order;
mod sheet;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use perflane_formats::{Error, did_you_mean, text};
use serde::Deserialize;
use serde_json::json;

use self::sheet::Sheet;
use crate::console::{note, one_line, print};
use crate::failure::{Exit, Outcome};
use crate::report::describe_found;

/// Fewer points cannot hold two levels.
const FEWEST_POINTS: usize = 6;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// CSV with a column for each series, or JSON lines of {"values": [...]}; - is stdin
    file: PathBuf,
    #[command(flatten)]
    choices: Choices,
    /// Print a line of JSON for each series
    #[arg(long)]
    json: bool,
}

/// What the user says about a CSV file.
#[derive(Default, clap::Args)]
struct Choices {
    /// Only this column of a CSV file
    #[arg(long, value_name = "NAME")]
    column: Vec<String>,
    /// Make a series for each value of this column
    #[arg(long, value_name = "NAME")]
    by: Vec<String>,
    /// Sort the rows by this column of dates, numbers or versions
    #[arg(long, value_name = "NAME")]
    order_by: Option<String>,
    /// Take the rows as they come, whatever their dates or numbers say
    #[arg(long, conflicts_with = "order_by")]
    keep_order: bool,
}

/// What was assumed or left out in reading a file, each said once.
#[derive(Default)]
struct Notes(Vec<String>);

impl Notes {
    fn add(&mut self, text: String) {
        if !self.0.contains(&text) {
            self.0.push(text);
        }
    }
}

#[derive(Debug)]
struct Series {
    name: String,
    /// The heading of its values in a CSV file.
    column: Option<String>,
    unit: Option<String>,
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
    let (file, mut notes) = (args.file.display().to_string(), Notes::default());
    let series = parse(&text, &file, &args.choices, &mut notes);
    if let Ok(series) = &series {
        note_short(series, &mut notes);
    }
    for text in &notes.0 {
        note(one_line(&format!("warning: {file}: {text}")));
    }
    let series = series?;
    let title = |series: &Series| match &series.unit {
        Some(unit) if headings::unit(&series.name) != Some(unit) => {
            format!("{} ({unit})", series.name)
        }
        _ => series.name.clone(),
    };
    let titles: Vec<_> = series.iter().map(title).collect();
    let changes = series.iter().map(|s| perflane_stats::changes(&s.values));
    let (changes, mut found): (Vec<_>, _) = (changes.collect(), Vec::new());
    for ((series, title), changes) in series.iter().zip(&titles).zip(&changes) {
        let mut line = Vec::new();
        for change in changes {
            let label = series.labels.get(change.index).map(String::as_str);
            let size = perflane_stats::relative(change.before, change.after);
            found.push((title.as_str(), label, change));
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
            print(json!({"name": series.name, "unit": series.unit, "changes": line}).to_string());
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

/// "No change" says nothing about these.
fn note_short(series: &[Series], notes: &mut Notes) {
    let points = |series: &Series| series.values.iter().filter(|v| v.is_finite()).count();
    let short: Vec<_> = series
        .iter()
        .filter(|s| points(s) < FEWEST_POINTS)
        .collect();
    if let Some(first) = short.first() {
        notes.add(format!(
            "{} series, such as `{}`, cannot show a change with fewer than {FEWEST_POINTS} points",
            short.len(),
            first.name
        ));
    }
}

fn parse(
    text: &str,
    file: &str,
    choices: &Choices,
    notes: &mut Notes,
) -> Result<Vec<Series>, Error> {
    let mut series = match text.trim_start().starts_with('{') {
        true => json_lines(text, file)?,
        false => columns::series(&Sheet::parse(text, file)?, choices, notes)?,
    };
    let (columns, is_named) = (&choices.column, |series: &Series, name: &String| {
        series.name == *name || series.column.as_ref() == Some(name)
    });
    if let Some(unknown) = columns
        .iter()
        .find(|c| !series.iter().any(|s| is_named(s, c)))
    {
        let hint = did_you_mean(unknown, series.iter().map(|series| &series.name));
        return Err(Error::new(
            file,
            format!("it has no series `{unknown}`{hint}"),
        ));
    }
    series.retain(|s| columns.is_empty() || columns.iter().any(|c| is_named(s, c)));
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
            column: None,
            unit: None,
            labels: Vec::new(),
        })
    };
    // Python writes a gap as a bare `NaN`, which JSON does not have.
    let piece = |(index, piece): (usize, &str)| match index % 2 {
        0 => piece.replace("NaN", "null"),
        _ => piece.to_owned(),
    };
    let text = Vec::from_iter(text.split('"').enumerate().map(piece)).join("\"");
    let lines = serde_json::Deserializer::from_str(&text).into_iter();
    (1..).zip(lines).map(series).collect()
}
