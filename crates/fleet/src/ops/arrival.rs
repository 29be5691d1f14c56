//! What intake has just worked out about a small build. If the same process leads, it plans the
//! build from this, and need not read it all back.

use std::sync::PoisonError;
use std::time::{Duration, Instant};

use perflane_scheduler::BuildId;

use crate::ops::{Demands, Fleet, NewBuild};
use crate::records::{BuildDetail, Unit};

/// For a larger build, the reads do not matter.
const MOST_TESTS: u32 = 256;
/// After that, other builds may have added to the durations.
const GOOD_FOR: Duration = Duration::from_millis(50);

#[derive(Debug)]
#[non_exhaustive]
pub struct Arrival {
    pub id: BuildId,
    pub demands: Demands,
    pub units: Vec<Unit>,
    /// One for each unit.
    pub estimates: Vec<Option<Duration>>,
    /// One for each task.
    pub setups: Vec<Option<Duration>>,
    at: Instant,
}

impl Arrival {
    pub fn is_fresh(&self) -> bool {
        self.at.elapsed() < GOOD_FOR
    }
}

impl Fleet {
    /// It comes just before the build is accepted, and replaces the one before.
    pub fn note_arrival(
        &self,
        new: &NewBuild,
        detail: &BuildDetail,
        estimates: &[Option<Duration>],
        setups: &[Option<Duration>],
    ) {
        let requires = |task| detail.task(task).requires.clone();
        let arrival = (new.build.tests <= MOST_TESTS).then(|| Arrival {
            id: new.build.id.clone(),
            demands: Demands {
                tasks: new.inputs.tasks.clone(),
                needs: detail.all_needs(),
                requires: (0..new.build.tasks).map(requires).collect(),
            },
            units: new.units.clone(),
            estimates: estimates.to_vec(),
            setups: setups.to_vec(),
            at: Instant::now(),
        });
        *self.arrival.lock().unwrap_or_else(PoisonError::into_inner) = arrival;
    }

    pub fn take_arrival(&self, id: &BuildId) -> Option<Arrival> {
        let mut last = self.arrival.lock().unwrap_or_else(PoisonError::into_inner);
        last.take_if(|arrival| arrival.id == *id)
    }
}
