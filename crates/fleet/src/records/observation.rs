//! What was seen while a test ran, and where the larger parts of it are kept.

use std::collections::BTreeMap;

use perflane_formats::telemetry::HostTelemetry;
use serde::{Deserialize, Serialize};

use crate::ports::artifacts::ArtifactPath;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Observation {
    /// Without their timelines.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<HostTelemetry>,
    /// By the name of the server.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub versions: BTreeMap<String, String>,
    /// The timelines, and the servers' own counters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub telemetry: Option<ArtifactPath>,
    /// Folded stacks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<ArtifactPath>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flame_graph: Option<ArtifactPath>,
}

impl Observation {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// A sentence for each host that was disturbed.
    pub fn disturbances(&self) -> impl Iterator<Item = String> {
        self.hosts.iter().filter_map(HostTelemetry::disturbance)
    }
}
