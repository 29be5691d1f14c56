//! Whether a comparison lets a change be merged.

use std::path::PathBuf;

use perflane_dispatcher::trends::{Comparison, Verdict};
use perflane_fleet::records::BuildStatus;

use super::files;
use crate::failure::{Exit, Failure};

#[derive(Clone, clap::Args)]
pub(crate) struct Gate {
    /// Exit with 1 if a metric is slower or missing, or if nothing was measured
    #[arg(long)]
    gate: bool,
    /// What an inconclusive metric does to the gate; implies --gate [default: pass]
    #[arg(long, value_name = "pass|fail", hide_possible_values = true)]
    inconclusive: Option<Inconclusive>,
    /// Also write the comparison as Markdown, for a pull request or a job summary
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Inconclusive {
    Pass,
    Fail,
}

/// A build's comparison, or why it has none.
pub(crate) type Compared = Result<Comparison, String>;

/// What the gate says of one build.
pub(crate) struct Ruling {
    pub(crate) exit: Exit,
    pub(crate) text: String,
}

impl Gate {
    pub(crate) fn is_on(&self) -> bool {
        self.gate || self.inconclusive.is_some()
    }

    pub(crate) fn needs_comparison(&self) -> bool {
        self.is_on() || self.markdown.is_some()
    }

    pub(crate) fn prepare(&self) -> Result<(), Failure> {
        self.markdown.as_deref().map_or(Ok(()), files::prepare)
    }

    pub(crate) fn write_markdown(&self, text: impl FnOnce() -> String) -> Result<(), Failure> {
        let path = self.markdown.as_deref();
        path.map_or(Ok(()), |path| files::write(path, &text()))
    }

    /// None without the gate.
    pub(crate) fn rule(&self, compared: &Compared) -> Option<Ruling> {
        if !self.is_on() {
            return None;
        }
        let (objections, open) = match compared {
            Ok(found) => (self.objections(found), count(found, Verdict::Inconclusive)),
            Err(why) => (vec![why.clone()], 0),
        };
        let (exit, text) = if !objections.is_empty() {
            (Exit::Failed, format!("failed: {}", objections.join(", ")))
        } else if open > 0 {
            let text =
                format!("passed with {open} inconclusive, which --inconclusive=fail would stop");
            (Exit::Passed, text)
        } else {
            (Exit::Passed, "passed".to_owned())
        };
        let text = format!("the gate {text}");
        Some(Ruling { exit, text })
    }

    fn objections(&self, comparison: &Comparison) -> Vec<String> {
        let mut counts = vec![
            (count(comparison, Verdict::Slower), "slower"),
            (comparison.missing.len(), "missing"),
        ];
        if self.inconclusive == Some(Inconclusive::Fail) {
            counts.push((count(comparison, Verdict::Inconclusive), "inconclusive"));
        }
        let some = counts.iter().filter(|(count, _)| *count > 0);
        let unsound = comparison.status.filter(|s| *s != BuildStatus::Passed);
        some.map(|(count, word)| format!("{count} {word}"))
            .chain(unsound.map(|status| format!("the build's status is `{status}`")))
            .collect()
    }
}

pub(super) fn count(comparison: &Comparison, verdict: Verdict) -> usize {
    let rows = comparison.metrics.iter();
    rows.filter(|row| row.verdict == verdict).count()
}
