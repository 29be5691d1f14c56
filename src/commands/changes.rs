//! `perflane changes`: the change points of the series in a file.

use std::path::PathBuf;

use perflane_formats::metric::Share;
use perflane_formats::sheet::{self, Choices, Notes, Series};
use perflane_formats::text;
use serde_json::json;

use crate::console::{note, one_line, print};
use crate::failure::{Exit, Outcome};
use crate::report::describe_found;

/// A change needs three points on each side.
const FEWEST_POINTS: usize = 6;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// CSV with a column for each series, or JSON lines of {"values": [...]}; - is stdin
    file: PathBuf,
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
    /// The smallest step to report [default: 2%]
    #[arg(long, value_name = "PERCENT")]
    threshold: Option<Share>,
    /// Print a line of JSON for each series
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args) -> Outcome {
    let path = match args.file.to_str() {
        Some("-") => "/dev/stdin".as_ref(),
        _ => args.file.as_path(),
    };
    // Excel saves plain CSV in a local code page. Lossy decoding keeps all of its digits.
    let text = text::decode_lossy(&text::read_bytes(path, text::MAX_BYTES)?);
    let (file, mut notes) = (args.file.display().to_string(), Notes::default());
    let mut choices = Choices::default();
    (choices.column, choices.by) = (args.column.clone(), args.by.clone());
    (choices.order_by, choices.keep_order) = (args.order_by.clone(), args.keep_order);
    let series = sheet::parse(&text, &file, &choices, &mut notes);
    if let Ok(series) = &series {
        note_short(series, &mut notes);
    }
    for text in notes.all() {
        note(one_line(&format!("warning: {file}: {text}")));
    }
    let series = series?;
    let titles: Vec<_> = series.iter().map(Series::title).collect();
    let changes = series.iter().map(|series| match args.threshold {
        Some(least) => perflane_stats::changes_of_at_least(&series.values, least.fraction()),
        None => perflane_stats::changes(&series.values),
    });
    let (changes, mut found): (Vec<_>, _) = (changes.collect(), Vec::new());
    for ((series, title), changes) in series.iter().zip(&titles).zip(&changes) {
        let mut line = Vec::new();
        for change in changes {
            let label = series.labels.get(change.index).map(String::as_str);
            let size = perflane_stats::relative(change.before, change.after);
            found.push((title.as_str(), &series.labels[..], change));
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

/// Warns of series that are too short for any change to be detected.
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
