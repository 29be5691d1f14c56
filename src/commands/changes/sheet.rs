//! CSV as spreadsheets save it.

use std::collections::HashMap;

use perflane_formats::Error;

use super::Series;
use super::numbers::{decimal_mark, is_gap, number};

/// The least likely to be part of a value come first.
const DELIMITERS: [u8; 3] = [b'\t', b';', b','];
const LINES_SAMPLED: usize = 50;
/// Headings of columns that say which run a row is, the most telling first.
const LABELS: [&str; 17] = [
    "revision",
    "commit",
    "sha",
    "hash",
    "rev",
    "version",
    "tag",
    "build",
    "run",
    "order",
    "date",
    "timestamp",
    "time",
    "index",
    "id",
    "#",
    "",
];
/// With a column `value`, the headings that say which series a row belongs to.
const NAMES: [&str; 7] = [
    "project", "branch", "variant", "task", "test", "metric", "threads",
];

/// What people write beside a formula under their data.
const SUMMARIES: [&str; 7] = [
    "total",
    "totals",
    "grand total",
    "sum",
    "average",
    "mean",
    "median",
];

struct Sheet<'a> {
    file: &'a str,
    /// Empty if the file has none.
    headings: Vec<String>,
    /// Each with its line.
    rows: Vec<(usize, Vec<String>)>,
    usual_mark: char,
}

/// Each column of numbers is a series. One that is `wanted` is, whatever its heading.
pub(super) fn read(text: &str, file: &str, wanted: &[String]) -> Result<Vec<Series>, Error> {
    let sheet = Sheet::parse(text, file)?;
    let width = sheet.rows.iter().map(|row| row.1.len()).max().unwrap_or(0);
    let labels: Vec<_> = LABELS.iter().filter_map(|name| sheet.find(name)).collect();
    let mut labels: Vec<_> = labels
        .into_iter()
        .filter(|c| sheet.is_label(*c) && width > 1)
        .collect();
    let names: Vec<_> = NAMES.iter().filter_map(|name| sheet.find(name)).collect();
    let long = sheet
        .find("value")
        .filter(|_| sheet.find("metric").is_some());
    let mut series = Vec::new();
    for column in (0..width).filter(|column| long.is_none_or(|value| value == *column)) {
        let heading = sheet.headings.get(column).filter(|name| !name.is_empty());
        let name = heading.cloned().unwrap_or(format!("column {}", column + 1));
        let is_wanted = wanted.contains(&name);
        if !is_wanted && (labels.contains(&column) || (long.is_none() && !wanted.is_empty())) {
            continue;
        }
        match sheet.numbers(column, &name)? {
            Some(values) => series.push(Series {
                name,
                values,
                labels: Vec::new(),
            }),
            None if sheet.cells(column).all(is_gap) => {}
            None => labels.push(column),
        }
    }
    if let Some(&column) = labels.first() {
        let labels: Vec<_> = sheet.cells(column).map(str::to_owned).collect();
        series.iter_mut().for_each(|s| s.labels.clone_from(&labels));
    }
    Ok(match (long, series.first()) {
        (Some(_), Some(all)) => sheet.divide(all, &names),
        _ => series,
    })
}

/// The delimiter that Excel's first line `sep=;` names, or else the likeliest.
fn delimiter(text: &str) -> u8 {
    if let Some(named) = text.strip_prefix("sep=").and_then(|r| r.bytes().next()) {
        return named;
    }
    let lines = text.lines().filter(|line| !line.trim().is_empty());
    let unquoted = |line: &str| line.split('"').step_by(2).collect::<String>();
    let lines: Vec<_> = lines.take(LINES_SAMPLED).map(unquoted).collect();
    let is_used = |delimiter: &u8| {
        let has = |line: &&String| line.as_bytes().contains(delimiter);
        let is_wordy = |line: &String| line.contains(char::is_alphabetic);
        // Under a single heading, a comma is part of a number.
        let divides = has(&&lines[0]) || lines.iter().filter(has).any(is_wordy);
        divides && 2 * lines.iter().filter(has).count() >= lines.len()
    };
    let likeliest = DELIMITERS
        .into_iter()
        .filter(|_| !lines.is_empty())
        .find(is_used);
    likeliest.unwrap_or(b';')
}

fn is_number(cell: &str) -> bool {
    number(cell, '.').or(number(cell, ',')).is_some()
}

impl<'a> Sheet<'a> {
    fn parse(text: &str, file: &'a str) -> Result<Self, Error> {
        let (delimiter, mut rows) = (delimiter(text), Vec::new());
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(delimiter).has_headers(false);
        let reader = builder.flexible(true).from_reader(text.as_bytes());
        for record in reader.into_records() {
            let record = record.map_err(|cause| Error::new(file, cause))?;
            let cells: Vec<_> = record.iter().map(|cell| cell.trim().to_owned()).collect();
            // A record's position is that of any empty lines before it.
            let (line, byte) = record.position().map_or((1, 0), |p| (p.line(), p.byte()));
            let empty = text.bytes().skip(byte as usize).take_while(|b| *b == b'\n');
            if cells.iter().any(|cell| !cell.is_empty()) && !cells[0].starts_with("sep=") {
                rows.push((line as usize + empty.count(), cells));
            }
        }
        let is_european = delimiter == b';' && text.contains(';');
        let mut sheet = Self {
            file,
            headings: Vec::new(),
            rows,
            usual_mark: if is_european { ',' } else { '.' },
        };
        sheet.drop_titles();
        sheet.drop_summaries();
        if sheet.has_headings() {
            sheet.headings = sheet.rows.remove(0).1;
            sheet.drop_units();
            sheet.check_widths()?;
        }
        Ok(sheet)
    }

