//! What the simulator replays.

use std::collections::BTreeSet;
use std::fmt;

use indexmap::IndexMap;
use perflane_formats::did_you_mean;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::ids::{BuildId, LaneName};
use crate::settings::{BadSetting, Lane, Sizing};

/// Ten years, which keeps every sum of times within range.
const MOST_SECONDS: f64 = 10.0 * 365.0 * 86_400.0;
const MOST_WORKERS: u32 = 100_000;

/// A pool, its lanes, and the builds that arrive. It passes over the further keys of a scenario
/// file, such as routes and labels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scenario {
    /// The workers that are there from the start and never retire. They are `w1`, `w2` and so on.
    pub workers: u32,
    /// What a worker pays when it turns to a build other than the one it last set up.
    #[serde(default)]
    pub setup_s: f64,
    #[serde(default)]
    pub lanes: Vec<Lane>,
    /// What the scheduler believes of each test at the start.
    #[serde(default, deserialize_with = "each_once")]
    pub history: IndexMap<String, f64>,
    pub builds: Vec<ScenarioBuild>,
    /// Decides which idle worker gets a released job.
    #[serde(default)]
    pub seed: u64,
    /// The lanes of those workers that do not serve all.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub only: IndexMap<String, Vec<LaneName>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<Fault>,
    /// How long the death of a worker goes unnoticed.
    #[serde(default = "default_lock_ttl")]
    pub lock_ttl_s: f64,
    /// Lets the pool grow. Workers take exactly its `boot_time` to start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scaling: Option<Sizing>,
    /// How long a worker that was started on demand stays idle before it retires.
    #[serde(default = "default_idle_timeout")]
    pub idle_timeout_s: f64,
    /// The price of one worker for an hour, in any currency.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub price_per_hour: Option<f64>,
}

fn default_lock_ttl() -> f64 {
    30.0
}

fn default_idle_timeout() -> f64 {
    300.0
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScenarioBuild {
    pub id: BuildId,
    pub lane: LaneName,
    #[serde(default)]
    pub at_s: f64,
    /// True durations, which the scheduler learns only as tests end.
    #[serde(deserialize_with = "each_once")]
    pub tests: IndexMap<String, f64>,
    /// In place of the scenario's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setup_s: Option<f64>,
    /// In a lane with `supersede`, it cancels the older builds of the same branch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
}

/// Something that happens to one of the first workers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    pub at_s: f64,
    pub worker: String,
    pub kind: FaultKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FaultKind {
    /// It stops at once, and its test is lost.
    Die,
    /// It finishes its test, hands back the rest and leaves.
    Drain,
}

/// A scenario that cannot be run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct BadScenario {
    /// The keys and list indexes that lead to the fault.
    pub path: Vec<String>,
    pub cause: String,
}

type Path<'a> = &'a [&'a dyn fmt::Display];

pub(super) fn bad(path: Path<'_>, cause: impl fmt::Display) -> BadScenario {
    BadScenario {
        path: path.iter().map(ToString::to_string).collect(),
        cause: cause.to_string(),
    }
}

fn check_seconds(path: Path<'_>, seconds: f64) -> Result<(), BadScenario> {
    match path.last() {
        Some(key) if !(0.0..=MOST_SECONDS).contains(&seconds) => Err(bad(
            path,
            format!("`{key}` must be from 0 seconds to ten years, not {seconds:?}"),
        )),
        _ => Ok(()),
    }
}

/// Reads a map of seconds. A repeated name would silently lose a test.
#[doc(hidden)]
pub fn each_once<'de, D: Deserializer<'de>>(from: D) -> Result<IndexMap<String, f64>, D::Error> {
    struct Tests;

    impl<'de> Visitor<'de> for Tests {
        type Value = IndexMap<String, f64>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a map from test names to seconds")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut tests = IndexMap::new();
            while let Some(name) = map.next_key::<String>()? {
                if tests.contains_key(&name) {
                    return Err(de::Error::custom(format!(
                        "the test `{name}` is listed twice"
                    )));
                }
                tests.insert(name, map.next_value()?);
            }
            Ok(tests)
        }
    }

    from.deserialize_map(Tests)
}

pub(super) fn worker_name(index: usize) -> String {
    format!("w{}", index + 1)
}

impl ScenarioBuild {
    pub fn new(
        id: impl Into<BuildId>,
        lane: impl Into<LaneName>,
        at_s: f64,
        tests: impl IntoIterator<Item = (String, f64)>,
    ) -> Self {
        let tests = tests.into_iter().collect();
        Self {
            id: id.into(),
            lane: lane.into(),
            at_s,
            tests,
            setup_s: None,
            branch: None,
        }
    }
}

