//! Replays builds against the scheduler in virtual time. `docs/simulate.md` describes the model.

mod detail;
mod meter;
mod policy;
mod report;
mod scenario;
mod workers;
mod world;

pub use detail::{ScenarioBuildDetail, ScenarioDetail};
pub use policy::Policy;
pub use report::{BuildReport, BuildStatus, LaneReport, Report, TestRun};
pub use scenario::{BadScenario, Fault, FaultKind, Scenario, ScenarioBuild, each_once};

/// Runs a scenario to its end. The same scenario always gives the same report.
pub fn simulate(scenario: &Scenario, policy: Policy) -> Result<Report, BadScenario> {
    simulate_detailed(scenario, &ScenarioDetail::default(), policy)
}

/// Like [`simulate`], with labels and owners.
pub fn simulate_detailed(
    scenario: &Scenario,
    detail: &ScenarioDetail,
    policy: Policy,
) -> Result<Report, BadScenario> {
    scenario.check()?;
    detail.check(scenario)?;
    Ok(world::World::new(scenario, detail, policy)?.run())
}
