//! The lanes file as it is written. It has keys for which the released types have no room.

use std::time::Duration;

use perflane_formats::duration;
use perflane_scheduler::{Admission, Labels, Lane, LaneName, Preference};
use serde::{Deserialize, Serialize};

use super::{LanesFile, Route, Scaling, ScalingKind, WorkerSettings};
use crate::files::notify::NotifySettings;
use crate::files::retention::Retention;
use crate::records::Origin;

/// Beside a [`Lane`].
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LaneDetail {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fair_by: Option<FairBy>,
    /// The only keys of the workers' secrets that its builds get.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secrets: Option<Vec<String>>,
}

/// Who takes turns within a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FairBy {
    Author,
    Project,
}

impl LaneDetail {
    /// Whose turn a build uses. The name of its API token stands in for a missing author.
    pub fn owner(&self, origin: &Origin, submitter: Option<&String>) -> Option<String> {
        match self.fair_by? {
            FairBy::Author => origin.author.as_ref().or(submitter).cloned(),
            FairBy::Project => Some(origin.project.clone()),
        }
    }
}

/// Beside [`Scaling`].
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ScalingDetail {
    /// Of the workers that the provider starts.
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefer: Option<Preference>,
}

/// What an hour costs, in any currency.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Prices {
    pub worker_hour: Option<f64>,
    /// Of one host of a cluster.
    pub host_hour: Option<f64>,
}

impl Prices {
    pub const RULE: &str = "must be a price from 0 to a billion";

    /// The key of a price that breaks [`Prices::RULE`].
    pub fn first_invalid(&self) -> Option<&'static str> {
        let prices = [
            ("worker_hour", self.worker_hour),
            ("host_hour", self.host_hour),
        ];
        let is_invalid =
            |(_, price): &(_, Option<f64>)| price.is_some_and(|p| !(0.0..=1e9).contains(&p));
        prices.into_iter().find(is_invalid).map(|(key, _)| key)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "LaneKeys")]
#[non_exhaustive]
pub struct DetailedLane {
    #[serde(flatten)]
    pub lane: Lane,
    #[serde(flatten)]
    pub detail: LaneDetail,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LaneKeys {
    name: LaneName,
    weight: Option<f64>,
    admission: Option<Admission>,
    #[serde(default, with = "duration::option")]
    max_job: Option<Duration>,
    #[serde(default, with = "duration::option")]
    timeout: Option<Duration>,
    max_workers: Option<u32>,
    #[serde(default)]
    paused: bool,
    #[serde(default)]
    supersede: bool,
    fair_by: Option<FairBy>,
    secrets: Option<Vec<String>>,
}

impl From<LaneKeys> for DetailedLane {
    fn from(keys: LaneKeys) -> Self {
        let usual = Lane::new(keys.name);
        Self {
            lane: Lane {
                weight: keys.weight.unwrap_or(usual.weight),
                admission: keys.admission.unwrap_or(usual.admission),
                max_job: keys.max_job.unwrap_or(usual.max_job),
                timeout: keys.timeout.unwrap_or(usual.timeout),
                max_workers: keys.max_workers,
                paused: keys.paused,
                supersede: keys.supersede,
                name: usual.name,
            },
            detail: LaneDetail {
                fair_by: keys.fair_by,
                secrets: keys.secrets,
            },
        }
    }
}

impl From<Lane> for DetailedLane {
    fn from(lane: Lane) -> Self {
        let detail = LaneDetail::default();
        Self { lane, detail }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "ScalingKeys")]
pub(crate) struct DetailedScaling {
    #[serde(flatten)]
    pub scaling: Scaling,
    #[serde(flatten)]
    pub detail: ScalingDetail,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ScalingKeys {
    provider: ScalingKind,
    group: Option<String>,
    min_workers: u32,
    max_workers: u32,
    #[serde(with = "duration::option")]
    drain_within: Option<Duration>,
    #[serde(with = "duration::option")]
    boot_time: Option<Duration>,
    max_hosts: Option<u32>,
    labels: Labels,
    prefer: Option<Preference>,
}

impl From<ScalingKeys> for DetailedScaling {
    fn from(keys: ScalingKeys) -> Self {
        Self {
            scaling: Scaling {
                provider: keys.provider,
                group: keys.group,
                min_workers: keys.min_workers,
                max_workers: keys.max_workers,
                drain_within: keys.drain_within,
                boot_time: keys.boot_time.unwrap_or(Scaling::default().boot_time),
                max_hosts: keys.max_hosts,
            },
            detail: ScalingDetail {
                labels: keys.labels,
                prefer: keys.prefer,
            },
        }
    }
}

/// Keys that earlier releases refuse are written only when they are set.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Written {
    lanes: Vec<DetailedLane>,
    #[serde(default)]
    routes: Vec<Route>,
    #[serde(default)]
    workers: WorkerSettings,
    #[serde(default)]
    scaling: DetailedScaling,
    #[serde(default)]
    notify: NotifySettings,
    #[serde(default)]
    retention: Retention,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    prices: Option<Prices>,
}

impl From<Written> for LanesFile {
    fn from(written: Written) -> Self {
        let details = written.lanes.iter();
        Self {
            lane_details: details
                .map(|l| (l.lane.name.clone(), l.detail.clone()))
                .collect(),
            lanes: written.lanes.into_iter().map(|l| l.lane).collect(),
            pause_overrides: Default::default(),
            routes: written.routes,
            workers: written.workers,
            scaling: written.scaling.scaling,
            scaling_detail: written.scaling.detail,
            notify: written.notify,
            retention: written.retention,
            prices: written.prices.unwrap_or_default(),
        }
    }
}

impl From<LanesFile> for Written {
    fn from(file: LanesFile) -> Self {
        Self {
            lanes: file.detailed_lanes(),
            routes: file.routes,
            workers: file.workers,
            scaling: DetailedScaling {
                scaling: file.scaling,
                detail: file.scaling_detail,
            },
            notify: file.notify,
            retention: file.retention,
            prices: Some(file.prices).filter(|prices| *prices != Prices::default()),
        }
    }
}
