//! Stopping a worker from outside.

use std::time::Duration;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::error::Error;

/// How long a worker that must stop waits for a store that does not answer.
pub(crate) const FINAL_WRITE_TIMEOUT: Duration = Duration::from_secs(5);

/// The two ways to stop a worker.
#[derive(Clone, Debug)]
pub struct Signals {
    pub(crate) drain: CancellationToken,
    pub(crate) abort: CancellationToken,
}

impl Default for Signals {
    fn default() -> Self {
        let abort = CancellationToken::new();
        let drain = abort.child_token();
        Self { drain, abort }
    }
}

impl Signals {
    /// Signals that are triggered by these, and that can also drain one worker alone.
    pub fn child(&self) -> Self {
        let (drain, abort) = (self.drain.child_token(), self.abort.clone());
        Self { drain, abort }
    }

    /// The worker finishes its unit and hands back the rest of its job.
    pub fn drain(&self) {
        self.drain.cancel();
    }

    /// The worker also stops its unit, tears down, and hands that unit back.
    pub fn abort(&self) {
        self.abort.cancel();
    }

    pub async fn stopping(&self) {
        self.drain.cancelled().await;
    }

    pub async fn aborted(&self) {
        self.abort.cancelled().await;
    }

    /// Waits for `work` through any outage of the store, but gives up shortly after an abort.
    pub(crate) async fn unless_aborted<T>(
        &self,
        work: impl Future<Output = Result<T, perflane_fleet::Error>>,
    ) -> Result<T, Error> {
        let give_up = async {
            self.abort.cancelled().await;
            sleep(FINAL_WRITE_TIMEOUT).await;
        };
        tokio::select! {
            outcome = work => Ok(outcome?),
            () = give_up => Err(Error::Unheard),
        }
    }
}
