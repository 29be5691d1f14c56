//! No machine is stopped while its worker has a job.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;

async fn join(fixture: &Fixture, machine: &str) -> Presence {
    let mut record = Worker::new("host", None, false);
    record.machine = Some(machine.to_owned());
    let presence = Presence::new(fixture.fleet.clone(), record);
    presence.renew(TTL).await.unwrap();
    presence
}

async fn after<T>(turns: u32, work: impl Future<Output = T>) -> T {
    for _ in 0..turns {
        tokio::task::yield_now().await;
    }
    work.await
}

#[tokio::test]
async fn a_thousand_races_of_retiring_against_claiming_stop_no_busy_worker() {
    let fixture = Fixture::new().await;
    let (mut claims, mut stops) = (0, 0);
    for seed in 0..1000 {
        let mut random = StdRng::seed_from_u64(seed);
        let [claim_at, retire_at, stop_at] = [(); 3].map(|()| random.random_range(0..8));
        let machine = format!("m{seed}");
        let worker = join(&fixture, &machine).await;
        let seen = fixture.fleet.machines().await.unwrap()[&machine].clone();
        let ticket = fixture.release().await;

        let (claim, retired, early) = tokio::join!(
            after(claim_at, worker.claim(&ticket)),
            after(retire_at, worker.retire(0)),
            after(stop_at, fixture.lead.condemn(&machine, &seen)),
        );

        let claimed = claim.unwrap().is_some();
        let stopped = early.unwrap() || fixture.lead.condemn(&machine, &seen).await.unwrap();
        assert_ne!(claimed, retired.unwrap(), "seed {seed}");
        assert_ne!(claimed, stopped, "seed {seed}");
        if claimed {
            fixture.lose(&worker, u32::MAX).await;
        }
        fixture.lead.forget_machine(&machine, &seen).await.unwrap();
        (claims, stops) = (claims + u32::from(claimed), stops + u32::from(stopped));
    }
    assert!(claims > 50 && stops > 50, "{claims} claims, {stops} stops");
    assert!(fixture.fleet.machines().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_worker_that_restarts_either_keeps_its_machine_running_or_gets_no_job() {
    let fixture = Fixture::new().await;
    for (machine, restarts_first) in [("late", false), ("early", true)] {
        join(&fixture, machine).await.leave().await.unwrap();
        let seen = fixture.fleet.machines().await.unwrap()[machine].clone();
        let first = match restarts_first {
            true => Some(join(&fixture, machine).await),
            false => None,
        };

        let condemned = fixture.lead.condemn(machine, &seen).await.unwrap();

        let successor = match first {
            Some(successor) => successor,
            None => join(&fixture, machine).await,
        };
        let claim = successor.claim(&fixture.release().await).await.unwrap();
        assert_eq!(
            (condemned, claim.is_some()),
            (!restarts_first, restarts_first)
        );
    }
}
