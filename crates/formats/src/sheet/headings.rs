//! What a column's heading says about its purpose.

/// A column that says which run a row is. Earlier variants identify a run better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Label {
    Revision,
    Version,
    Build,
    Run,
    Order,
    Date,
    /// When each run was, or else how long it took.
    Time,
    Row,
    /// Any other column of text.
    Text,
}

/// With a column `value`, these name a row's series even if they never vary.
pub(super) const EXPORTED_NAMES: [&str; 7] = [
    "project", "branch", "variant", "task", "test", "metric", "threads",
];

/// Drops case, punctuation and affixes: `Build No.` is `build`, and `gitCommit` is `commit`.
fn stem(heading: &str) -> String {
    let letters = heading
        .to_lowercase()
        .replace(|c: char| !c.is_alphanumeric(), "");
    let stem = letters.strip_prefix("git").unwrap_or(&letters);
    let endings = ["number", "num", "no", "nr", "id", "name", "sha", "hash"];
    let short = endings.iter().find_map(|ending| stem.strip_suffix(ending));
    short.filter(|s| !s.is_empty()).unwrap_or(stem).to_owned()
}

pub(super) fn label(heading: &str) -> Option<Label> {
    let last_word = heading.rsplit(['_', ' ', '-', '.']).next()?.to_lowercase();
    Some(match &*stem(heading) {
        "revision" | "commit" | "sha" | "hash" | "rev" => Label::Revision,
        "version" | "tag" | "release" => Label::Version,
        "build" => Label::Build,
        "run" | "job" | "pipeline" => Label::Run,
        "order" => Label::Order,
        "datetime" | "createdat" => Label::Date,
        _ if matches!(&*last_word, "date" | "timestamp" | "at") => Label::Date,
        "time" | "starttime" | "committime" | "epoch" | "ts" => Label::Time,
        "index" | "id" | "unnamed0" => Label::Row,
        _ if heading == "#" => Label::Row,
        _ => return None,
    })
}

/// Whether the column says what was measured, so that rows that differ in it are not one series.
pub(super) fn names_series(heading: &str) -> bool {
    const OTHERS: [&str; 15] = [
        "benchmark",
        "bench",
        "name",
        "suite",
        "case",
        "testcase",
        "scenario",
        "workload",
        "ref",
        "config",
        "configuration",
        "platform",
        "os",
        "arch",
        "command",
    ];
    let stem = stem(heading);
    EXPORTED_NAMES.contains(&&*stem) || OTHERS.contains(&&*stem)
}

/// Whether the column describes a row without saying what was measured.
pub(super) fn is_remark(heading: &str) -> bool {
    const REMARKS: [&str; 11] = [
        "author",
        "committer",
        "user",
        "message",
        "subject",
        "note",
        "notes",
        "comment",
        "better",
        "unit",
        "units",
    ];
    REMARKS.contains(&&*stem(heading))
}

/// The unit of `latency (ms)`, `latency [ms]` or `latency_ms`.
pub(super) fn unit(heading: &str) -> Option<&str> {
    let (_, last) = heading
        .trim_end_matches([')', ']'])
        .rsplit_once(['(', '[', '_', ' '])?;
    let is_rate = heading.to_lowercase().contains("per_") || heading.contains(" per ");
    (!is_rate && crate::metric::unit::is_known(last)).then_some(last)
}
