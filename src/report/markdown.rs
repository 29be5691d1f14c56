//! A comparison as Markdown, for a pull request or a job summary.

use perflane_dispatcher::trends::{Comparison, ComparisonRow, Verdict};

use super::comparison::{HEADINGS, MISSING_HEADINGS, cells, counts, missing_cells};
use super::gate::{Compared, Ruling};
use super::table::used_columns;
use crate::console::one_line;

/// For each table. GitHub refuses a comment of more than 65,536 characters.
const MOST_BYTES: usize = 20_000;

pub(crate) fn describe(id: &str, compared: &Compared, ruling: Option<&Ruling>) -> String {
    let mut parts = match compared {
        Ok(comparison) => parts(comparison),
        Err(why) => vec![
            format!("### perflane: build {} was not compared", text(id)),
            text(why),
        ],
    };
    if let Some(ruling) = ruling {
        parts.insert(1, format!("**{}**", text(&ruling.text)));
    }
    parts.join("\n\n") + "\n"
}

fn parts(comparison: &Comparison) -> Vec<String> {
    let status = comparison.status.map(|status| format!(" ({status})"));
    let mut parts = vec![
        format!("### perflane: {}", counts(comparison)),
        format!(
            "Build {}{} against {}.",
            text(&comparison.build),
            status.unwrap_or_default(),
            text(&comparison.against)
        ),
    ];
    let rows = |is_unchanged: bool| -> Vec<_> {
        let wanted = |row: &&ComparisonRow| (row.verdict == Verdict::Unchanged) == is_unchanged;
        comparison
            .metrics
            .iter()
            .filter(wanted)
            .map(cells)
            .collect()
    };
    let missing: Vec<_> = comparison.missing.iter().map(missing_cells).collect();
    parts.extend(table(HEADINGS, &rows(false)));
    parts.extend(table(MISSING_HEADINGS, &missing));
    parts.extend(table(HEADINGS, &rows(true)).map(|table| {
        format!("<details><summary>Unchanged metrics</summary>\n\n{table}\n\n</details>")
    }));
    parts.extend(
        comparison
            .notes
            .iter()
            .map(|note| format!("> {}", text(note))),
    );
    if let Some(command) = &comparison.settle {
        // Unlike a fence, indentation cannot be closed by the text inside it.
        parts.push(format!(
            "To settle what is inconclusive:\n\n    {}",
            one_line(command)
        ));
    }
    parts
}

/// The headings are those of [`super::table::table`].
fn table<const N: usize>(headings: [&str; N], rows: &[[String; N]]) -> Option<String> {
    rows.first()?;
    let shown = used_columns(rows);
    let line = |cell: &dyn Fn(usize) -> String| {
        let cells: Vec<_> = shown.iter().map(|&column| cell(column)).collect();
        format!("| {} |", cells.join(" | "))
    };
    let rule = |column: usize| match headings[column].ends_with('>') {
        true => "--:".to_owned(),
        false => "---".to_owned(),
    };
    let mut table = line(&|column| headings[column].trim_end_matches('>').to_lowercase());
    table += &format!("\n{}", line(&rule));
    for (written, row) in rows.iter().enumerate() {
        if table.len() > MOST_BYTES {
            let more = rows.len() - written;
            return Some(format!(
                "{table}\n\n{more} more row(s) are in `perflane compare --all`."
            ));
        }
        table += &format!("\n{}", line(&|column| text(&row[column])));
    }
    Some(table)
}

/// Users' text, which must make no markup, link or mention.
fn text(text: &str) -> String {
    let (text, mut escaped) = (one_line(text), String::new());
    let chars: Vec<_> = text.chars().collect();
    for (index, &c) in chars.iter().enumerate() {
        let is_letter = |index: usize| chars.get(index).is_some_and(|c| c.is_alphanumeric());
        match c {
            // Within a word it is no emphasis.
            '_' if index > 0 && is_letter(index - 1) && is_letter(index + 1) => escaped.push(c),
            '\\' | '`' | '*' | '_' | '~' | '[' | ']' | '|' | '$' => escaped.extend(['\\', c]),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            // A backslash does not stop a mention or a reference, but a word joiner after it does.
            '@' | '#' => escaped.extend([c, '\u{2060}']),
            _ => escaped.push(c),
        }
    }
    escaped
}

#[test]
fn names_stay_text() {
    assert_eq!(text("p99_wait (ms)"), "p99_wait (ms)");
    assert_eq!(
        text("a|b <img> _c_ [d](e)\n@f"),
        "a\\|b &lt;img&gt; \\_c\\_ \\[d\\](e)\\\\n@\u{2060}f"
    );
}
