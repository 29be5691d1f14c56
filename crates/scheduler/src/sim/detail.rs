//! What a scenario says beyond the keys of [`super::Scenario`], which cannot gain fields.

use indexmap::IndexMap;

use super::scenario::{BadScenario, Scenario, bad};
use crate::labels::Labels;
use crate::settings::Preference;

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ScenarioDetail {
    /// Of those of the first workers that have any.
    pub labels: IndexMap<String, Labels>,
    /// Of the workers that are started on demand.
    pub new_labels: Labels,
    pub preference: Preference,
    /// One for each build, or none at all.
    pub builds: Vec<ScenarioBuildDetail>,
}

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ScenarioBuildDetail {
    /// The owners of a lane's builds take turns.
    pub owner: Option<String>,
    pub requires: Labels,
    /// In place of `requires`, for single tests.
    pub test_requires: IndexMap<String, Labels>,
}

impl ScenarioDetail {
    pub(super) fn requires(&self, build: usize, test: &str) -> &Labels {
        static NONE: Labels = Labels::NONE;
        let build = self.builds.get(build);
        build.map_or(&NONE, |b| b.test_requires.get(test).unwrap_or(&b.requires))
    }

    pub(super) fn check(&self, scenario: &Scenario) -> Result<(), BadScenario> {
        for worker in self.labels.keys() {
            scenario.worker_index(&[&"labels", worker], worker)?;
        }
        for (index, (detail, build)) in self.builds.iter().zip(&scenario.builds).enumerate() {
            let mut tests = detail.test_requires.keys();
            if let Some(test) = tests.find(|test| !build.tests.contains_key(*test)) {
                let cause = format!("build `{}` has no test `{test}`", build.id);
                return Err(bad(&[&"builds", &index, &"test_requires", test], cause));
            }
        }
        Ok(())
    }
}
