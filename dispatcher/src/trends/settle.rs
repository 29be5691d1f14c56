//! The paired run that would settle an inconclusive comparison.
//!
//! Only the submitter knows the paths of binaries, so words in capitals stand for those.

use std::collections::{BTreeMap, BTreeSet};

use perflane_dsi::host::quote;
use perflane_fleet::records::{Build, Pairing};
use perflane_formats::metric::Share;
use perflane_formats::yaml::{self, RepeatedKeys};

use super::comparison::{ComparisonRow, Verdict};
use super::measured::BuildMetrics;

/// With more tasks than this to name, the command runs them all.
const MOST_TASKS_NAMED: usize = 5;

/// What a build is set against in a paired run.
pub(super) struct OtherSide {
    pub(super) revision: Option<String>,
    set: BTreeMap<String, String>,
    has_own_binary: bool,
}

pub(super) struct Rerun<'a> {
    build: &'a Build,
    ours: &'a BuildMetrics,
}

impl<'a> Rerun<'a> {
    pub(super) fn new(build: &'a Build, ours: &'a BuildMetrics) -> Self {
        Self { build, ours }
    }

    /// Mainline or a release, whose binary and settings the history does not keep.
    pub(super) fn side_of_history(&self) -> OtherSide {
        let unknown = |key: &String| (key.clone(), "BASE_VALUE".to_owned());
        OtherSide {
            revision: None,
            set: self.ours.detail.set.keys().map(unknown).collect(),
            has_own_binary: self.ours.binary.is_some(),
        }
    }

    pub(super) fn side_of_build(&self, other: &Build, theirs: &BuildMetrics) -> OtherSide {
        let mut side = self.side_of_history();
        let runtime = yaml::parse(&theirs.runtime, "runtime.yml", RepeatedKeys::Refuse).ok();
        for (key, value) in &mut side.set {
            let known = runtime.as_ref().and_then(|runtime| runtime.at(key)?.text());
            *value = known.unwrap_or(value.clone());
        }
        side.set.extend(theirs.detail.set.clone());
        side.set
            .retain(|key, value| self.ours.detail.set.get(key) != Some(value));
        side.revision.clone_from(&other.origin.revision);
        side.has_own_binary = self.ours.is_another_binary(theirs.binary.as_ref());
        side
    }

    /// None if no further pair could help.
    pub(super) fn with_more_pairs(
        &self,
        pairing: &Pairing,
        rows: &[ComparisonRow],
    ) -> Option<String> {
        let side = OtherSide {
            revision: pairing.revision.clone(),
            set: pairing.set.clone(),
            has_own_binary: self.ours.is_another_binary(pairing.binary.as_ref()),
        };
        let pairs = (3 * pairing.max_pairs).clamp(Pairing::USUAL_MAX_PAIRS, Pairing::MOST_PAIRS);
        let rows = rows.iter().filter(|row| row.pairs > Some(0));
        let command = self.command(&side, self.ours.detail.threshold, rows)?;
        (pairs > pairing.max_pairs).then(|| format!("{command} --max-pairs={pairs}"))
    }

    /// None if none of `rows` is inconclusive.
    pub(super) fn command<'r>(
        &self,
        side: &OtherSide,
        threshold: Option<Share>,
        rows: impl Iterator<Item = &'r ComparisonRow>,
    ) -> Option<String> {
        let open = rows.filter(|row| row.verdict == Verdict::Inconclusive);
        let tasks: BTreeSet<_> = open.map(|row| row.of.label()).collect();
        if tasks.is_empty() {
            return None;
        }
        let (origin, detail) = (&self.build.origin, &self.ours.detail);
        let mut flags = vec![("project", origin.project.clone())];
        if tasks.len() < self.build.tasks as usize && tasks.len() <= MOST_TASKS_NAMED {
            flags.extend(tasks.iter().map(|task| ("task", globset::escape(task))));
        }
        let assignment = |(key, value)| format!("{key}={value}");
        flags.extend(origin.revision.clone().map(|own| ("revision", own)));
        flags.extend(detail.set.iter().map(|one| ("set", assignment(one))));
        flags.extend(
            self.ours
                .binary
                .as_ref()
                .map(|_| ("binary", "PATCH_BINARY".into())),
        );
        let mut base = Vec::from_iter(
            side.has_own_binary
                .then(|| ("against-binary", "BASE_BINARY".into())),
        );
        base.extend(side.set.iter().map(|one| ("against-set", assignment(one))));
        let revision = side.revision.clone();
        match revision.clone().filter(|_| revision != origin.revision) {
            Some(revision) => flags.push(("against", revision)),
            None if base.is_empty() => flags.push(("against", "BASE_REVISION".into())),
            None => {}
        }
        flags.extend(base);
        flags.extend(threshold.map(|share| ("threshold", share.to_string())));
        let file = word(detail.file.as_deref().unwrap_or("BUILD.yml"));
        let start = match self.build.attended {
            true => format!("perflane run {file}"),
            false => format!("perflane submit {file} --wait"),
        };
        let flag = |(name, value): (&str, String)| format!(" --{name}={}", word(&value));
        Some(start + &flags.into_iter().map(flag).collect::<String>())
    }
}

/// One word of a shell command.
fn word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./=%:,+@".contains(c);
    match !text.is_empty() && text.chars().all(is_plain) {
        true => text.to_owned(),
        false => quote(text),
    }
}
