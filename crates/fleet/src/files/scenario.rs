//! A scenario as it is written: the simulator's keys, with routes, labels and authors.

use indexmap::IndexMap;
use perflane_scheduler::sim::{
    BadScenario, Fault, Scenario, ScenarioBuild, ScenarioBuildDetail, ScenarioDetail, each_once,
};
use perflane_scheduler::{BuildId, Labels, LaneName, Sizing};
use serde::{Deserialize, Serialize};

use crate::files::lanes::{DetailedLane, DetailedScaling, Facts, LanesFile, Route, ScalingKind};
use crate::records::{Kind, Origin};

/// `docs/simulate.md` describes the keys.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ScenarioFile {
    pub workers: u32,
    #[serde(default)]
    setup_s: f64,
    #[serde(default)]
    pub lanes: Vec<DetailedLane>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub routes: Vec<Route>,
    #[serde(default, deserialize_with = "each_once")]
    history: IndexMap<String, f64>,
    pub builds: Vec<WrittenBuild>,
    #[serde(default)]
    seed: u64,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    only: IndexMap<String, Vec<LaneName>>,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub labels: IndexMap<String, Labels>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    faults: Vec<Fault>,
    lock_ttl_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scaling: Option<DetailedScaling>,
    idle_timeout_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    price_per_hour: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct WrittenBuild {
    id: BuildId,
    lane: Option<LaneName>,
    /// `lane` only tells where it once ran, and the routes decide.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub routed: bool,
    #[serde(default)]
    at_s: f64,
    #[serde(deserialize_with = "each_once")]
    tests: IndexMap<String, f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    setup_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<Kind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    branch: Option<String>,
    /// What routes match in place of `branch`, which then only tells what supersedes what.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub git_branch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub requires: Labels,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub test_requires: IndexMap<String, Labels>,
}

impl From<ScenarioBuild> for WrittenBuild {
    fn from(build: ScenarioBuild) -> Self {
        Self {
            id: build.id,
            lane: Some(build.lane),
            routed: false,
            at_s: build.at_s,
            tests: build.tests,
            setup_s: build.setup_s,
            project: None,
            kind: None,
            branch: build.branch,
            git_branch: None,
            author: None,
            requires: Labels::NONE,
            test_requires: IndexMap::new(),
        }
    }
}

impl ScenarioFile {
    /// A fixed pool. The first run of each test stands in for the history before it.
    pub fn new(workers: u32, lanes: Vec<DetailedLane>, builds: Vec<WrittenBuild>) -> Self {
        let (usual, mut history) = (Scenario::new(workers, Vec::new()), IndexMap::new());
        for (test, seconds) in builds.iter().flat_map(|build| &build.tests) {
            history.entry(test.clone()).or_insert(*seconds);
        }
        Self {
            workers,
            setup_s: usual.setup_s,
            lanes,
            routes: Vec::new(),
            history,
            builds,
            seed: usual.seed,
            only: usual.only,
            labels: IndexMap::new(),
            faults: usual.faults,
            lock_ttl_s: Some(usual.lock_ttl_s),
            scaling: None,
            idle_timeout_s: Some(usual.idle_timeout_s),
            price_per_hour: None,
        }
    }

    /// Puts a lanes file in place of the scenario's own settings.
    pub fn use_lanes(&mut self, file: LanesFile) {
        self.lanes = file.detailed_lanes();
        self.routes = file.routes;
        self.lock_ttl_s = Some(file.workers.lock_ttl.as_secs_f64());
        self.idle_timeout_s = Some(file.workers.idle_timeout.as_secs_f64());
        self.price_per_hour = self.price_per_hour.or(file.prices.worker_hour);
        // A scenario with a fixed pool asks what the lanes would do on that pool.
        if self.scaling.is_some() && file.scaling.provider != ScalingKind::None {
            let (scaling, detail) = (file.scaling, file.scaling_detail);
            self.scaling = Some(DetailedScaling { scaling, detail });
        }
    }

    /// Gives each build its lane and its owner, as a dispatcher would.
    pub fn resolve(self) -> Result<(Scenario, ScenarioDetail), BadScenario> {
        let is_lane = |name: &LaneName| self.lanes.iter().any(|lane| lane.lane.name == *name);
        if let Some(index) = self.routes.iter().position(|route| !is_lane(&route.lane)) {
            return Err(BadScenario {
                path: vec!["routes".into(), index.to_string(), "lane".into()],
                cause: format!("there is no lane `{}`", self.routes[index].lane),
            });
        }
        let mut detail = ScenarioDetail::default();
        let builds = self.builds.into_iter();
        let (builds, details) = builds.map(|b| b.resolve(&self.lanes, &self.routes)).unzip();
        (detail.labels, detail.builds) = (self.labels, details);
        let scaling = self.scaling.map(
            |DetailedScaling {
                 scaling,
                 detail: more,
             }| {
                (detail.new_labels, detail.preference) =
                    (more.labels, more.prefer.unwrap_or_default());
                Sizing {
                    min_workers: scaling.min_workers,
                    max_workers: scaling.max_workers,
                    ..scaling.sizing()
                }
            },
        );
        let usual = Scenario::new(
            self.workers,
            self.lanes.into_iter().map(|l| l.lane).collect(),
        );
        let scenario = Scenario {
            setup_s: self.setup_s,
            history: self.history,
            builds,
            seed: self.seed,
            only: self.only,
            faults: self.faults,
            lock_ttl_s: self.lock_ttl_s.unwrap_or(usual.lock_ttl_s),
            scaling,
            idle_timeout_s: self.idle_timeout_s.unwrap_or(usual.idle_timeout_s),
            price_per_hour: self.price_per_hour,
            ..usual
        };
        Ok((scenario, detail))
    }
}

impl WrittenBuild {
    fn resolve(
        self,
        lanes: &[DetailedLane],
        routes: &[Route],
    ) -> (ScenarioBuild, ScenarioBuildDetail) {
        let facts = Facts {
            project: self.project.as_deref(),
            kind: self.kind,
            branch: self.git_branch.as_deref().or(self.branch.as_deref()),
            ..Facts::default()
        };
        let routed = routes.iter().find(|route| route.matches(&facts));
        let routed = routed
            .map(|route| &route.lane)
            .or(lanes.first().map(|l| &l.lane.name));
        let named = self.lane.as_ref().filter(|_| !self.routed);
        // The simulator refuses a scenario without lanes.
        let lane = named.or(routed).cloned().unwrap_or_else(|| "".into());
        // With a project it supersedes by the fleet's rule, which needs an author too.
        let line = match (&self.project, &self.author, &self.branch) {
            (.., line) if self.git_branch.is_some() => line.clone(),
            (_, _, None) | (Some(_), None, _) => None,
            (None, None, branch) => branch.clone(),
            (project, Some(author), Some(branch)) => Some(format!(
                "{}/{author}/{branch}",
                project.as_deref().unwrap_or_default()
            )),
        };
        let origin = Origin {
            project: self.project.unwrap_or_default(),
            author: self.author,
            ..Origin::default()
        };
        let mut detail = ScenarioBuildDetail::default();
        let settings = lanes.iter().find(|known| known.lane.name == lane);
        detail.owner = settings.and_then(|lane| lane.detail.owner(&origin, None));
        (detail.requires, detail.test_requires) = (self.requires, self.test_requires);
        let build = ScenarioBuild {
            id: self.id,
            lane,
            at_s: self.at_s,
            tests: self.tests,
            setup_s: self.setup_s,
            branch: line,
        };
        (build, detail)
    }
}
