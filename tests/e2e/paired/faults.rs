//! Runs that fail, and workers that leave.

use nix::sys::signal::Signal;

use super::*;
use crate::rig::{ONE_LANE, column};
use crate::support::{assert_has, wait_until};

#[test]
fn a_failed_run_of_either_side_fails_the_test_and_gives_no_verdict() {
    let rig = Rig::new();
    for (failing, turn) in [(4, "the base, pair 2"), (3, "the patch, pair 2")] {
        build(
            &rig,
            json!({"cmd": format!("{OPS}; echo run $n; test $n != {failing}")}),
        );

        let build = run(&rig, 1, "--revision=1000 --against=1000 --gate");

        assert_has(build["tests"][0]["message"].as_str().unwrap(), turn);
        assert_has(
            build["tests"][0]["output"].as_str().unwrap(),
            &format!("run {failing}"),
        );
        assert_eq!(lines(&rig, "order").len(), failing);
        assert_eq!(verdicts(&build), [""; 0]);
        assert_has(
            build["comparison"]["missing"][0]["reason"]
                .as_str()
                .unwrap(),
            turn,
        );
    }
}

/// Each worker runs at a speed of its own, and waits in the run that `$WAITS_IN` numbers.
const ON_UNEQUAL_WORKERS: &str = r#"echo "$PERFLANE_SIDE" >> "$RIG/order"; n=$(wc -l < "$RIG/order")
[ "$n" != "$WAITS_IN" ] || until [ -e "$RIG/open-all" ]; do sleep 0.02; done
echo ">>> ops : $((SPEED * PERFLANE_REVISION)) 1""#;

fn worker(rig: &Rig, speed: &str, waits_in: usize) -> crate::rig::Process {
    let mut command = rig.command(&["worker"]);
    let worker = rig.spawn_command(
        command
            .env("SPEED", speed)
            .env("WAITS_IN", waits_in.to_string()),
    );
    wait_until("it has got that far", || {
        lines(rig, "order").len() >= waits_in
    });
    worker
}

#[test]
fn each_death_of_a_worker_costs_only_the_pair_in_progress() {
    let Some(rig) = Rig::on_servers() else { return };
    let _dispatcher = rig.dispatcher(
        &format!("{ONE_LANE}\nworkers: {{lock_ttl: 2s, attempts: 2}}"),
        &[],
    );
    build(&rig, json!({"cmd": ON_UNEQUAL_WORKERS}));
    let id = rig.submit(&["b.yml", "--revision=80", "--against=100"]);

    // Each finishes one pair, and dies in the second run of the next.
    for (speed, waits_in) in [("1", 4), ("10", 8)] {
        worker(&rig, speed, waits_in).signal(Signal::SIGKILL);
    }
    let _last = worker(&rig, "100", 0);

    let build = rig.outcome(0, &id);
    let row = &build["comparison"]["metrics"][0];
    let samples =
        |side: &str| serde_json::from_value::<Vec<f64>>(row["samples"][side].clone()).unwrap();
    assert_eq!(samples("base")[..3], [100.0, 1000.0, 10000.0]);
    assert_eq!(samples("patch")[..3], [80.0, 800.0, 8000.0]);
    assert_eq!(verdicts(&build), ["slower"]);
    assert_eq!(row["percent"].as_f64().unwrap().round(), -20.0);
    assert_eq!(lines(&rig, "order").len(), 2 * samples("base").len() + 4);
    assert_eq!(column(&build, "attempts"), [3]);
}

#[test]
fn a_drained_worker_finishes_its_pair_and_a_retry_is_paired_too() {
    let Some(rig) = Rig::on_servers() else { return };
    let _dispatcher = rig.dispatcher(ONE_LANE, &[]);
    build(&rig, json!({"cmd": ON_UNEQUAL_WORKERS}));
    let id = rig.submit(&["b.yml", "--revision=100", "--against=100"]);
    let mut leaving = worker(&rig, "1", 1);

    leaving.signal(Signal::SIGTERM);
    wait_until("it is draining", || {
        rig.json(0, &["status"])["workers"][0]["state"] == "draining"
    });
    rig.open("all");
    assert_eq!(leaving.exit().code(), Some(0));
    assert_eq!(lines(&rig, "order"), abba(2));
    let _heir = worker(&rig, "3", 0);

    assert_eq!(verdicts(&rig.outcome(0, &id)), ["unchanged"]);
    assert_eq!(lines(&rig, "order"), abba(6));
    let again = rig.json(0, &["retry", &id, "--gate"]);
    assert_eq!(
        again["comparison"]["metrics"][0]["samples"]["base"],
        json!([300.0, 300.0, 300.0])
    );
}

#[test]
fn a_cancel_ends_the_pairs_and_the_gate_stays_shut() {
    let rig = Rig::new().with("SPEED", "1").with("WAITS_IN", "3");
    let _dispatcher = rig.dispatcher(ONE_LANE, &["--workers=1"]);
    build(&rig, json!({"cmd": ON_UNEQUAL_WORKERS}));
    let id = rig.submit(&["b.yml", "--revision=100", "--against=100"]);
    wait_until("the second pair has begun", || {
        lines(&rig, "order").len() == 3
    });

    rig.expect(0, &["cancel", &id]);

    assert_eq!(column(&rig.outcome(3, &id), "status"), ["cancelled"]);
    assert_has(&rig.expect(1, &["compare", &id, "--gate"]), "`cancelled`");
}

#[test]
fn a_retry_of_a_paired_test_keeps_the_log_of_the_run_that_failed() {
    let rig = Rig::new();
    let fail_once = r#"if [ $PERFLANE_SIDE = patch ] && mkdir "$RIG/ran"; then echo broke; seq 5000; exit 1; fi"#;
    let cmd = format!("{fail_once}; seq 5000; {OPS}");
    build(&rig, json!({"cmd": cmd, "retries": 1}));

    let ended = run(&rig, 0, "--revision=900 --against=1000");

    assert_eq!(ended["tests"][0]["flaky"], true);
    let artifacts = rig.path(ended["artifacts"].as_str().unwrap());
    let artifacts = std::fs::read_dir(artifacts).unwrap();
    let mut contents = artifacts.map(|file| std::fs::read(file.unwrap().path()).unwrap());
    assert!(contents.any(|content| content.starts_with(b"broke\n")));
}
