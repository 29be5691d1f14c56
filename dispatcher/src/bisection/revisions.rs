//! The revisions of a bisection, and how they are read from `git log`.

use perflane_fleet::artifacts::Digest;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The argument of `git log` whose output [`revisions_in_log`] reads.
pub const LOG_FORMAT: &str = "--format=commit%x09%H%x09%P%x09%an <%ae>%x09%s";
const LONGEST_TEXT: usize = 300;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Revision {
    pub revision: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// An upload that takes the place of the build's `files` at this revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<Digest>,
}

impl Revision {
    pub fn new(revision: impl Into<String>) -> Self {
        Self {
            revision: revision.into(),
            ..Self::default()
        }
    }

    /// With its first parent. None for a line that [`LOG_FORMAT`] did not make.
    pub fn from_log_line(line: &str) -> Option<(Self, &str)> {
        let fields: Vec<_> = line.strip_prefix("commit\t")?.splitn(4, '\t').collect();
        let text = |index| {
            let text: &&str = fields.get(index)?;
            Some(text[..text.floor_char_boundary(LONGEST_TEXT)].to_owned())
        };
        let revision = Self {
            author: text(2),
            subject: text(3),
            ..Self::new(fields[0])
        };
        Some((revision, fields.get(1)?.split(' ').next()?))
    }
}

/// Reads the log of the good commit, followed by that of the first parents from it to the bad one.
/// The error is a sentence that uses the names `good` and `bad`.
pub fn revisions_in_log(log: &str, good: &str, bad: &str) -> Result<Vec<Revision>, String> {
    let commits: Vec<_> = log.lines().filter_map(Revision::from_log_line).collect();
    match &commits[..] {
        [] | [_] => Err(format!(
            "{bad} is not newer than {good}, which must be the older end"
        )),
        // The first commit would be blamed for all that the good one has from its own branch.
        [(first, _), (_, parent), ..] if first.revision != *parent => Err(format!(
            "{good} is not on the first-parent history of {bad}; give a commit that is{}",
            match parent.is_empty() {
                true => String::new(),
                false => format!(", such as {parent}"),
            }
        )),
        _ => Ok(commits.into_iter().map(|(commit, _)| commit).collect()),
    }
}
