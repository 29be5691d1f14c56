//! Turns the columns of a sheet into series.

use super::headings::{self, EXPORTED_NAMES, Label};
use super::numbers::{decimal_mark, is_ambiguous, is_gap, number, quantity};
use super::order::{self, OrderColumn};
use super::table::Sheet;
use super::{Choices, Notes, Series, groups};
use crate::error::{Error, did_you_mean};
use crate::metric::unit;

/// Each column of numbers is a series for each branch or benchmark. A column that the user
/// chose is a series even if its heading looks like a label.
pub(super) fn series(
    sheet: &Sheet<'_>,
    choices: &Choices,
    notes: &mut Notes,
) -> Result<Vec<Series>, Error> {
    let value = sheet
        .find("value")
        .filter(|_| sheet.find("metric").is_some());
    let is_chosen = |column: usize| {
        let name = sheet.name(column);
        let ending = format!("/{name}");
        choices
            .column
            .iter()
            .any(|c| *c == name || c.ends_with(&ending))
    };
    let mut by: Vec<_> = EXPORTED_NAMES
        .iter()
        .filter_map(|n| value.and(sheet.find(n)))
        .collect();
    for name in &choices.by {
        let column = named(sheet, name)?;
        if !by.contains(&column) {
            by.push(column);
        }
    }
    let order_by = choices
        .order_by
        .as_ref()
        .map(|name| named(sheet, name))
        .transpose()?;

    let (mut labels, mut measured, mut candidates) = (Vec::new(), Vec::new(), Vec::new());
    for column in (0..sheet.width()).filter(|c| !by.contains(c) && !sheet.cells(*c).all(is_gap)) {
        let is_numeric = sheet.has_numbers(column);
        let label = match is_numeric && is_chosen(column) {
            true => None,
            false => label_of(sheet, column, notes),
        };
        match label.or((Some(column) == order_by).then_some(Label::Order)) {
            Some(label) => labels.push((label, column)),
            None if is_numeric => measured.push(column),
            None => labels.push((Label::Text, column)),
        }
        if label.is_none() && ![value, order_by].contains(&Some(column)) && !is_chosen(column) {
            candidates.push(column);
        }
    }
    labels.sort();
    let ordering =
        |(label, column): &(Label, usize)| (*column, OrderColumn::new(sheet, *column, *label));
    let mut orderings: Vec<_> = labels.iter().map(ordering).collect();
    let is_date = |column: usize| {
        orderings
            .iter()
            .any(|(c, ordering)| *c == column && ordering.is_date())
    };
    // A file's only column of numbers is its result, however often a value recurs.
    candidates.retain(|column| !is_date(*column) && measured != [*column]);
    let runs = labels
        .iter()
        .filter(|(label, column)| *label != Label::Text || is_date(*column));
    let run: Vec<_> = runs.map(|(_, column)| *column).take(1).collect();
    groups::find(sheet, &mut by, &candidates, &run, notes);
    for (label, column) in &labels {
        if *label == Label::Text && !is_date(*column) && !by.contains(column) {
            note_left_out(sheet, *column, notes);
        }
    }
    orderings.retain(|(column, _)| !by.contains(column) && order_by.is_none_or(|c| c == *column));
    let orderings: Vec<_> = orderings
        .into_iter()
        .map(|(_, ordering)| ordering)
        .collect();
    let shown = labels.iter().map(|(_, c)| *c).find(|c| !by.contains(c));
    measured.retain(|column| match value {
        Some(value) => value == *column,
        None => !by.contains(column) && (choices.column.is_empty() || is_chosen(*column)),
    });
    let measured = measured
        .into_iter()
        .map(|column| Column::new(sheet, column, notes));
    let (measured, mut series): (Vec<_>, _) = (measured.collect(), Vec::new());

    for (group, mut rows) in groups::divide(sheet, &by) {
        match (order_by, orderings.first()) {
            (Some(_), Some(ordering)) => ordering.sort(&mut rows, sheet.file)?,
            _ if choices.keep_order => {}
            _ => order::arrange(&orderings, &mut rows, notes),
        }
        let label = |row: &usize| Some(sheet.cell(*row, shown?).to_owned());
        for column in &measured {
            let (values, unit) = column.values(&rows)?;
            series.push(Series {
                name: match (group.as_str(), value) {
                    (_, Some(_)) => group.clone(),
                    ("", None) => column.name.clone(),
                    _ => format!("{group}/{}", column.name),
                },
                column: Some(column.name.clone()),
                values,
                unit,
                labels: rows.iter().filter_map(label).collect(),
            });
        }
    }
    Ok(series)
}

fn named(sheet: &Sheet<'_>, name: &str) -> Result<usize, Error> {
    let names: Vec<_> = (0..sheet.width())
        .map(|column| sheet.name(column))
        .collect();
    names
        .iter()
        .position(|n| n.eq_ignore_ascii_case(name))
        .ok_or_else(|| {
            let hint = did_you_mean(name, &names);
            Error::new(sheet.file, format!("it has no column `{name}`{hint}"))
        })
}

