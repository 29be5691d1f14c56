//! Lists of tests, one name a line.

use std::path::Path;

use indexmap::IndexSet;

use crate::error::Error;
use crate::text;

/// Reads a list, however it was saved.
pub fn read(path: impl AsRef<Path>) -> Result<Vec<String>, Error> {
    Ok(parse(&text::read(path)?))
}

/// The names in order, each once. Blank lines and the space around a name are dropped.
///
/// There are no comments, since a name is any text.
pub fn parse(list: &str) -> Vec<String> {
    // A mark turns up inside the text when files are joined.
    let names = list
        .split(['\n', '\r'])
        .map(|line| line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}'));
    let unique: IndexSet<_> = names.filter(|name| !name.is_empty()).collect();
    unique.into_iter().map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn blank_lines_and_repeats_are_dropped() {
        assert_eq!(
            super::parse("\u{feff}a b \r\n\r\n \t\n#2\ra b\nc"),
            ["a b", "#2", "c"]
        );
    }
}
