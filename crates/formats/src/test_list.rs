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
    let unique: IndexSet<_> = numbered(list).map(|(_, name)| name).collect();
    unique.into_iter().map(str::to_owned).collect()
}

/// Every name, repeated or not, with the number of its line.
pub fn numbered(list: &str) -> impl Iterator<Item = (usize, &str)> {
    // A mark turns up inside the text when files are joined.
    let is_blank = |c: char| c.is_whitespace() || c == '\u{feff}';
    let lines = list.lines().flat_map(|line| line.split('\r'));
    let names = (1..).zip(lines.map(move |line| line.trim_matches(is_blank)));
    names.filter(|(_, name)| !name.is_empty())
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
