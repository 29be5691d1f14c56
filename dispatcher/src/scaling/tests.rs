use std::sync::Mutex;

use async_trait::async_trait;
use perflane_fleet::machines::Survey;
use perflane_fleet::records::{Activity, Worker};
use perflane_fleet::store::EmbeddedStore;
use perflane_fleet::{Fleet, Presence};

use super::*;

const TTL: Duration = Duration::from_secs(600);

#[derive(Default)]
struct Machines {
    running: Mutex<Vec<String>>,
    refusals: Mutex<u32>,
}

#[async_trait]
impl Launcher for Machines {
    async fn survey(&self) -> Result<Survey, LaunchError> {
        let running = self.running.lock().unwrap().clone();
        Ok(Survey {
            running,
            ..Survey::default()
        })
    }
    async fn start(&self, _: u32) -> Result<(), LaunchError> {
        Err("full".into())
    }
    async fn stop(&self, machine: &str) -> Result<(), LaunchError> {
        let mut refusals = self.refusals.lock().unwrap();
        if *refusals > 0 {
            *refusals -= 1;
            return Err("throttled".into());
        }
        self.running.lock().unwrap().retain(|name| name != machine);
        Ok(())
    }
    async fn stale(&self) {}
}

struct Stage {
    fleet: Fleet,
    machines: Arc<Machines>,
    keeper: Keeper,
    reports: mpsc::UnboundedReceiver<Report>,
    _directory: tempfile::TempDir,
}

impl Stage {
    async fn new(running: &[&str]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let store = EmbeddedStore::open(&directory.path().join("state")).unwrap();
        let fleet = Fleet::open(Arc::new(store)).await.unwrap();
        let lead = fleet.try_to_lead(TTL).await.unwrap().unwrap();
        let machines = Arc::new(Machines::default());
        *machines.running.lock().unwrap() = running.iter().map(|&m| m.to_owned()).collect();
        let (outbox, reports) = mpsc::unbounded_channel();
        let settings = Scaling {
            max_workers: 5,
            ..Scaling::default()
        };
        Self {
            keeper: Keeper::new(lead, machines.clone(), &settings, outbox),
            fleet,
            machines,
            reports,
            _directory: directory,
        }
    }

    async fn join(&self, machine: Option<&str>) -> Presence {
        let mut record = Worker::new("host", None, false);
        record.machine = machine.map(String::from);
        let presence = Presence::new(self.fleet.clone(), record);
        presence.renew(TTL).await.unwrap();
        presence
    }

    async fn running_after_a_round(&mut self) -> Vec<String> {
        let _ = self.keeper.round().await;
        self.machines.running.lock().unwrap().clone()
    }
}

#[tokio::test]
async fn only_a_retired_workers_machine_is_stopped_and_until_that_works() {
    let mut stage = Stage::new(&["booting", "idle", "retired"]).await;
    let _idle = stage.join(Some("idle")).await;
    assert!(stage.join(Some("retired")).await.retire(0).await.unwrap());
    *stage.machines.refusals.lock().unwrap() = 1;

    assert_eq!(stage.running_after_a_round().await.len(), 3);
    assert_eq!(stage.running_after_a_round().await, ["booting", "idle"]);

    stage.running_after_a_round().await;
    let known = stage.fleet.machines().await.unwrap();
    assert_eq!(known.keys().collect::<Vec<_>>(), ["idle"]);
}

#[tokio::test]
async fn a_silent_machine_is_stopped_unless_a_nameless_worker_may_be_on_it() {
    let mut stage = Stage::new(&["silent"]).await;
    stage.keeper.patience = Duration::ZERO;
    let nameless = stage.join(None).await;
    assert_eq!(stage.running_after_a_round().await, ["silent"]);

    nameless.leave().await.unwrap();

    assert!(stage.running_after_a_round().await.is_empty());
}

#[tokio::test]
async fn a_worker_is_dismissed_only_if_its_machine_was_seen_to_end() {
    let mut stage = Stage::new(&["ours"]).await;
    let _ours = stage.join(Some("ours")).await;
    let theirs = stage.join(Some("another dispatcher's")).await;
    stage.running_after_a_round().await;

    stage.machines.running.lock().unwrap().clear();
    stage.running_after_a_round().await;

    let workers = stage.fleet.workers().await.unwrap();
    assert_eq!(Vec::from_iter(workers.iter().map(|w| &w.id)), [theirs.id()]);
}

#[tokio::test]
async fn booting_machines_take_up_room_and_draining_ones_do_not() {
    let mut stage = Stage::new(&["booting", "draining", "idle"]).await;
    let _idle = stage.join(Some("idle")).await;
    let draining = stage.join(Some("draining")).await;
    let drain = |worker: &mut Worker| worker.activity = Activity::Draining;
    draining.tell(drain).await.unwrap();

    assert_eq!(stage.running_after_a_round().await.len(), 3);

    let report = stage.reports.try_recv().unwrap();
    assert!(matches!(report, Report::Surveyed { coming: 1, room: 3 }));
}

#[tokio::test]
async fn a_live_lock_exempts_a_machine_however_short_the_patience() {
    let mut stage = Stage::new(&["locked", "silent"]).await;
    stage.keeper.patience = Duration::ZERO;
    let _worker = stage.join(Some("locked")).await;

    assert_eq!(stage.running_after_a_round().await, ["locked"]);
}
