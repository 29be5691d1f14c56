//! Divides the rows of a file that holds several branches or benchmarks.

use std::collections::{HashMap, HashSet};

use super::numbers::is_gap;
use super::table::Sheet;
use super::{Notes, headings};

/// The rows of each combination of the `columns`, named by it, in the order of first appearance.
pub(super) fn divide(sheet: &Sheet<'_>, columns: &[usize]) -> Vec<(String, Vec<usize>)> {
    let (mut groups, mut places) = (Vec::new(), HashMap::new());
    for row in 0..sheet.len() {
        let parts: Vec<_> = columns.iter().map(|c| sheet.cell(row, *c)).collect();
        let place = *places.entry(parts.clone()).or_insert(groups.len());
        if place == groups.len() {
            let parts: Vec<_> = parts.into_iter().filter(|p| !p.is_empty()).collect();
            groups.push((parts.join("/"), Vec::new()));
        }
        groups[place].1.push(row);
    }
    groups
}

fn combinations(sheet: &Sheet<'_>, columns: &[usize]) -> usize {
    let parts = |row| Vec::from_iter(columns.iter().map(|c| sheet.cell(row, *c)));
    (0..sheet.len()).map(parts).collect::<HashSet<_>>().len()
}

/// Adds to `by` those of the `candidates` that say what a row measured. `labels` tell runs apart.
pub(super) fn find(
    sheet: &Sheet<'_>,
    by: &mut Vec<usize>,
    candidates: &[usize],
    labels: &[usize],
    notes: &mut Notes,
) {
    let count = |sets: &[&[usize]]| combinations(sheet, &sets.concat());
    let is_known = |column: &usize| headings::names_series(&sheet.name(*column));
    let (known, unknown): (Vec<_>, Vec<_>) = candidates.iter().copied().partition(is_known);
    let chosen = by.len();
    for column in known {
        let with = count(&[by, &[column]]);
        let values = count(&[&[column]]);
        // A `name` that no two rows share is that of the run.
        if with > count(&[by]) && values < sheet.len() {
            by.push(column);
        }
    }
    let mut doubts = Vec::new();
    for column in unknown {
        let (name, with) = (sheet.name(column), count(&[by, &[column]]));
        if headings::is_remark(&name) || with == count(&[by]) || 3 * with > sheet.len() {
            continue;
        }
        // A parameter tells apart the rows of one run, and has the same values in every run.
        let (runs, cases) = (count(&[by, labels]), count(&[by, labels, &[column]]));
        let is_parameter = !labels.is_empty()
            && 2 * cases >= 3 * runs
            && 10 * cases * count(&[by]) >= 9 * runs * with;
        let is_text = !sheet.has_numbers(column);
        // A result with few distinct values also has each in every run, but in unequal numbers.
        let is_even = || {
            let cases = divide(sheet, &[by, labels, &[column]].concat());
            cases.iter().all(|(_, rows)| rows.len() == cases[0].1.len())
        };
        if is_parameter && (is_text || is_even()) {
            by.push(column);
        } else if is_text && sheet.cells(column).all(|cell| !is_gap(cell)) {
            doubts.push(column);
        }
    }
    for column in doubts {
        if count(&[by, &[column]]) > count(&[by]) {
            let name = sheet.name(column);
            notes.add(format!(
                "rows that differ in `{name}` are read as one series; --by '{name}' divides them"
            ));
        }
    }
    for column in &by[chosen..] {
        notes.add(format!("each `{}` has its own series", sheet.name(*column)));
    }
}
