//! The `service_setup` stage, and the end of what it starts.

use crate::base::error::{Blame, Result};
use crate::base::outcome::TaskOutcome;
use crate::runtime::task_run::TaskRun;

/// Starts the task's services in order.
pub(crate) async fn run(run: &TaskRun) -> Result<()> {
    for service in run.services.iter() {
        // A service may refer to what the one before it recorded.
        service.start(&run.reloaded()?).await?;
    }
    Ok(())
}

/// Stops the services in reverse order. Only a lost host is an error, since the tests have ended.
pub(crate) async fn stop(run: &TaskRun) -> Result<()> {
    // Hosts may be kept for another task, but what lies outside them is not. Teardown tries again.
    if let Err(error) = run.services.release().await {
        tracing::warn!("{}", run.redact_error(error));
    }
    if run.cancel().is_cancelled() {
        return Ok(());
    }
    let (run, mut outcome) = (&run.reloaded()?, TaskOutcome::default());
    for service in run.services.iter().rev() {
        match service.stop(run).await {
            Err(error) if error.blame() != Blame::Infrastructure => {
                tracing::warn!("{}", run.redact_error(error));
            }
            stopped => outcome.note(stopped),
        }
    }
    outcome.error.map_or(Ok(()), Err)
}
