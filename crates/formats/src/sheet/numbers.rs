//! Numbers as spreadsheets write them: `1,234.5`, `1.234,5`, `1 234`, `12%`, `1.2 ms`.

use crate::metric::unit;

#[rustfmt::skip]
const GAPS: [&str; 29] = [
    "", "-", "--", "---", "–", "—", ".", "?", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "nat",
    "null", "(null)", "nil", "<nil>", "none", "undefined", "missing", "\\N",
    "#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#null!",
];

pub(super) fn is_gap(cell: &str) -> bool {
    GAPS.iter().any(|gap| cell.eq_ignore_ascii_case(gap))
}

/// The decimal mark that reads more of a column. Where both do, as with `1,234`, it is `usual`.
pub(super) fn decimal_mark(cells: &[&str], usual: char) -> char {
    let read = |mark| count(cells, mark);
    let other = other_mark(usual);
    if read(other) > read(usual) {
        other
    } else {
        usual
    }
}

/// Whether either decimal mark reads as much of a column.
pub(super) fn is_ambiguous(cells: &[&str]) -> bool {
    count(cells, '.') == count(cells, ',')
}

pub(super) fn count(cells: &[&str], mark: char) -> usize {
    cells.iter().filter_map(|cell| quantity(cell, mark)).count()
}

/// A number and its unit, which may be empty.
pub(super) fn quantity(cell: &str, decimal_mark: char) -> Option<(f64, &str)> {
    if let Some(value) = number(cell, decimal_mark) {
        return Some((value, ""));
    }
    let (digits, rest) = cell.split_at(cell.rfind(|c: char| c.is_ascii_digit())? + 1);
    let unit = rest.trim_start();
    // Without a space before them, unknown letters are more likely the end of a hash.
    let is_word = unit != rest && unit.chars().all(char::is_alphabetic);
    match number(digits, decimal_mark) {
        Some(value) => (is_word || unit::is_known(unit)).then_some((value, unit)),
        // `1m2.5s`, as Go and bash's `time` print it.
        None if unit == "s" && digits.contains(['h', 'm']) => {
            Some((humantime::parse_duration(cell).ok()?.as_secs_f64(), unit))
        }
        None => None,
    }
}

fn other_mark(mark: char) -> char {
    if mark == '.' { ',' } else { '.' }
}

pub(super) fn number(cell: &str, decimal_mark: char) -> Option<f64> {
    let cell = cell.replace('−', "-");
    let (whole, fraction) = cell.split_once(decimal_mark).unzip();
    // U+FFFD is what a no-break space in a local code page is decoded to.
    let separators = [
        other_mark(decimal_mark),
        ' ',
        '\u{a0}',
        '\u{202f}',
        '\'',
        '’',
        '\u{fffd}',
    ];
    let groups: Vec<_> = whole.unwrap_or(&cell).split(separators).collect();
    let first = groups[0].trim_start_matches(['-', '+']);
    let is_grouped = (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3);
    if groups.len() > 1 && !is_grouped {
        return None;
    }
    let fraction = fraction.map_or(String::new(), |digits| format!(".{digits}"));
    let value: f64 = (groups.concat() + &fraction).parse().ok()?;
    value.is_finite().then_some(value)
}
