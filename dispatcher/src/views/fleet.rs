//! The fleet as a whole: lanes, workers, and the builds that are open or have just ended.

use std::collections::BTreeMap;
use std::time::Duration;

use perflane_fleet::lanes::LanesFile;
use perflane_fleet::now;
use perflane_fleet::records::{Activity, Worker};
use perflane_scheduler::{Labels, LaneOverview, PoolOverview};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{BuildSummary, time};
use crate::dispatcher::Dispatcher;
use crate::error::Error;

const RECENT_BUILDS: usize = 10;
const SHOW_TAKEN_OUT_FOR: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct FleetView {
    /// False while no dispatcher leads; `lanes` and `pool` are then empty.
    pub scheduling: bool,
    #[schema(value_type = Vec<Object>)]
    pub lanes: Vec<LaneOverview>,
    #[schema(value_type = Object)]
    pub pool: PoolOverview,
    pub workers: Vec<WorkerView>,
    /// The workers that left within the last day because they alone failed at some tests.
    #[serde(default)]
    pub taken_out: Vec<TakenOutView>,
    /// Every open build and the newest others, newest first.
    pub builds: Vec<BuildSummary>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct WorkerView {
    pub id: String,
    /// `idle`, `busy`, `resting` or `draining`.
    pub state: String,
    pub build: Option<String>,
    pub host: String,
    pub pid: u32,
    pub started_at: String,
    pub permanent: bool,
    /// The lanes that it serves, if not all.
    pub only: Option<Vec<String>>,
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, String>)]
    pub labels: Labels,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct TakenOutView {
    pub id: String,
    pub host: String,
    pub at: String,
    /// A failure of a test that another worker then ran.
    pub cause: String,
}

impl From<Worker> for WorkerView {
    fn from(worker: Worker) -> Self {
        let (state, build) = match worker.activity {
            Activity::Idle => ("idle", None),
            Activity::Busy(job) => ("busy", Some(job.build.0)),
            Activity::Resting => ("resting", None),
            Activity::Draining => ("draining", None),
        };
        Self {
            id: worker.id.0,
            state: state.to_owned(),
            build,
            host: worker.host,
            pid: worker.pid,
            started_at: time(worker.started_at),
            permanent: worker.permanent,
            labels: Labels::NONE,
            only: worker
                .only
                .map(|only| only.into_iter().map(|l| l.0).collect()),
        }
    }
}

/// The lanes file in force: as it was written, and with its defaults filled in.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct LanesView {
    pub file: String,
    pub source: String,
    #[serde(flatten)]
    #[schema(value_type = Object)]
    pub settings: LanesFile,
    /// Lanes that were removed and still have builds.
    pub draining: Vec<String>,
    /// Lanes that were paused (true) or resumed (false) against what `source` says.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pause_overrides: BTreeMap<String, bool>,
}

impl Dispatcher {
    pub async fn fleet_view(&self) -> Result<FleetView, Error> {
        let fleet = &self.fleet;
        let (overview, workers, mut taken_out, open, recent) = futures::try_join!(
            fleet.overview(),
            fleet.workers_with_abilities(),
            fleet.taken_out(),
            fleet.open_builds(),
            fleet.builds(None, RECENT_BUILDS),
        )?;
        let workers = workers.into_iter().map(|(worker, abilities)| WorkerView {
            labels: abilities.labels,
            ..worker.into()
        });
        taken_out.retain(|worker| now().since(worker.at) < SHOW_TAKEN_OUT_FOR);
        let taken_out = taken_out.into_iter().map(|worker| TakenOutView {
            id: worker.id.0,
            host: worker.host,
            at: time(worker.at),
            cause: worker.cause,
        });
        let mut builds = recent.builds;
        builds.extend(open);
        builds.sort_by_key(|build| std::cmp::Reverse((build.accepted_at, build.id.clone())));
        builds.dedup_by(|a, b| a.id == b.id);
        let builds = self.summaries(&builds, overview.as_ref()).await?;
        let (scheduling, overview) = (overview.is_some(), overview.unwrap_or_default());
        Ok(FleetView {
            scheduling,
            lanes: overview.lanes,
            pool: overview.pool,
            workers: workers.collect(),
            taken_out: taken_out.collect(),
            builds,
        })
    }

    pub async fn lanes_view(&self) -> Result<LanesView, Error> {
        let lanes = self.lanes().await?.into_record();
        let overrides = lanes.pause_overrides().iter();
        Ok(LanesView {
            pause_overrides: (overrides.map(|(lane, to)| (lane.to_string(), *to))).collect(),
            file: lanes.file,
            source: lanes.source,
            settings: lanes.settings,
            draining: lanes.removed.into_iter().map(|lane| lane.name.0).collect(),
        })
    }
}
