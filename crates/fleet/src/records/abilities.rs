//! What a worker can run: the features of its binary, and its labels.

use std::env::consts::{ARCH, OS};

use perflane_scheduler::Labels;
use serde::{Deserialize, Serialize};

use super::{Features, JobQueue};

/// Beside a [`super::Worker`]. A worker of an earlier release may have none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Abilities {
    pub features: Features,
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
}

impl Abilities {
    /// This label is `true` on a worker that can give hosts to a task that asks for EC2.
    pub const EC2: &str = "ec2";
    /// This label is `true` on a worker whose binary was built with the feature `aws`.
    pub const AWS: &str = "aws";

    /// Those of this binary on this machine, with `labels` laid over `os` and `arch`.
    pub fn here(labels: &Labels) -> Self {
        let mut own = Labels::NONE;
        own.insert("os", OS);
        own.insert("arch", ARCH);
        Self {
            features: Features::supported().clone(),
            labels: own.with(labels),
        }
    }

    /// The labels that follow from the feature `aws`, and from other hosts to give in place of EC2.
    pub fn for_ec2(has_aws: bool, has_hosts: bool) -> Labels {
        Self::flags(match (has_aws, has_hosts) {
            (true, _) => &[Self::AWS, Self::EC2],
            (false, true) => &[Self::EC2],
            (false, false) => &[],
        })
    }

    /// Labels that are each `true`.
    pub fn flags(keys: &[&str]) -> Labels {
        let mut labels = Labels::NONE;
        keys.iter().for_each(|key| labels.insert(*key, "true"));
        labels
    }

    pub fn cover(&self, queue: &JobQueue) -> bool {
        self.features.covers(&queue.needs) && self.labels.covers(&queue.requires)
    }
}
