//! The revisions to search, and the file of `--revisions`.

use std::collections::HashMap;
use std::path::Path;

use perflane_dispatcher::bisection::Revision;
use perflane_fleet::build_file::check_name;
use perflane_formats::{Error, test_list, text};

use crate::checkout;

/// Git takes no shorter text for the start of a hash.
const SHORTEST_HASH: usize = 4;

pub(super) struct Range {
    /// Oldest first, with both ends.
    pub(super) revisions: Vec<Revision>,
    /// Whether each is a commit of the checkout.
    pub(super) is_in_checkout: bool,
}

impl Range {
    pub(super) fn of_commits(revisions: Vec<Revision>) -> Self {
        Self {
            revisions,
            is_in_checkout: true,
        }
    }
}

/// Without `good` or `bad`, that end is the file's.
pub(super) fn in_file(path: &Path, good: Option<&str>, bad: Option<&str>) -> Result<Range, Error> {
    let (text, file) = (text::read(path)?, path.display());
    let (mut names, mut lines) = (Vec::new(), HashMap::new());
    for (line, name) in test_list::numbered(&text) {
        if let Err(rule) = check_name(name) {
            return Err(Error::at(file, line, format!("a revision {rule}")));
        }
        if let Some(first) = lines.insert(name, line) {
            let cause = format!("`{name}` is listed on line {first} too");
            return Err(Error::at(file, line, cause));
        }
        names.push(name);
    }
    if names.len() < 2 {
        let cause = "it must list at least the good revision and the bad one, one a line";
        return Err(Error::new(file, cause));
    }
    let place = |end: &str| {
        place_of(end, &names).ok_or_else(|| Error::new(&file, format!("it does not list `{end}`")))
    };
    let first = good.map(place).transpose()?.unwrap_or(0);
    let last = bad.map(place).transpose()?.unwrap_or(names.len() - 1);
    if first >= last {
        let (good, bad) = (names[first], names[last]);
        let cause = format!("`{good}` is the good end and must come before `{bad}`, the bad one");
        return Err(Error::at(file, lines[good], cause));
    }
    let names = &names[first..=last];
    let commits = checkout::commits(names);
    let is_in_checkout = commits.is_some();
    let mut commits = commits.into_iter().flatten();
    let as_written = |name: &&str| {
        let mut revision = commits.next().unwrap_or_default();
        revision.revision = (*name).to_owned();
        revision
    };
    Ok(Range {
        revisions: names.iter().map(as_written).collect(),
        is_in_checkout,
    })
}

/// An end may be written as in the list, or be another name for a commit whose hash is listed.
fn place_of(end: &str, names: &[&str]) -> Option<usize> {
    names.iter().position(|name| *name == end).or_else(|| {
        let hash = checkout::commit(end)?;
        let is_it = |name: &&str| name.len() >= SHORTEST_HASH && hash.starts_with(name);
        names.iter().position(is_it)
    })
}
