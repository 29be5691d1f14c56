//! Replays builds against the scheduler in virtual time. `docs/simulate.md` describes the model.

mod meter;
mod policy;
mod report;
mod scenario;
mod workers;
mod world;

pub use policy::Policy;
pub use report::{BuildReport, BuildStatus, LaneReport, Report, TestRun};
pub use scenario::{BadScenario, Fault, FaultKind, Scenario, ScenarioBuild};

/// Runs a scenario to its end. The same scenario always gives the same report.
pub fn simulate(scenario: &Scenario, policy: Policy) -> Result<Report, BadScenario> {
    scenario.check()?;
    Ok(world::World::new(scenario, policy)?.run())
}
