//! Starts, steers and carries out bisections.
//!
//! Every decision is made from the stored record and written back under the leader's lock, so a new
//! leader goes on where the old one stopped.

mod announce;
mod candidates;
mod decide;
mod idle;
mod listing;
mod outcome;
mod retention;
mod start;
mod steer;
mod turn;
mod wording;

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::time::Duration;

use perflane_fleet::Lead;
use perflane_fleet::records::BisectionId;

use self::idle::IdleWorkers;
pub(crate) use self::retention::sweep;
use self::turn::Turn;
use crate::bisection::Stored;
use crate::dispatcher::Dispatcher;
use crate::error::Error;

const TICK: Duration = Duration::from_millis(100);
const IDLE_TICK: Duration = Duration::from_millis(500);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);

/// Runs for as long as `lead` leads.
pub(crate) async fn keep_bisecting(lead: &Lead, dispatcher: &Dispatcher) -> Infallible {
    let mut waiting = HashMap::new();
    loop {
        let pause = match Box::pin(round(lead, dispatcher, &mut waiting)).await {
            Ok(true) => TICK,
            Ok(false) => IDLE_TICK,
            Err(error) => {
                // The leader's loop already logs an unreachable store.
                if !matches!(error, Error::Fleet(perflane_fleet::Error::Store(_))) {
                    tracing::warn!("bisections wait: {error}");
                }
                PAUSE_AFTER_FAILURE
            }
        };
        tokio::time::sleep(pause).await;
    }
}

/// Gives each open bisection a turn, and tells whether there are any. `waiting` holds the records
/// for which nothing can start until a step ends.
async fn round(
    lead: &Lead,
    dispatcher: &Dispatcher,
    waiting: &mut HashMap<BisectionId, String>,
) -> Result<bool, Error> {
    let open = Stored(lead.fleet()).open().await?;
    waiting.retain(|id, text| open.iter().any(|one| one.id == *id && one.text() == text));
    let mut idle = IdleWorkers::read(lead.fleet(), &open).await?;
    let (mut projects, mut outcome) = (HashSet::new(), Ok(!open.is_empty()));
    for old in &open {
        // A project's automatic bisections run one at a time, so that the first ends soonest.
        let is_queued =
            old.daily_budget.is_some() && old.is_running() && !projects.insert(&old.project);
        if is_queued && old.unfinished_builds().next().is_none() {
            continue;
        }
        let may_start = !is_queued && !waiting.contains_key(&old.id);
        match Turn::new(dispatcher, old, &mut idle)
            .take(lead, may_start)
            .await
        {
            Ok(true) => drop(waiting.insert(old.id.clone(), old.text().to_owned())),
            Ok(false) => {}
            Err(error) => outcome = Err(error),
        }
    }
    outcome
}
