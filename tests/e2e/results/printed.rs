//! `>>>` lines, which need no `results:`.

use serde_json::json;

use super::{run_task, text};
use crate::rig::Rig;
use crate::support::assert_has;

#[test]
fn a_secret_is_masked_in_names_and_warnings_but_spoils_no_value() {
    let rig = Rig::new();
    rig.write("secrets.yml", "port: 5432");
    let cmd = "echo '>>> rate : 15432.7'; echo '>>> on_5432 : 1'; echo '>>> bad : 5432x'";

    let test = run_task(&rig, 0, json!({"cmd": cmd}), &["--secrets=secrets.yml"]);

    assert_eq!(test["metrics"][0]["value"], 15432.7);
    assert_eq!(test["metrics"][1]["name"], "on_REDACTED");
    assert_has(text(&test["warnings"][0]), "`>>> bad : REDACTEDx`");
}

#[test]
fn a_metric_in_the_part_that_the_log_leaves_out_is_read() {
    let noise = "yes 'a line of chatter from the server' | head -n";
    let cmd = format!("{noise} 1050000; echo '>>> middle : 7'; {noise} 200000");

    let test = run_task(&Rig::new(), 0, json!({"cmd": cmd}), &[]);

    assert_eq!(test["metrics"][0]["value"], 7.0);
}

#[test]
fn repeats_units_and_warnings_reach_the_json_and_the_table() {
    let rig = Rig::new();
    let cmd = r"printf '\033[32m>>> start : 990 ns\033[0m\n40%%\r>>> start : 1.01 us\n>>> scans : 5\n>>> scans : 900\n'";

    let test = run_task(&rig, 0, json!({"cmd": cmd}), &[]);

    let expected = json!({"name": "start", "threads": 1, "value": 1000.0, "better": "lower", "unit": "ns", "samples": [990.0, 1010.0]});
    assert_eq!(test["metrics"][0], expected);
    let table = rig.expect(0, &["run", "b.yml"]);
    assert_has(&table, "1000  ns");
    assert_has(&table, "warning: t t: `scans` has 2 values from 5 to 900");
}

#[test]
fn metrics_rules_reach_plain_and_dsi_tasks_and_their_retries() {
    let rig = Rig::new();
    rig.write(
        "b.yml",
        r#"
project: p
metrics:
  "*_depth": {better: lower, unit: items}
  "debug_*": {ignore: true}
tasks:
- name: plain
  cmd: &print "echo '>>> queue_depth : 3'; echo '>>> debug_x : 1'"
  metrics: {"*": {unit: rows}}
- name: dsi
  infrastructure_provisioning: local
  mongodb_setup: null
  test_control: {run: [{id: t, type: shell, cmd: *print}]}
"#,
    );
    let _dispatcher = rig.dispatcher(crate::rig::ONE_LANE, &["--workers=1"]);
    let first = rig.outcome(0, &rig.submit(&["b.yml"]));
    let again = rig.json(0, &["retry", text(&first["id"]), "--wait"]);

    let metric = |unit| json!([{"name": "queue_depth", "threads": 1, "value": 3.0, "better": "lower", "unit": unit}]);
    for build in [first, again] {
        assert_eq!(
            crate::rig::column(&build, "metrics"),
            [metric("rows"), metric("items")]
        );
    }
}
