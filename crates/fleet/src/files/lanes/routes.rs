//! Routes: which lane a build goes to, and which build file a webhook starts.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use globset::{Glob, GlobMatcher};
use perflane_scheduler::LaneName;
use serde::{Deserialize, Serialize};

use crate::files::notify::{self, Target};
use crate::records::{Kind, Origin};

/// A key that is absent matches anything; one that is present needs a matching fact.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Route {
    pub project: Option<Pattern>,
    pub kind: Option<Kind>,
    pub branch: Option<Pattern>,
    pub job: Option<Pattern>,
    pub task: Option<Pattern>,
    #[serde(default)]
    pub parameters: BTreeMap<String, Pattern>,
    pub lane: LaneName,
    pub build: Option<String>,
    #[serde(default, deserialize_with = "notify::one_or_many")]
    pub notify: Vec<Target>,
}

/// What is known of a build, or of the webhook that asks for one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Facts<'a> {
    pub project: Option<&'a str>,
    pub kind: Option<Kind>,
    pub branch: Option<&'a str>,
    /// A Jenkins job, with its folders.
    pub job: Option<&'a str>,
    /// An Evergreen task.
    pub task: Option<&'a str>,
    pub parameters: Option<&'a BTreeMap<String, String>>,
}

impl<'a> From<&'a Origin> for Facts<'a> {
    fn from(origin: &'a Origin) -> Self {
        Self {
            project: Some(&origin.project),
            kind: origin.kind,
            branch: origin.branch.as_deref(),
            ..Self::default()
        }
    }
}

impl Route {
    pub(crate) fn matches(&self, facts: &Facts<'_>) -> bool {
        let parameter = |name| Some(facts.parameters?.get(name)?.as_str());
        let parameters = self.parameters.iter();
        let mut conditions = [
            (self.project.as_ref(), facts.project),
            (self.branch.as_ref(), facts.branch),
            (self.job.as_ref(), facts.job),
            (self.task.as_ref(), facts.task),
        ]
        .into_iter()
        .chain(parameters.map(|(name, pattern)| (Some(pattern), parameter(name))));
        self.kind.is_none_or(|kind| facts.kind == Some(kind))
            && conditions.all(|(pattern, fact)| {
                pattern.is_none_or(|pattern| fact.is_some_and(|fact| pattern.matches(fact)))
            })
    }
}

/// A glob in which `*` also crosses `/`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern(GlobMatcher);

impl Pattern {
    pub fn matches(&self, text: &str) -> bool {
        self.0.is_match(text)
    }
}

impl FromStr for Pattern {
    type Err = globset::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self(Glob::new(text)?.compile_matcher()))
    }
}

impl TryFrom<String> for Pattern {
    type Error = globset::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.to_string()
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.glob().fmt(f)
    }
}
