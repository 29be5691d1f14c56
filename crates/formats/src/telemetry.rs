//! `telemetry.json`: what the hosts and the servers did during one test.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Telemetry {
    pub hosts: Vec<HostTelemetry>,
    /// What each server counts of itself, by the server and the counter's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub counters: BTreeMap<String, BTreeMap<String, Counter>>,
}

/// One machine as a whole, with all its processes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct HostTelemetry {
    pub host: String,
    #[serde(flatten)]
    pub usage: Usage,
    /// What competed with the test for the machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disturbed: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub timeline: Vec<Interval>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Interval {
    /// When it ended, counted from the start of the test.
    pub until_s: f64,
    #[serde(flatten)]
    pub usage: Usage,
}

/// Means over a period. The CPU's figures are parts of all cores together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    pub cpu_user_percent: f64,
    pub cpu_system_percent: f64,
    pub cpu_iowait_percent: f64,
    pub cpu_steal_percent: f64,
    /// The most that was in use, without caches that the kernel can drop.
    pub memory_bytes: u64,
    pub disk_read_bytes_per_s: u64,
    pub disk_write_bytes_per_s: u64,
    pub disk_writes_per_s: u64,
    pub network_in_bytes_per_s: u64,
    pub network_out_bytes_per_s: u64,
    pub context_switches_per_s: u64,
}

/// One of a server's own figures during a test.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Counter {
    pub mean: f64,
    /// How fast it grew. None if it ever fell, as a level does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_s: Option<f64>,
}

impl Telemetry {
    /// Whether it holds more than the means of each host.
    pub fn has_detail(&self) -> bool {
        !self.counters.is_empty() || self.hosts.iter().any(|host| !host.timeline.is_empty())
    }

    /// The hosts without their timelines.
    pub fn summary(&self) -> Vec<HostTelemetry> {
        let without_timeline = |host: &HostTelemetry| HostTelemetry {
            timeline: Vec::new(),
            ..host.clone()
        };
        self.hosts.iter().map(without_timeline).collect()
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("its keys are text")
    }
}

impl HostTelemetry {
    /// A sentence that names the host, if it was disturbed.
    pub fn disturbance(&self) -> Option<String> {
        let cause = self.disturbed.as_ref()?;
        Some(format!("{} was disturbed: {cause}", self.host))
    }
}
