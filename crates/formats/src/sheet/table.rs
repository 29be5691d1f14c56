//! CSV as spreadsheets save it.

use super::headings;
use super::numbers::{count, decimal_mark, is_gap, number, quantity};
use crate::error::Error;

/// Those that are least likely to be part of a value are tried first.
const DELIMITERS: [u8; 3] = [b'\t', b';', b','];
const LINES_SAMPLED: usize = 50;
/// The labels of summary rows under the data.
const SUMMARIES: [&str; 7] = [
    "total",
    "totals",
    "grand total",
    "sum",
    "average",
    "mean",
    "median",
];

pub(super) struct Sheet<'a> {
    pub(super) file: &'a str,
    /// Empty if the file has none.
    headings: Vec<String>,
    /// Each with its line.
    rows: Vec<(usize, Vec<String>)>,
    pub(super) usual_mark: char,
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
        // In a file of one column, a comma is part of a number.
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

fn is_quantity(cell: &str) -> bool {
    quantity(cell, '.').or(quantity(cell, ',')).is_some()
}

impl<'a> Sheet<'a> {
    pub(super) fn parse(text: &str, file: &'a str) -> Result<Self, Error> {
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
            // Files that were joined repeat their headings.
            sheet.rows.retain(|(_, cells)| *cells != sheet.headings);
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
        let has_words = |row: &usize| {
            let has = |kind: fn(&str) -> bool| self.rows[*row].1.iter().any(|cell| kind(cell));
            !has(is_number) && (!has(is_quantity) || has(|cell| headings::label(cell).is_some()))
        };
        let titles = full.filter(has_words).unwrap_or(0);
        self.rows.drain(..titles);
    }

    /// Drops last rows such as `Total,,31663`. A word that other rows begin with is a metric's
    /// name.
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
            // `4 threads` is a heading above plain numbers, and a value above others like it.
            let kind = if is_quantity(cell) {
                is_number
            } else {
                is_quantity
            };
            let mostly_numbers = 2 * below.clone().filter(|c| kind(c)).count() > below.count();
            let is_known = headings::label(cell).is_some();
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

    pub(super) fn find(&self, heading: &str) -> Option<usize> {
        let mut headings = self.headings.iter();
        headings.position(|h| h.eq_ignore_ascii_case(heading))
    }

    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(super) fn width(&self) -> usize {
        self.rows.iter().map(|row| row.1.len()).max().unwrap_or(0)
    }

    pub(super) fn name(&self, column: usize) -> String {
        let heading = self.headings.get(column).filter(|name| !name.is_empty());
        heading.cloned().unwrap_or(format!("column {}", column + 1))
    }

    pub(super) fn line(&self, row: usize) -> usize {
        self.rows[row].0
    }

    pub(super) fn cell(&self, row: usize, column: usize) -> &str {
        self.rows[row].1.get(column).map_or("", String::as_str)
    }

    pub(super) fn cells(&self, column: usize) -> impl Iterator<Item = &str> + Clone {
        (0..self.len()).map(move |row| self.cell(row, column))
    }

    /// Whether most of what the column holds are numbers.
    pub(super) fn has_numbers(&self, column: usize) -> bool {
        let filled: Vec<_> = self.cells(column).filter(|cell| !is_gap(cell)).collect();
        2 * count(&filled, decimal_mark(&filled, self.usual_mark)) > filled.len()
    }
}
