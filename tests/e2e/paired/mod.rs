//! Paired runs, and the merge gate.

mod examples;
mod faults;
mod gate;
mod kinds;

use serde_json::{Value, json};

use crate::rig::Rig;

/// Notes its side in `$RIG/order`, and reports `ops`: the revision as a number, within 1%.
pub(crate) const OPS: &str = r#"echo "$PERFLANE_SIDE" >> "$RIG/order"; n=$(wc -l < "$RIG/order")
echo ">>> ops : $((PERFLANE_REVISION + n * n % 7)) 1""#;

/// Writes `b.yml`, whose one task has these keys.
pub(crate) fn build(rig: &Rig, mut task: Value) {
    task["name"] = "t".into();
    task["env"] = json!({"RIG": rig.path("")});
    rig.write(
        "b.yml",
        json!({"project": "p", "tasks": [task]}).to_string(),
    );
}

/// Runs `b.yml` with `flags`, which are separated by spaces.
#[track_caller]
fn run(rig: &Rig, status: i32, flags: &str) -> Value {
    rig.write("order", "");
    rig.json(
        status,
        &Vec::from_iter(["run", "b.yml"].into_iter().chain(flags.split(' '))),
    )
}

fn lines(rig: &Rig, file: &str) -> Vec<String> {
    rig.read(file).lines().map(String::from).collect()
}

fn verdicts(build: &Value) -> Vec<&str> {
    let rows = build["comparison"]["metrics"].as_array().unwrap();
    rows.iter()
        .map(|row| row["verdict"].as_str().unwrap())
        .collect()
}

fn abba(runs: usize) -> Vec<&'static str> {
    let order = ["base", "patch", "patch", "base"];
    order.into_iter().cycle().take(runs).collect()
}
