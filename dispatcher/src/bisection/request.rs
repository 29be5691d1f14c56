//! What a bisection is asked.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::revisions::Revision;
use crate::intake::Submission;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct BisectRequest {
    /// What runs at each revision.
    pub build: Submission,
    pub metric: String,
    /// Needed, like `threads`, if several report the metric.
    pub test: Option<String>,
    pub threads: Option<u32>,
    /// Oldest first, from the good one to the bad one.
    pub revisions: Vec<Revision>,
    #[serde(default)]
    pub limits: Limits,
}

/// All else is taken from the regression, and from the build that showed it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct BisectChange {
    /// Without them, a worker lists the commits of the build's `bisect.repository`.
    pub revisions: Vec<Revision>,
    /// By default that of the build's `bisect`, or else the build's own.
    pub lane: Option<String>,
    /// Marks a bisection that runs in the process which asked for it.
    pub attended: bool,
    pub limits: Limits,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// How many steps may run at once; 1 if it is left out.
    pub workers: Option<usize>,
    /// The most runs in all.
    pub budget: Option<usize>,
}