fn label_of(sheet: &Sheet<'_>, column: usize, notes: &mut Notes) -> Option<Label> {
    let name = sheet.name(column);
    let unnamed = (sheet.find("") == Some(column)).then_some(Label::Row);
    let label = headings::label(&name)
        .or(unnamed)
        .filter(|_| sheet.width() > 1)?;
    if !matches!(label, Label::Build | Label::Run | Label::Time | Label::Row)
        || !sheet.has_numbers(column)
    {
        return Some(label);
    }
    let filled = || sheet.cells(column).filter(|cell| !is_gap(cell));
    let plain = |cell| number(cell, '.').or(number(cell, ','));
    let numbers: Vec<_> = filled().filter_map(plain).collect();
    // Values with units are measurements, not labels.
    if 2 * numbers.len() <= filled().count() {
        return None;
    }
    if label != Label::Time || is_clock(&numbers) {
        return Some(label);
    }
    numbers.is_sorted_by(|a, b| a < b).then(|| {
        notes.add(format!(
            "`{name}` only rises, so it is taken for when each run was; --column '{name}' makes it a series"
        ));
        label
    })
}

/// Whether these are Unix times in s, ms, µs or ns. Durations of 1 to 2.5 s in nanoseconds are in
/// the same range, but they fall about as often as they rise.
fn is_clock(numbers: &[f64]) -> bool {
    let is_recent = |scale: &f64| numbers.iter().all(|n| (1e9..2.5e9).contains(&(n / scale)));
    let steps = |wanted| {
        numbers
            .windows(2)
            .filter(|pair| pair[0].total_cmp(&pair[1]) == wanted)
            .count()
    };
    let (up, down) = (
        steps(std::cmp::Ordering::Less),
        steps(std::cmp::Ordering::Greater),
    );
    [1.0, 1e3, 1e6, 1e9].iter().any(is_recent) && 4 * up.min(down) <= up.max(down)
}

/// Warns about a text column that was probably meant to be a series.
fn note_left_out(sheet: &Sheet<'_>, column: usize, notes: &mut Notes) {
    let is_hash = |cell: &str| cell.len() >= 7 && cell.bytes().all(|b| b.is_ascii_hexdigit());
    let is_figure = |cell: &&str| {
        let start = cell.trim_start_matches(|c: char| !c.is_alphanumeric());
        start.starts_with(|c: char| c.is_ascii_digit()) && !is_hash(cell)
    };
    let filled = || sheet.cells(column).filter(|cell| !is_gap(cell));
    let unread = filled().find(|cell| quantity(cell, '.').or(quantity(cell, ',')).is_none());
    if let Some(cell) = unread.filter(|_| 4 * filled().filter(is_figure).count() > filled().count())
    {
        let name = sheet.name(column);
        notes.add(format!("`{name}` is left out, as `{cell}` is not a number"));
    }
}

/// A column of numbers.
struct Column<'a> {
    sheet: &'a Sheet<'a>,
    index: usize,
    name: String,
    decimal_mark: char,
}

impl<'a> Column<'a> {
    fn new(sheet: &'a Sheet<'a>, index: usize, notes: &mut Notes) -> Self {
        let (name, cells): (_, Vec<_>) = (sheet.name(index), sheet.cells(index).collect());
        let decimal_mark = decimal_mark(&cells, sheet.usual_mark);
        let is_grouped = |cell: &&&str| cell.contains(if decimal_mark == '.' { ',' } else { '.' });
        let doubtful = cells
            .iter()
            .find(is_grouped)
            .filter(|_| is_ambiguous(&cells));
        if let Some(cell) = doubtful {
            notes.add(format!(
                "{name}: the mark in `{cell}` is taken to group thousands"
            ));
        }
        Self {
            sheet,
            index,
            name,
            decimal_mark,
        }
    }

    /// The values of `rows`, all in the unit of the heading, or else of the first.
    fn values(&self, rows: &[usize]) -> Result<(Vec<f64>, Option<String>), Error> {
        let (sheet, name) = (self.sheet, &self.name);
        let fault = |row, cause| Error::at(sheet.file, sheet.line(row), format!("{name}: {cause}"));
        let is_result = sheet.find("value").is_none_or(|value| value == self.index);
        let units = sheet
            .find("unit")
            .or(sheet.find("units"))
            .filter(|_| is_result);
        let mut read = Vec::with_capacity(rows.len());
        for &row in rows {
            let cell = sheet.cell(row, self.index);
            let beside = units
                .map(|units| sheet.cell(row, units))
                .filter(|unit| !is_gap(unit));
            read.push(match quantity(cell, self.decimal_mark) {
                Some((value, "")) => Some((value, headings::unit(name).or(beside).unwrap_or(""))),
                Some(quantity) => Some(quantity),
                None if is_gap(cell) => None,
                None => return Err(fault(row, format!("`{cell}` is not a number"))),
            });
        }
        // Zero is the same in every unit, and is often written without one.
        let mut first = read.iter().flatten().filter(|(value, _)| *value != 0.0);
        let to = first.next().map_or("", |(_, unit)| *unit);
        let to = headings::unit(name)
            .filter(|unit| unit::convert(1.0, to, unit).is_some())
            .unwrap_or(to);
        let described = |unit: &str| match unit {
            "" => "has no unit".to_owned(),
            _ => format!("is in {unit}"),
        };
        let convert = |(read, row): (&Option<(f64, &str)>, &usize)| match *read {
            None => Ok(f64::NAN),
            Some((0.0, _)) => Ok(0.0),
            Some((value, from)) => unit::convert(value, from, to).ok_or_else(|| {
                let (cell, from, to) =
                    (sheet.cell(*row, self.index), described(from), described(to));
                fault(
                    *row,
                    format!("`{cell}` {from}, and the series before it {to}"),
                )
            }),
        };
        let values = read
            .iter()
            .zip(rows)
            .map(convert)
            .collect::<Result<_, _>>()?;
        Ok((values, (!to.is_empty()).then(|| to.to_owned())))
    }
}
