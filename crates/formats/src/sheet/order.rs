//! Puts rows oldest first, by their dates, build numbers or versions.

use std::collections::HashSet;

use super::headings::Label;
use super::numbers::{is_gap, number};
use super::table::Sheet;
use super::{Notes, dates};
use crate::error::Error;

/// `v1.10.0-rc2` is the numbers 1, 10, 0, a pre-release, `rc` and 2. A date is one number.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Key {
    numbers: Vec<i128>,
    stage: Stage,
    word: String,
    count: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Stage {
    PreRelease,
    #[default]
    Release,
    /// Such as the `-5-g3f9c1a7` of `git describe`.
    Later,
}

/// A column that may give the order of the rows.
pub(super) struct OrderColumn<'a> {
    name: String,
    label: Label,
    cells: Vec<&'a str>,
    /// The keys of all rows, for each way to read the column.
    readings: Vec<Vec<Option<Key>>>,
}

/// The order of some rows according to one column.
#[derive(PartialEq)]
enum Finding {
    OldestFirst,
    NewestFirst,
    /// This and `Shuffled` hold the rows in their right order.
    SortedAsText(Vec<usize>),
    Shuffled(Vec<usize>),
    /// With the reason.
    Unclear(&'static str),
}

impl<'a> OrderColumn<'a> {
    pub(super) fn new(sheet: &'a Sheet<'_>, column: usize, label: Label) -> Self {
        let cells: Vec<_> = sheet.cells(column).collect();
        let mut instants = match label {
            Label::Version => Vec::new(),
            _ => dates::readings(&cells),
        };
        let is_date = !instants.is_empty() || matches!(label, Label::Date | Label::Time);
        if is_date && instants.is_empty() {
            // Seconds since 1970, or a spreadsheet's days.
            let count = |cell: &str| number(cell, '.').or(number(cell, ','));
            instants.extend(read_all(&cells, |cell| Some((count(cell)? * 1e6) as i128)));
        }
        let keys = |all: Vec<Option<i128>>| all.into_iter().map(|n| n.map(Key::of)).collect();
        let readings = match is_date {
            true => instants.into_iter().map(keys).collect(),
            false => Vec::from_iter(sequence(&cells, label)),
        };
        Self {
            name: sheet.name(column),
            label: if is_date && label != Label::Time {
                Label::Date
            } else {
                label
            },
            cells,
            readings,
        }
    }

    pub(super) fn is_date(&self) -> bool {
        matches!(self.label, Label::Date | Label::Time) && !self.readings.is_empty()
    }

    /// Lower is trusted more. None for a column that often counts something else, such as rows.
    fn rank(&self) -> Option<usize> {
        let trusted = [
            Label::Order,
            Label::Date,
            Label::Time,
            Label::Build,
            Label::Version,
        ];
        trusted.iter().position(|label| *label == self.label)
    }

    /// None if the column cannot be read, or is the same in all rows.
    fn judge(&self, rows: &[usize]) -> Option<Finding> {
        let findings = self
            .readings
            .iter()
            .filter_map(|keys| self.judge_by(keys, rows));
        let mut findings: Vec<_> = findings.collect();
        // Where day and month could be swapped, the reading that has the rows in order is meant.
        if findings.iter().any(Finding::is_in_order) {
            findings.retain(Finding::is_in_order);
        }
        findings.dedup();
        match findings.len() {
            0 | 1 => findings.pop(),
            _ => Some(Finding::Unclear(
                "its days could be its months; write dates as 2026-03-01",
            )),
        }
    }

    fn judge_by(&self, keys: &[Option<Key>], rows: &[usize]) -> Option<Finding> {
        let known: Vec<_> = rows.iter().filter_map(|row| keys[*row].as_ref()).collect();
        match (known.is_sorted(), known.iter().rev().is_sorted()) {
            (true, true) => return None,
            (true, false) => return Some(Finding::OldestFirst),
            (false, true) => return Some(Finding::NewestFirst),
            (false, false) => {}
        }
        let mut sorted = rows.to_vec();
        sorted.sort_by_key(|row| &keys[*row]);
        let texts = || rows.iter().map(|row| self.cells[*row]);
        let is_unique = known.iter().collect::<HashSet<_>>().len() == known.len();
        // A column `build` of decimals is more likely to hold durations.
        let is_decimal = self.label == Label::Build && known.iter().all(|k| k.numbers.len() == 2);
        Some(if known.len() < rows.len() {
            Finding::Unclear("it is out of order and has gaps")
        } else if !self.is_date() && (texts().is_sorted() || texts().rev().is_sorted()) {
            Finding::SortedAsText(sorted)
        } else if self.is_date() || self.label == Label::Order || (is_unique && !is_decimal) {
            Finding::Shuffled(sorted)
        } else {
            Finding::Unclear("it goes up and down")
        })
    }