impl Scenario {
    /// A fixed pool with no builds, no history and no set-up time.
    pub fn new(workers: u32, lanes: Vec<Lane>) -> Self {
        Self {
            workers,
            setup_s: 0.0,
            lanes,
            history: IndexMap::new(),
            builds: Vec::new(),
            seed: 0,
            only: IndexMap::new(),
            faults: Vec::new(),
            lock_ttl_s: default_lock_ttl(),
            scaling: None,
            idle_timeout_s: default_idle_timeout(),
            price_per_hour: None,
        }
    }

    pub(super) fn check(&self) -> Result<(), BadScenario> {
        Lane::check_all(&self.lanes).map_err(|error| self.bad_lane(&error))?;
        check_seconds(&[&"setup_s"], self.setup_s)?;
        check_seconds(&[&"lock_ttl_s"], self.lock_ttl_s)?;
        check_seconds(&[&"idle_timeout_s"], self.idle_timeout_s)?;
        if self
            .price_per_hour
            .is_some_and(|price| !(0.0..f64::INFINITY).contains(&price))
        {
            return Err(bad(
                &[&"price_per_hour"],
                "`price_per_hour` must be 0 or more",
            ));
        }
        for (test, &seconds) in &self.history {
            check_seconds(&[&"history", test], seconds)?;
        }
        self.check_pool()?;
        self.check_builds()
    }

    fn bad_lane(&self, error: &BadSetting) -> BadScenario {
        match self
            .lanes
            .iter()
            .rposition(|lane| Some(&lane.name) == error.lane.as_ref())
        {
            Some(index) => bad(&[&"lanes", &index, &error.key], error),
            None => bad(&[&"lanes"], error),
        }
    }

    fn check_pool(&self) -> Result<(), BadScenario> {
        let sizing = self.scaling.clone().unwrap_or_default();
        sizing
            .check()
            .map_err(|error| bad(&[&"scaling", &error.key], &error))?;
        if !(1..=MOST_WORKERS).contains(&self.workers.max(sizing.max_workers)) {
            let rule = format!("`workers` or `scaling.max_workers` must be 1 to {MOST_WORKERS}");
            return Err(bad(&[&"workers"], rule));
        }
        for (worker, lanes) in &self.only {
            self.worker_index(&[&"only", worker], worker)?;
            for lane in lanes {
                self.lane_index(&[&"only", worker], lane)?;
            }
        }
        for (index, fault) in self.faults.iter().enumerate() {
            check_seconds(&[&"faults", &index, &"at_s"], fault.at_s)?;
            self.worker_index(&[&"faults", &index, &"worker"], &fault.worker)?;
        }
        Ok(())
    }

    fn check_builds(&self) -> Result<(), BadScenario> {
        let mut ids = BTreeSet::new();
        for (index, build) in self.builds.iter().enumerate() {
            if !ids.insert(&build.id) {
                let cause = format!("two builds have the id `{}`", build.id);
                return Err(bad(&[&"builds", &index, &"id"], cause));
            }
            self.lane_index(&[&"builds", &index, &"lane"], &build.lane)?;
            check_seconds(&[&"builds", &index, &"at_s"], build.at_s)?;
            check_seconds(
                &[&"builds", &index, &"setup_s"],
                build.setup_s.unwrap_or(0.0),
            )?;
            for (test, &seconds) in &build.tests {
                check_seconds(&[&"builds", &index, &"tests", test], seconds)?;
            }
        }
        Ok(())
    }

    pub(super) fn lane_index(&self, path: Path<'_>, name: &LaneName) -> Result<usize, BadScenario> {
        let names = || self.lanes.iter().map(|lane| lane.name.as_str());
        names()
            .position(|known| known == name.as_str())
            .ok_or_else(|| {
                bad(
                    path,
                    format!(
                        "there is no lane `{name}`{}",
                        did_you_mean(name.as_str(), names())
                    ),
                )
            })
    }

    pub(super) fn worker_index(&self, path: Path<'_>, name: &str) -> Result<usize, BadScenario> {
        let number = name
            .strip_prefix('w')
            .and_then(|number| number.parse::<usize>().ok());
        let index = number.and_then(|number| number.checked_sub(1));
        let exists = |&index: &usize| index < self.workers as usize && worker_name(index) == name;
        index.filter(exists).ok_or_else(|| {
            bad(
                path,
                format!(
                    "there is no worker `{name}`; they are w1 to w{}",
                    self.workers
                ),
            )
        })
    }
}
