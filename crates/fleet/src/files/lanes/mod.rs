//! `lanes.yml`: the lanes, the routes into them, and the settings of workers and scaling.

mod in_force;
mod routes;
#[cfg(test)]
mod tests;
mod written;

use std::collections::BTreeMap;
use std::time::Duration;

use perflane_formats::yaml::{self, Node, RepeatedKeys};
use perflane_formats::{Error, did_you_mean, duration};
use perflane_scheduler::{BadSetting, Lane, LaneName, Sizing};
use serde::{Deserialize, Serialize};

pub use in_force::LanesInForce;
pub use routes::{Facts, Pattern, Route};
pub(crate) use written::DetailedScaling;
pub use written::{DetailedLane, FairBy, LaneDetail, Prices, ScalingDetail};

#[doc(hidden)]
pub use self::ScalingKind as Provider;
use crate::files::notify::{NotifySettings, Target};
use crate::files::retention::{Retention, age};

/// Below this, a lock would lapse during an ordinary pause of a loaded machine.
const SHORTEST_LOCK_TTL: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "written::Written", into = "written::Written")]
#[non_exhaustive]
pub struct LanesFile {
    pub lanes: Vec<Lane>,
    lane_details: BTreeMap<LaneName, LaneDetail>,
    /// The lanes whose `paused` an operator has set to the opposite of what is written.
    pause_overrides: BTreeMap<LaneName, bool>,
    pub routes: Vec<Route>,
    pub workers: WorkerSettings,
    pub scaling: Scaling,
    pub scaling_detail: ScalingDetail,
    pub notify: NotifySettings,
    pub retention: Retention,
    pub prices: Prices,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WorkerSettings {
    #[serde(with = "duration")]
    pub lock_ttl: Duration,
    #[serde(with = "duration")]
    pub idle_timeout: Duration,
    pub attempts: u32,
    pub reuse_hosts: bool,
}

impl Default for WorkerSettings {
    fn default() -> Self {
        Self {
            lock_ttl: Duration::from_secs(30),
            idle_timeout: Duration::from_secs(5 * 60),
            attempts: 3,
            reuse_hosts: true,
        }
    }
}

impl WorkerSettings {
    /// Leaves more than half of `lock_ttl` for a slow renewal to complete.
    pub fn renew_every(&self) -> Duration {
        self.lock_ttl.mul_f64(0.4)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scaling {
    pub provider: ScalingKind,
    pub group: Option<String>,
    pub min_workers: u32,
    pub max_workers: u32,
    #[serde(with = "duration::option")]
    pub drain_within: Option<Duration>,
    #[serde(with = "duration")]
    pub boot_time: Duration,
    pub max_hosts: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ScalingKind {
    #[default]
    None,
    Process,
    Asg,
}

impl Default for Scaling {
    fn default() -> Self {
        let sizing = Sizing::default();
        Self {
            provider: ScalingKind::None,
            group: None,
            min_workers: sizing.min_workers,
            max_workers: sizing.max_workers,
            drain_within: sizing.drain_within,
            boot_time: sizing.boot_time,
            max_hosts: sizing.max_hosts,
        }
    }
}

impl Scaling {
    /// How many workers can be available within seconds. Machines that must boot are not counted,
    /// as they arrive too late for shorter batches to help.
    pub fn workers_at_hand(&self) -> u32 {
        match self.provider {
            ScalingKind::None => 0,
            ScalingKind::Process => self.max_workers,
            ScalingKind::Asg => self.min_workers,
        }
    }

    /// Without a provider the pool is whatever workers someone has started.
    pub fn sizing(&self) -> Sizing {
        let scaled = |workers| match self.provider {
            ScalingKind::None => 0,
            _ => workers,
        };
        Sizing {
            min_workers: scaled(self.min_workers),
            max_workers: scaled(self.max_workers),
            drain_within: self.drain_within,
            boot_time: self.boot_time,
            max_hosts: self.max_hosts,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("there is no lane `{name}`{hint} (the lanes are {known})")]
pub struct UnknownLane {
    name: LaneName,
    hint: String,
    known: String,
}

impl LanesFile {
    pub fn parse(source: &str, file: &str) -> Result<Self, Error> {
        let root = yaml::parse(source, file, RepeatedKeys::Refuse)?;
        let lanes: Self = root.to()?;
        lanes.check(&root)?;
        Ok(lanes)
    }

    fn check_targets(&self, targets: &[Target], at: &Node) -> Result<(), Error> {
        for target in targets {
            self.notify.check(target).map_err(|cause| at.error(cause))?;
            if target.token.is_some() {
                return Err(at.error("every reader sees this file, so it cannot hold a `token`"));
            }
        }
        Ok(())
    }

    fn check(&self, root: &Node) -> Result<(), Error> {
        let place = |section: &str, key: &str| {
            let section = root.at(section).unwrap_or(root);
            section.get(key).unwrap_or(section)
        };
        let bad = |section: &str, bad: BadSetting| place(section, bad.key).error(bad);
        Lane::check_all(&self.lanes).map_err(|setting| {
            let named = |lane: &Lane| Some(&lane.name) == setting.lane.as_ref();
            match self.lanes.iter().rposition(named) {
                Some(index) => bad(&format!("lanes.{index}"), setting),
                None => bad("lanes", setting),
            }
        })?;
        // An empty value would mean every secret, and whoever writes it may mean none.
        for lane in root.get("lanes").into_iter().flat_map(Node::items) {
            if let Some(empty) = lane.get("secrets").filter(|secrets| secrets.is_null()) {
                return Err(
                    empty.error("`secrets` is empty; write `[]` for none, or leave it out for all")
                );
            }
        }
        for (index, route) in self.routes.iter().enumerate() {
            let at = place(&format!("routes.{index}"), "lane");
            self.lane(&route.lane).map_err(|cause| at.error(cause))?;
            let at = place(&format!("routes.{index}"), "notify");
            self.check_targets(&route.notify, at)?;
        }
        self.check_targets(&self.notify.regressions, place("notify", "regressions"))?;
        // An empty value would mean the default, and whoever writes `null` here may mean no limit.
        for key in ["builds", "artifacts", "trends"] {
            if let Some(empty) = root
                .get("retention")
                .and_then(|r| r.get(key))
                .filter(|age| age.is_null())
            {
                return Err(empty.error(format!("`{key}` is empty; {}", age::RULE)));
            }
        }
        let (workers, scaling) = (&self.workers, &self.scaling);
        if let Some(key) = self.prices.first_invalid() {
            return Err(place("prices", key).error(format!("`{key}` {}", Prices::RULE)));
        }
        let rules = [
            (
                workers.lock_ttl >= SHORTEST_LOCK_TTL,
                ("workers", "lock_ttl", "must be at least 500ms"),
            ),
            (
                !workers.idle_timeout.is_zero(),
                ("workers", "idle_timeout", "must be above 0"),
            ),
            (
                workers.attempts > 0,
                ("workers", "attempts", "must be at least 1"),
            ),
            (
                scaling.provider == ScalingKind::None || scaling.max_workers > 0,
                ("scaling", "max_workers", "must be set with a provider"),
            ),
            (
                scaling.provider != ScalingKind::Asg || scaling.group.is_some(),
                ("scaling", "group", "must name the Auto Scaling group"),
            ),
        ];
        if let Some((_, (section, key, rule))) = rules.iter().find(|(holds, _)| !holds) {
            return Err(place(section, key).error(format!("`{key}` {rule}")));
        }
        scaling.sizing().check().map_err(|b| bad("scaling", b))
    }

    pub fn lane(&self, name: &LaneName) -> Result<&Lane, UnknownLane> {
        let names = || self.lanes.iter().map(|lane| lane.name.as_str());
        let found = self.lanes.iter().find(|lane| lane.name == *name);
        found.ok_or_else(|| UnknownLane {
            name: name.clone(),
            hint: did_you_mean(name.as_str(), names()),
            known: names().collect::<Vec<_>>().join(", "),
        })
    }

    /// The defaults for a lane that the file does not have.
    pub fn lane_detail(&self, name: &LaneName) -> &LaneDetail {
        static NONE: LaneDetail = LaneDetail {
            fair_by: None,
            secrets: None,
        };
        self.lane_details.get(name).unwrap_or(&NONE)
    }

    pub fn detailed_lanes(&self) -> Vec<DetailedLane> {
        let detailed = |lane: &Lane| DetailedLane {
            lane: lane.clone(),
            detail: self.lane_detail(&lane.name).clone(),
        };
        self.lanes.iter().map(detailed).collect()
    }

    pub fn route(&self, facts: &Facts<'_>) -> Option<&Route> {
        self.routes.iter().find(|route| route.matches(facts))
    }

    /// The lane of a build that names none.
    pub fn lane_for(&self, facts: &Facts<'_>) -> &LaneName {
        let routed = self.route(facts).map(|route| &route.lane);
        routed.unwrap_or(&self.lanes[0].name)
    }
}
