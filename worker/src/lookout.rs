//! What goes on beside a worker's work: renewing its lock, and watching for word from the fleet.

use std::sync::Arc;

use perflane_fleet::lanes::LanesInForce;
use perflane_fleet::records::Activity;
use perflane_fleet::{Error, Fleet, Notices, Presence, Renewal, persist};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

/// The fleet as the worker last saw it.
#[derive(Clone)]
pub(crate) struct Outlook {
    pub(crate) lanes: Arc<LanesInForce>,
    /// Rises whenever the worker's build may have been cancelled, or its claim revoked.
    pub(crate) doubts: u64,
}

struct Lookout {
    fleet: Fleet,
    presence: Arc<Presence>,
    outlook: watch::Sender<Outlook>,
    drain: CancellationToken,
}

/// Joins the fleet. The lock is renewed until the handle is dropped.
pub(crate) async fn start(
    fleet: &Fleet,
    presence: &Arc<Presence>,
    lanes: LanesInForce,
    drain: &CancellationToken,
) -> Result<(watch::Receiver<Outlook>, AbortOnDropHandle<()>), Error> {
    let ttl = lanes.settings.workers.lock_ttl;
    let lanes = Arc::new(lanes);
    let (outlook, receiver) = watch::channel(Outlook { lanes, doubts: 0 });
    let lookout = Lookout {
        fleet: fleet.clone(),
        presence: Arc::clone(presence),
        outlook,
        drain: drain.clone(),
    };
    // The look comes after the subscription, so that no change falls between them.
    let notices = fleet.notices().await?;
    lookout.look().await?;
    presence.renew(ttl).await?;
    let task = tokio::spawn(async move {
        tokio::join!(
            lookout.renew(),
            lookout.listen(notices),
            lookout.announce_drain()
        );
    });
    Ok((receiver, AbortOnDropHandle::new(task)))
}

impl Lookout {
    async fn renew(&self) {
        let mut outlook = self.outlook.subscribe();
        let settings = |outlook: &Outlook| outlook.lanes.settings.workers;
        loop {
            let old = settings(&outlook.borrow());
            // The leader goes by a new `lock_ttl` at once, so the lock must too.
            let retuned = outlook.wait_for(|new| settings(new).lock_ttl != old.lock_ttl);
            let _ = tokio::time::timeout(old.renew_every(), retuned).await;
            let ttl = settings(&outlook.borrow()).lock_ttl;
            if let Ok(Renewal::Retaken) = persist(|| self.presence.renew(ttl)).await {
                tracing::warn!("the lock had lapsed, and is taken again");
                self.outlook.send_modify(|outlook| outlook.doubts += 1);
            }
        }
    }

    async fn listen(&self, mut notices: Notices) {
        loop {
            notices.next().await;
            if let Err(error) = persist(|| self.look()).await {
                tracing::error!("{error}; going on with the old lanes");
            }
        }
    }

    async fn look(&self) -> Result<(), Error> {
        self.outlook.send_modify(|outlook| outlook.doubts += 1);
        if self.fleet.is_draining(self.presence.id()).await? {
            self.drain.cancel();
        }
        if let Some(lanes) = self.fleet.lanes().await? {
            let lanes = Arc::new(lanes.into_record());
            self.outlook.send_modify(|outlook| outlook.lanes = lanes);
        }
        Ok(())
    }

    /// Said at once, so that the rest of a job can move while its current unit still runs.
    async fn announce_drain(&self) {
        self.drain.cancelled().await;
        let _ = persist(|| self.presence.tell(|w| w.activity = Activity::Draining)).await;
    }
}
