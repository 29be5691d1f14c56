//! The signals that ask perflane to stop.

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::console::note;
use crate::failure::Failure;

pub(crate) struct Interrupts {
    interrupt: Signal,
    terminate: Signal,
    hang_up: Signal,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Interrupt {
    /// SIGTERM.
    Polite,
    /// Ctrl-C, or a terminal that has closed.
    Urgent,
}

impl Interrupts {
    /// From here on these signals no longer end the process by themselves.
    pub(crate) fn catch() -> Result<Self, Failure> {
        let catch = |kind| signal(kind).map_err(Failure::infrastructure);
        Ok(Self {
            interrupt: catch(SignalKind::interrupt())?,
            terminate: catch(SignalKind::terminate())?,
            hang_up: catch(SignalKind::hangup())?,
        })
    }

    pub(crate) async fn next(&mut self) -> Interrupt {
        tokio::select! {
            _ = self.terminate.recv() => Interrupt::Polite,
            _ = self.interrupt.recv() => Interrupt::Urgent,
            _ = self.hang_up.recv() => Interrupt::Urgent,
        }
    }

    /// SIGTERM drains workers. Ctrl-C, or any second signal, stops their tests too.
    pub(crate) fn pass_to(mut self, workers: perflane_worker::Signals) {
        tokio::spawn(async move {
            if self.next().await == Interrupt::Polite {
                note("stopping once any test that runs here has ended; signal again to stop now");
                workers.drain();
                self.next().await;
            }
            workers.abort();
        });
    }
}
