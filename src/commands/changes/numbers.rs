//! Numbers as spreadsheets write them: `1,234.5`, `1.234,5`, `1 234`, `12%`.

const GAPS: [&str; 9] = [
    "", "-", "na", "n/a", "#n/a", "nan", "null", "none", "#div/0!",
];

pub(super) fn is_gap(cell: &str) -> bool {
    GAPS.iter().any(|gap| cell.eq_ignore_ascii_case(gap))
}

/// The decimal mark that reads more of a column. Where both do, as with `1,234`, it is `usual`.
pub(super) fn decimal_mark(cells: &[&str], usual: char) -> char {
    let read = |mark| cells.iter().filter_map(|cell| number(cell, mark)).count();
    let other = other_mark(usual);
    if read(other) > read(usual) {
        other
    } else {
        usual
    }
}

fn other_mark(mark: char) -> char {
    if mark == '.' { ',' } else { '.' }
}

pub(super) fn number(cell: &str, decimal_mark: char) -> Option<f64> {
    let cell = cell.trim_end_matches('%').trim_end().replace('−', "-");
    let (whole, fraction) = cell.split_once(decimal_mark).unzip();
    // The last is a no-break space of a local code page.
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
