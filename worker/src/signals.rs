//! Stopping a worker from outside.

use std::time::Duration;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::life::Error;

/// How long a worker that must stop waits for a store that does not answer.
pub(crate) const LAST_WORDS_WITHIN: Duration = Duration::from_secs(5);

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
    /// Signals that follow these, and can also be given to one worker alone.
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

    /// Waits for the store, which may be away for any time, but not for long after an abort.
    pub(crate) async fn patiently<T>(
        &self,
        work: impl Future<Output = Result<T, perflane_fleet::Error>>,
    ) -> Result<T, Error> {
        let give_up = async {
            self.abort.cancelled().await;
            sleep(LAST_WORDS_WITHIN).await;
        };
        tokio::select! {
            outcome = work => Ok(outcome?),
            () = give_up => Err(Error::Unheard),
        }
    }
}
