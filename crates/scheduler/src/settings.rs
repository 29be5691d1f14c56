//! What ops tune: the lanes, and the limits of the pool.

use std::collections::BTreeSet;
use std::time::Duration;

use perflane_formats::duration;
use serde::{Deserialize, Serialize};

use crate::ids::LaneName;

/// A kind of build, with a share of the pool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lane {
    pub name: LaneName,
    /// The lane's share of a busy pool, relative to the other lanes that have work.
    #[serde(default = "default_weight")]
    pub weight: f64,
    #[serde(default)]
    pub admission: Admission,
    /// Jobs are planned no longer than this, where their units allow.
    #[serde(default = "default_max_job", with = "duration")]
    pub max_job: Duration,
    /// How long one unit may run.
    #[serde(default = "default_timeout", with = "duration")]
    pub timeout: Duration,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_workers: Option<u32>,
    /// A paused lane accepts builds and starts no job.
    #[serde(default)]
    pub paused: bool,
    /// A new build cancels older ones of the same project, author and branch.
    #[serde(default)]
    pub supersede: bool,
}

fn default_weight() -> f64 {
    1.0
}

fn default_max_job() -> Duration {
    Duration::from_secs(30 * 60)
}

fn default_timeout() -> Duration {
    Duration::from_secs(6 * 3600)
}

/// When a lane's next build may start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Admission {
    /// When the previous one has finished.
    Serial,
    /// When the previous one has nothing left to hand out.
    #[default]
    Overlap,
}

/// A value that parses but cannot work.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}`{key}` {rule}", .lane.as_ref().map(|lane| format!("lane `{lane}`: ")).unwrap_or_default())]
pub struct BadSetting {
    pub lane: Option<LaneName>,
    pub key: &'static str,
    pub rule: &'static str,
}

/// The first of `(holds, key, rule)` that does not hold.
fn first_broken(
    lane: Option<&LaneName>,
    rules: &[(bool, &'static str, &'static str)],
) -> Result<(), BadSetting> {
    match rules.iter().find(|(holds, ..)| !holds) {
        Some(&(_, key, rule)) => Err(BadSetting {
            lane: lane.cloned(),
            key,
            rule,
        }),
        None => Ok(()),
    }
}

impl Lane {
    /// A lane with every default.
    pub fn new(name: impl Into<LaneName>) -> Self {
        Self {
            name: name.into(),
            weight: default_weight(),
            admission: Admission::default(),
            max_job: default_max_job(),
            timeout: default_timeout(),
            max_workers: None,
            paused: false,
            supersede: false,
        }
    }

    pub fn check(&self) -> Result<(), BadSetting> {
        // The name becomes part of a queue's name, and an item of `--only a,b`.
        let name = self.name.as_str();
        let plain = name
            .chars()
            .all(|c| c.is_alphanumeric() || "-_.".contains(c));
        first_broken(
            Some(&self.name),
            &[
                (
                    plain && (1..=100).contains(&name.len()),
                    "name",
                    "must be 1 to 100 letters, digits, `-`, `_` or `.`",
                ),
                (
                    (1e-6..=1e6).contains(&self.weight),
                    "weight",
                    "must be above 0 and at most 1000000; to stop a lane, set `paused: true`",
                ),
                (!self.max_job.is_zero(), "max_job", "must be above 0"),
                (!self.timeout.is_zero(), "timeout", "must be above 0"),
                (
                    self.max_workers != Some(0),
                    "max_workers",
                    "must be at least 1; to stop a lane, set `paused: true`",
                ),
            ],
        )
    }

    /// Checks each lane, that there is one, and that no two share a name.
    pub fn check_all(lanes: &[Lane]) -> Result<(), BadSetting> {
        first_broken(None, &[(!lanes.is_empty(), "lanes", "must list a lane")])?;
        let mut names = BTreeSet::new();
        lanes.iter().try_for_each(|lane| {
            lane.check()?;
            let unique = names.insert(&lane.name);
            first_broken(Some(&lane.name), &[(unique, "name", "is used twice")])
        })
    }
}

/// What a pool that grows keeps low, unless `drain_within` is set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Preference {
    #[default]
    Wait,
    Cost,
}

/// The limits of the pool, and how eagerly it grows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sizing {
    pub min_workers: u32,
    /// The most workers that the pool may grow to. With 0 it is a fixed pool.
    pub max_workers: u32,
    /// The pool grows until it can finish the admissible work in this time. By default that
    /// follows from the [`Preference`], and from how long a worker takes to start.
    #[serde(with = "duration::option", skip_serializing_if = "Option::is_none")]
    pub drain_within: Option<Duration>,
    /// How long a worker is taken to need to start, until that has been measured.
    #[serde(with = "duration")]
    pub boot_time: Duration,
    /// The most cluster hosts that released and running jobs may need at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_hosts: Option<u32>,
}

impl Default for Sizing {
    fn default() -> Self {
        Self {
            min_workers: 0,
            max_workers: 0,
            drain_within: None,
            boot_time: Duration::from_secs(90),
            max_hosts: None,
        }
    }
}

impl Sizing {
    pub fn check(&self) -> Result<(), BadSetting> {
        first_broken(
            None,
            &[
                (
                    self.min_workers <= self.max_workers,
                    "min_workers",
                    "must not be above `max_workers`",
                ),
                (
                    self.drain_within != Some(Duration::ZERO),
                    "drain_within",
                    "must be above 0",
                ),
                (self.max_hosts != Some(0), "max_hosts", "must be at least 1"),
            ],
        )
    }
}
