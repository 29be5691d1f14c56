//! Reads what a job needs of its build.

use std::sync::Arc;

use perflane_fleet::records::{Build, BuildDetail, Detailed, Inputs, PlannedUnit};
use perflane_fleet::{Fleet, Seen, retry_store};
use perflane_scheduler::BuildId;
use tokio::sync::watch;

use super::{JobContext, JobRun};
use crate::error::Error;
use crate::heartbeat::FleetState;
use crate::live_logs::LiveLogs;

pub(super) type DetailedInputs = Detailed<Inputs, BuildDetail>;

/// The inputs of the build that a worker last served. They never change, and grow with the build.
#[derive(Default)]
pub(crate) struct LastInputs(Option<(BuildId, Arc<DetailedInputs>)>);

pub(crate) struct Loaded {
    build: Option<Seen<Build>>,
    inputs: Arc<DetailedInputs>,
    /// The plan from `position` on.
    ahead: Vec<PlannedUnit>,
    position: u32,
    /// From before the reads, so that a later cancel is noticed.
    notice_count: u64,
}

impl LastInputs {
    pub(crate) async fn load(
        &self,
        fleet: &Fleet,
        (id, position): (&BuildId, u32),
        fleet_state: &watch::Receiver<FleetState>,
    ) -> Result<Loaded, perflane_fleet::Error> {
        let notice_count = fleet_state.borrow().notice_count;
        let inputs = async {
            match self.0.as_ref().filter(|(build, _)| build == id) {
                Some((_, known)) => Ok(Arc::clone(known)),
                None => fleet.detailed_inputs(id).await.map(Arc::new),
            }
        };
        let (build, inputs, ahead) =
            futures::try_join!(fleet.build(id), inputs, fleet.plan_from(id, position))?;
        Ok(Loaded {
            build,
            inputs,
            ahead,
            position,
            notice_count,
        })
    }
}

impl JobRun<'_> {
    /// None if the build has been cancelled. `early` was read while the job was being claimed.
    pub(super) async fn load(
        &mut self,
        inputs: &mut LastInputs,
        early: Option<Loaded>,
    ) -> Result<Option<JobContext>, Error> {
        let job = self.claim.job();
        let loaded = match early.filter(|early| early.position == job.next) {
            Some(early) => early,
            None => {
                let load = || inputs.load(self.fleet, (&job.id.build, job.next), &self.fleet_state);
                self.signals.unless_aborted(retry_store(load)).await?
            }
        };
        inputs.0 = Some((job.id.build.clone(), Arc::clone(&loaded.inputs)));
        (self.ahead, self.ahead_from) = (loaded.ahead, loaded.position);
        self.checked_at_count = self.checked_at_count.min(loaded.notice_count);
        let wanted = loaded.build.filter(|build| build.cancelled.is_none());
        Ok(wanted.map(|build| JobContext {
            build: build.into_record(),
            inputs: loaded.inputs,
            claim: self.claim.token().clone(),
            cancel: self.cancel.clone(),
            glimpse: watch::Sender::default(),
            logs: LiveLogs::default(),
        }))
    }
}
