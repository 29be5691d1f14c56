//! A build as it is sent to a dispatcher.

use std::collections::BTreeMap;

use perflane_fleet::artifacts::Digest;
use perflane_fleet::notify::{self, Target};
use perflane_fleet::records::{Base, Kind, Origin};
use perflane_formats::metric::Share;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Submitter, Supplied};

/// A build file, what only its submitter can read for it, and what the submitter changes.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Submission {
    /// The text of the build file.
    #[schema(examples("{project: demo, tasks: [{name: nap, cmd: sleep 1}]}"))]
    pub build_file: String,
    /// Its name, for messages.
    pub file_name: Option<String>,
    /// By task, the tests that its `tests_from` or `tests_cmd` lists.
    #[serde(default)]
    pub tests: BTreeMap<String, Vec<String>>,
    /// The upload that holds the build's `files`, as a .tar.gz.
    pub files: Option<Digest>,
    /// The upload that becomes `runtime.mongodb_binary_archive` and `$PERFLANE_BINARY`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub binary: Option<Digest>,
    /// Whom to call back, besides those that the build file and the route name.
    #[serde(default, deserialize_with = "notify::one_or_many")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notify: Vec<Target>,
    pub lane: Option<String>,
    #[serde(default)]
    pub origin: Overrides,
    /// Where a patch left mainline, in place of what the build file says.
    #[serde(default, skip_serializing_if = "Base::is_empty")]
    pub base: Base,
    /// Globs. If there are any, only the tasks that match one run.
    #[serde(default)]
    pub only_tasks: Vec<String>,
    /// Dotted keys of `runtime`, and their values.
    #[serde(default)]
    pub set: BTreeMap<String, String>,
    pub repeat: Option<u32>,
    /// Runs the build in pairs with a base.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub against: Option<PairedWith>,
    /// The smallest change that matters, for metrics that have no threshold of their own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, examples("5%"))]
    pub threshold: Option<Share>,
    /// Takes a CPU profile of every test.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub profile: bool,
    /// Marks the build of a `perflane run`.
    #[serde(default)]
    pub attended: bool,
    #[serde(skip)]
    pub(crate) submitter: Submitter,
    #[serde(skip)]
    pub(crate) supplied: Supplied,
}

/// How the base of a paired build differs from the build itself, which is the patch.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct PairedWith {
    pub revision: Option<String>,
    /// An upload.
    pub binary: Option<Digest>,
    /// Dotted keys of `runtime`, and their values.
    #[serde(default)]
    pub set: BTreeMap<String, String>,
    pub max_pairs: Option<u32>,
}

/// Values that replace the build file's own.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Overrides {
    pub project: Option<String>,
    pub revision: Option<String>,
    pub branch: Option<String>,
    pub order: Option<i64>,
    pub author: Option<String>,
    pub kind: Option<Kind>,
    pub tag: Option<String>,
}

impl Submission {
    pub fn new(build_file: String, file_name: Option<String>) -> Self {
        Self {
            build_file,
            file_name,
            ..Self::default()
        }
    }

    pub(super) fn file_name(&self) -> &str {
        self.file_name.as_deref().unwrap_or("the build file")
    }
}

/// The last step of a git URL or path, which is what people call the project.
pub fn repository_name(url: &str) -> Option<String> {
    let url = url.trim_end_matches('/').trim_end_matches(".git");
    let name = url.trim_end_matches('/').rsplit(['/', ':']).next()?;
    (!name.is_empty()).then(|| name.to_owned())
}

/// The name by which the history knows a branch, whichever copy of it is meant.
pub fn short_branch(branch: &str) -> &str {
    let prefixes = ["refs/heads/", "refs/remotes/origin/", "origin/", "*/"];
    let short = prefixes
        .iter()
        .find_map(|prefix| branch.strip_prefix(prefix));
    short.unwrap_or(branch)
}

impl Overrides {
    /// Anyone who can name a branch controls this text, so it is encoded to be safe in commands,
    /// paths and URLs.
    pub(super) fn sanitize(&self) -> Self {
        let sanitize = |text: &Option<String>| text.as_deref().map(super::supplied::sanitize);
        Self {
            project: sanitize(&self.project),
            revision: sanitize(&self.revision),
            branch: sanitize(&self.branch),
            author: sanitize(&self.author),
            tag: sanitize(&self.tag),
            ..*self
        }
    }

    pub(super) fn over(self, written: Origin) -> Origin {
        Origin {
            project: self.project.unwrap_or(written.project),
            revision: self.revision.or(written.revision),
            branch: self.branch.or(written.branch),
            order: self.order.or(written.order),
            author: self.author.or(written.author),
            kind: self.kind.or(written.kind),
            tag: self.tag.or(written.tag),
        }
    }
}