    /// Sorts by this column because the user has asked for it.
    pub(super) fn sort(&self, rows: &mut [usize], file: &str) -> Result<(), Error> {
        let refuse = |cause| Error::new(file, format!("cannot order by `{}`: {cause}", self.name));
        let keys = self.readings.first();
        let keys = keys.ok_or_else(|| refuse("it holds no dates, numbers or versions"))?;
        match self.judge(rows) {
            Some(Finding::OldestFirst) => {}
            Some(Finding::NewestFirst) => rows.reverse(),
            Some(Finding::Unclear(cause))
                if self.is_date() || rows.iter().any(|row| keys[*row].is_none()) =>
            {
                return Err(refuse(cause));
            }
            _ => rows.sort_by_key(|row| &keys[*row]),
        }
        Ok(())
    }
}

impl Key {
    fn of(number: i128) -> Self {
        Self {
            numbers: vec![number],
            ..Self::default()
        }
    }
}

impl Finding {
    fn is_in_order(&self) -> bool {
        matches!(self, Self::OldestFirst | Self::NewestFirst)
    }
}

/// Puts `rows` oldest first, and adds a note if it reorders them or the order is unclear.
pub(super) fn arrange(orderings: &[OrderColumn<'_>], rows: &mut Vec<usize>, notes: &mut Notes) {
    let found = orderings
        .iter()
        .filter_map(|ordering| Some((ordering, ordering.judge(rows)?)));
    let mut found: Vec<_> = found.collect();
    found.retain(|(ordering, finding)| {
        ordering.rank().is_some()
            || finding.is_in_order()
            || matches!(finding, Finding::SortedAsText(_))
    });
    found.sort_by_key(|(ordering, finding)| {
        // Old versions are often measured in the order in which a shell lists them.
        let is_listed =
            ordering.label == Label::Version && matches!(finding, Finding::SortedAsText(_));
        let is_unclear = matches!(finding, Finding::Unclear(_));
        (
            ordering.rank().is_none(),
            !is_listed,
            !finding.is_in_order(),
            is_unclear,
            ordering.rank(),
        )
    });
    if found
        .first()
        .is_none_or(|(ordering, _)| ordering.rank().is_none())
    {
        for ordering in orderings
            .iter()
            .filter(|a| a.rank().is_some() && a.readings.is_empty())
        {
            let form = match ordering.label {
                Label::Date | Label::Time => "date, such as 2026-03-01",
                _ => "number or version",
            };
            notes.add(format!(
                "`{}` is not in one known form of {form}, so it cannot show whether the rows come \
                 oldest first",
                ordering.name
            ));
        }
    }
    let Some(((ordering, finding), others)) = found.split_first() else {
        return;
    };
    let name = &ordering.name;
    for (other, its) in others.iter().filter(|(other, _)| other.rank().is_some()) {
        if finding.is_in_order() && its.is_in_order() && its != finding {
            notes.add(format!(
                "`{name}` and `{}` run in opposite directions, and `{name}` decides; --order-by chooses",
                other.name
            ));
        }
    }
    let done = match finding {
        Finding::OldestFirst => return,
        Finding::NewestFirst => {
            rows.reverse();
            "runs backwards, so the rows are read from the last up"
        }
        Finding::SortedAsText(sorted) => {
            rows.clone_from(sorted);
            "is sorted as text, so the rows are put in the order of its numbers"
        }
        Finding::Shuffled(sorted) => {
            rows.clone_from(sorted);
            "is out of order, so the rows are sorted by it"
        }
        Finding::Unclear(cause) => {
            return notes.add(format!("the rows are not sorted by `{name}`, as {cause}"));
        }
    };
    notes.add(format!("`{name}` {done}; --keep-order prevents that"));
}

/// Nothing unless `read` reads every cell that is not a gap.
fn read_all<T>(cells: &[&str], read: impl Fn(&str) -> Option<T>) -> Option<Vec<Option<T>>> {
    let read = |cell: &&str| match is_gap(cell) {
        true => Some(None),
        false => read(cell).map(Some),
    };
    cells.iter().map(read).collect()
}

/// Numbers or versions that all follow the same prefix, such as `nightly-`.
fn sequence(cells: &[&str], label: Label) -> Option<Vec<Option<Key>>> {
    let whole = |mark| {
        let whole = |cell: &str| number(cell, mark).filter(|n| n.fract() == 0.0);
        read_all(cells, |cell| Some(Key::of(whole(cell)? as i128)))
    };
    // A spreadsheet may have written build 1001 as `1.001` or `1,001`.
    if matches!(label, Label::Build | Label::Order)
        && let Some(keys) = whole('.').or_else(|| whole(','))
    {
        return Some(keys);
    }
    let first = cells.iter().find(|cell| !is_gap(cell))?;
    let prefix = &first[..first.find(|c: char| c.is_ascii_digit())?];
    let prefix = prefix.trim_end_matches(['v', '#']);
    read_all(cells, |cell| {
        let key = version(cell.strip_prefix(prefix)?.trim_start_matches(['v', '#']))?;
        // Elsewhere, letters after the digits are those of a hash.
        (key.stage == Stage::Release || matches!(label, Label::Version | Label::Build))
            .then_some(key)
    })
}

fn version(text: &str) -> Option<Key> {
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.');
    let (numbers, rest) = text.split_at(end.unwrap_or(text.len()));
    let numbers = numbers
        .trim_end_matches('.')
        .split('.')
        .map(|n| n.parse().ok());
    let rest = rest.trim_start_matches(['-', '_', '~']).to_lowercase();
    let word: String = rest.chars().take_while(|c| c.is_alphabetic()).collect();
    let mut counts = rest.split(|c: char| !c.is_ascii_digit());
    Some(Key {
        numbers: numbers.collect::<Option<_>>()?,
        stage: match &*word {
            _ if rest.is_empty() => Stage::Release,
            "" | "p" | "post" | "patch" => Stage::Later,
            _ => Stage::PreRelease,
        },
        count: counts.find_map(|count| count.parse().ok()).unwrap_or(0),
        word,
    })
}