    /// Drops what is above the first full row, if that row has only words.
    fn drop_titles(&mut self) {
        let filled = |cells: &[String]| cells.iter().filter(|cell| !is_gap(cell)).count();
        let rows = || self.rows.iter().take(LINES_SAMPLED).map(|(_, cells)| cells);
        let most = rows().map(|cells| filled(cells)).max();
        let full = rows().position(|cells| Some(filled(cells)) == most);
        let has_words = |row: &usize| !self.rows[*row].1.iter().any(|cell| is_number(cell));
        let titles = full.filter(has_words).unwrap_or(0);
        self.rows.drain(..titles);
    }

    /// Drops last rows such as `Total,,31663`. A word that other rows begin with is a metric's name.
    fn drop_summaries(&mut self) {
        while let Some(((_, last), above)) = self.rows.split_last()
            && SUMMARIES.contains(&last[0].trim_end_matches(':').to_lowercase().as_str())
            && above.iter().all(|(_, cells)| cells[0] != last[0])
        {
            self.rows.pop();
        }
    }

    /// Drops a row such as `,(ms),[1/s]` under the headings.
    fn drop_units(&mut self) {
        let is_unit =
            |cell: &String| cell.is_empty() || cell == "-" || cell.starts_with(['(', '[']);
        if self
            .rows
            .first()
            .is_some_and(|row| row.1.len() > 1 && row.1.iter().all(is_unit))
        {
            self.rows.remove(0);
        }
    }

    /// Whether the first row has a word above a number, or one that names a kind of label.
    fn has_headings(&self) -> bool {
        let is_heading = |(column, cell): (usize, &String)| {
            let below = self.cells(column).skip(1).filter(|cell| !is_gap(cell));
            let mostly_numbers = 2 * below.clone().filter(|c| is_number(c)).count() > below.count();
            let is_known = LABELS.contains(&&*cell.to_lowercase());
            !is_gap(cell) && !is_number(cell) && (mostly_numbers || is_known)
        };
        let first = self.rows.first();
        first.is_some_and(|(_, cells)| cells.iter().enumerate().any(is_heading))
    }

    /// A stray delimiter would put a row's numbers under the wrong headings.
    fn check_widths(&self) -> Result<(), Error> {
        let width = self.headings.len();
        let overflows = |cells: &[String]| cells.iter().skip(width).any(|c| !c.is_empty());
        match self.rows.iter().find(|(_, cells)| overflows(cells)) {
            Some((line, cells)) => {
                let cause = format!("this row has {} cells for {width} heading(s)", cells.len());
                Err(Error::at(self.file, *line, cause))
            }
            None => Ok(()),
        }
    }

    fn find(&self, heading: &str) -> Option<usize> {
        let mut headings = self.headings.iter();
        headings.position(|h| h.eq_ignore_ascii_case(heading))
    }

    fn cells(&self, column: usize) -> impl Iterator<Item = &str> + Clone {
        let rows = self.rows.iter();
        rows.map(move |(_, cells)| cells.get(column).map_or("", String::as_str))
    }

    /// A column `time` may hold when each run was, or how long it took.
    fn is_label(&self, column: usize) -> bool {
        let numbers = self
            .cells(column)
            .filter_map(|cell| number(cell, self.usual_mark));
        let numbers: Vec<_> = numbers.collect();
        !self.headings[column].eq_ignore_ascii_case("time") || numbers.is_sorted_by(|a, b| a < b)
    }

    /// None for a column of text.
    fn numbers(&self, column: usize, name: &str) -> Result<Option<Vec<f64>>, Error> {
        let filled: Vec<_> = self.cells(column).filter(|cell| !is_gap(cell)).collect();
        let mark = decimal_mark(&filled, self.usual_mark);
        if 2 * filled.iter().filter_map(|cell| number(cell, mark)).count() <= filled.len() {
            return Ok(None);
        }
        let value = |(cell, (line, _)): (&str, &(usize, _))| match number(cell, mark) {
            Some(value) => Ok(value),
            None if is_gap(cell) => Ok(f64::NAN),
            None => Err(Error::at(
                self.file,
                *line,
                format!("{name}: `{cell}` is not a number"),
            )),
        };
        let values: Result<_, _> = self.cells(column).zip(&self.rows).map(value).collect();
        values.map(Some)
    }

    /// Sorts the rows of `all` into a series for each combination of the `names` columns.
    fn divide(&self, all: &Series, names: &[usize]) -> Vec<Series> {
        let (mut series, mut places) = (Vec::new(), HashMap::new());
        for (row, (_, cells)) in self.rows.iter().enumerate() {
            let parts = names.iter().filter_map(|column| cells.get(*column));
            let parts: Vec<_> = parts.map(String::as_str).collect();
            let place = *places.entry(parts.clone()).or_insert(series.len());
            if place == series.len() {
                let parts: Vec<_> = parts.into_iter().filter(|p| !p.is_empty()).collect();
                let (name, values, labels) = (parts.join("/"), Vec::new(), Vec::new());
                series.push(Series {
                    name,
                    values,
                    labels,
                });
            }
            series[place].values.push(all.values[row]);
            series[place].labels.extend(all.labels.get(row).cloned());
        }
        series
    }
}
