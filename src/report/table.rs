//! Plain tables that read the same on a terminal and in a CI log.

use comfy_table::{CellAlignment, Table, presets};

use crate::console::one_line;

/// A heading that ends in `>` makes a column of numbers. A column that is all blank is left out.
pub(super) fn table<const N: usize>(headings: [&str; N], rows: &[[String; N]]) -> String {
    let shown = used_columns(rows);
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.set_header(shown.iter().map(|&c| headings[c].trim_end_matches('>')));
    for row in rows {
        table.add_row(shown.iter().map(|&c| one_line(&row[c])));
    }
    for (column, &index) in table.column_iter_mut().zip(&shown) {
        column.set_padding((0, 2));
        if headings[index].ends_with('>') {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

pub(super) fn used_columns<const N: usize>(rows: &[[String; N]]) -> Vec<usize> {
    let used = |column: &usize| rows.iter().any(|row| !row[*column].is_empty());
    (0..N).filter(used).collect()
}

/// The text of a value that may be absent.
pub(super) fn or_blank<T>(value: Option<T>, show: impl FnOnce(T) -> String) -> String {
    value.map(show).unwrap_or_default()
}

/// A spreadsheet would run text that looks like a formula.
pub(crate) fn csv_text(text: &str) -> String {
    match text.starts_with(['=', '+', '-', '@', '\t', '\r']) {
        true => format!("'{text}"),
        false => text.to_owned(),
    }
}
