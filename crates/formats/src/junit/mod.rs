//! JUnit XML: read as any runner writes it, written as every reader takes it.

mod read;
#[cfg(test)]
mod tests;
mod write;

pub use read::{parse, read};
pub(crate) use read::{plausible, seconds};
pub use write::write;

use crate::names::Matcher;

/// How a case ended, from the mildest to the worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Skipped,
    #[default]
    Passed,
    Failed,
    Error,
}

/// One `testcase`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Case {
    /// The innermost suite around it.
    pub suite: String,
    pub classname: String,
    pub name: String,
    pub file: Option<String>,
    pub status: Status,
    /// Nothing if the time is missing, negative or unreadable.
    pub seconds: Option<f64>,
    /// Why it failed or was skipped, in a line.
    pub message: String,
    /// The failure in full.
    pub details: String,
    /// What it printed, and the failures of earlier tries.
    pub output: String,
}

/// The cases of one file, in order.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Parsed {
    pub cases: Vec<Case>,
    /// What could be read in more than one way.
    pub warnings: Vec<String>,
}

impl Case {
    /// The name that the runner itself lists: pytest's node id, else `classname.name`.
    pub fn full_name(&self) -> String {
        match self.class_or_suite() {
            class if class.is_empty() || class == self.name => self.name.clone(),
            class => self
                .node_id()
                .unwrap_or_else(|| format!("{class}.{}", self.name)),
        }
    }

    pub(crate) fn class_or_suite(&self) -> &str {
        if self.classname.is_empty() {
            &self.suite
        } else {
            &self.classname
        }
    }

    fn node_id(&self) -> Option<String> {
        let python =
            self.suite == "pytest" || self.file.as_ref().is_some_and(|file| file.ends_with(".py"));
        let parts: Vec<_> = self.classname.split('.').collect();
        // The module's path ends where the capitalised names of classes begin.
        let (module, classes) = parts.split_at(
            parts
                .iter()
                .rposition(|part| !part.starts_with(char::is_uppercase))?
                + 1,
        );
        let classes: String = classes.iter().map(|class| format!("::{class}")).collect();
        (python && !self.classname.is_empty())
            .then(|| format!("{}.py{classes}::{}", module.join("/"), self.name))
    }

    fn absorb(&mut self, other: &Self, add_time: bool) {
        if other.status > self.status {
            self.status = other.status;
            self.message.clone_from(&other.message);
        }
        if add_time {
            self.seconds = self
                .seconds
                .into_iter()
                .chain(other.seconds)
                .reduce(|a, b| a + b);
        }
        append(&mut self.details, &other.details);
        append(&mut self.output, &other.output);
    }
}

/// The outcome of each of `names`, or nothing for a test that no case reports on.
///
/// Cases of one test (parameters, subtests, tries) fold into one with the worst status and the total time.
pub fn by_test<S: AsRef<str>>(names: &[S], cases: &[Case]) -> Vec<Option<Case>> {
    let matcher = Matcher::new(names);
    let mut outcomes: Vec<Option<Case>> = vec![None; names.len()];
    let fold = |outcome: &mut Option<Case>, case: &Case, add_time| match outcome {
        Some(outcome) => outcome.absorb(case, add_time),
        None => *outcome = Some(case.clone()),
    };
    let mut parts = Vec::new();
    for case in cases {
        match matcher.itself(case) {
            Some(position) => fold(&mut outcomes[position], case, true),
            None => parts.extend(matcher.holder(case).map(|position| (position, case))),
        }
    }
    // The time of a parent that is reported itself includes that of its parts.
    let timed: Vec<_> = outcomes.iter().map(Option::is_some).collect();
    for (position, case) in parts {
        fold(&mut outcomes[position], case, !timed[position]);
    }
    outcomes
}

/// The failures that [`by_test`] gives to none of `names`, such as a file that did not compile.
pub fn unlisted_failures<'a, S: AsRef<str>>(names: &[S], cases: &'a [Case]) -> Vec<&'a Case> {
    let matcher = Matcher::new(names);
    let failures = cases.iter().filter(|case| case.status >= Status::Failed);
    failures
        .filter(|case| matcher.case(case).is_none())
        .collect()
}

/// The most that is kept of a case's failure, and of its output.
const MAX_TEXT: usize = 64 << 10;

fn append(text: &mut String, more: &str) {
    let more = more.trim();
    if more.is_empty() || text.len() >= MAX_TEXT {
        return;
    }
    if !text.is_empty() {
        text.push('\n');
    }
    let kept = more.floor_char_boundary(MAX_TEXT.saturating_sub(text.len()));
    text.push_str(&more[..kept]);
    if kept < more.len() {
        text.push_str("\n[cut short]");
    }
}
