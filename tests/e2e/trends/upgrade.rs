//! A history that release 0.1.0 wrote, in format version 1.

use serde_json::{Value, json};

use super::{each, run_all, trends};
use crate::rig::{Rig, shipped};

/// It made the revisions 1 to 16 of the history, in which both costs double at 9. `checkpoint` was
/// imported for the revisions 1 to 6, which took its minus sign off.
const CMD: &str = r#"n=${PERFLANE_REVISION#r}; wobble=$((n * 7 % 5))
echo ">>> p99_latency_ms : -$((4000 + wobble)) 8"
echo ">>> lock_wait_ms : $((1000 + wobble)) 8"
echo ">>> inserts_per_sec : $((1000 + wobble)) 8"
echo ">>> checkpoint : -$((700 + wobble)) 8""#;

fn restored() -> Rig {
    let rig = Rig::new();
    rig.expect(0, &["restore", &shipped("tests/e2e/trends/format-1.jsonl")]);
    rig
}

fn add_revisions(rig: &Rig, cmd: &str) {
    let write = |number: u32| {
        let (file, revision) = (format!("r{number}.yml"), format!("r{number}"));
        let tasks = json!([{"name": "bench", "cmd": cmd}]);
        let build = json!({"project": "db", "branch": "main", "revision": revision, "order": number, "tasks": tasks});
        rig.write(&file, build.to_string());
        file
    };
    let ids = run_all(rig, &(17..25).map(write).collect::<Vec<_>>());
    let verdicts = each(&rig.json(0, &["compare", &ids[0]])["metrics"], "verdict");
    assert_eq!(verdicts, ["unchanged"; 4]);
}

fn marks(history: &Value) -> [Vec<Value>; 4] {
    ["id", "revision", "state", "ticket"].map(|key| each(&history["changes"], key))
}

#[test]
fn it_takes_new_points_and_reports_no_change_that_did_not_happen() {
    let in_other_sign_and_unit = CMD.replace("ms : -", "ms : ").replace(
        "$((1000 + wobble)) 8\"\necho \">>> ins",
        "$((1000 + wobble)) ms 8\"\necho \">>> ins",
    );
    for cmd in [CMD, &in_other_sign_and_unit] {
        let rig = restored();
        let before = trends(&rig);
        assert_eq!(each(&before["changes"], "ticket"), ["PERF-7"; 2]);

        add_revisions(&rig, cmd);

        let after = trends(&rig);
        assert_eq!(marks(&after), marks(&before));
        assert_eq!(each(&after["series"], "id"), each(&before["series"], "id"));
        assert_eq!(each(&after["series"], "point_count"), [14, 24, 24, 24, 6]);
        // The wait that doubled had been called an improvement.
        assert_eq!(each(&before["changes"], "regression"), [false, true]);
        assert_eq!(each(&after["changes"], "regression"), [true, true]);
        for (old, new) in each(&before["series"], "points")
            .iter()
            .zip(each(&after["series"], "points"))
        {
            let old = old.as_array().unwrap();
            assert_eq!(old[..], new.as_array().unwrap()[..old.len()]);
        }
    }
}

#[test]
fn a_file_that_it_imported_adds_nothing_though_its_direction_is_now_read_otherwise() {
    let rig = restored();
    let entry =
        json!({"name": "startup_time", "workload": "shell", "results": {"1": {"ops_per_sec": 31}}});
    rig.write("r1.json", json!({"results": [entry]}).to_string());
    let flags = [
        "--project=db",
        "--branch=main",
        "--task=bench",
        "--test=bench",
        "--order=1",
    ];

    let imported = rig.json(0, &[&["trends", "import", "r1.json"], &flags[..]].concat());

    assert_eq!(imported["measurements"], 0);
}
