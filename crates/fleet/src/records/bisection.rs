//! What builds know of bisections. The dispatcher keeps the bisections themselves.

use std::fmt;
use std::time::Duration;

use perflane_formats::duration;
use perflane_scheduler::LaneName;
use serde::{Deserialize, Serialize};

use crate::ports::artifacts::ArtifactPath;

/// No build's id holds a `-`, so commands can take either kind.
const ID_PREFIX: &str = "bisect-";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct BisectionId(String);

impl BisectionId {
    pub fn random() -> Self {
        Self(format!("{ID_PREFIX}{}", crate::base::random_name(8)))
    }

    /// None if `text` cannot be one.
    pub fn parse(text: &str) -> Option<Self> {
        let name = text.strip_prefix(ID_PREFIX)?;
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric());
        is_plain.then(|| Self(text.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The folder of the artifacts that holds what its steps have built.
    pub fn folder(&self) -> ArtifactPath {
        ArtifactPath::of_bisections().join(&self.0)
    }
}

impl fmt::Display for BisectionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Beside the inputs of a build that measures one revision for a bisection.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BisectionStep {
    pub bisection: BisectionId,
    /// The revision's place in the bisection's range.
    pub revision: usize,
}

impl BisectionStep {
    pub fn new(bisection: BisectionId, revision: usize) -> Self {
        Self {
            bisection,
            revision,
        }
    }
}

/// A build file's `bisect:`, which has the regressions that the build shows bisected.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct BisectPolicy {
    pub lane: LaneName,
    /// What a worker clones to list the commits of a regression.
    pub repository: String,
    /// The worker time that the project's automatic bisections may take in one day (UTC).
    #[serde(with = "duration")]
    pub daily_budget: Duration,
}
