//! Whole builds on worker processes, timed from outside: from `submit` starting to its exit.

use std::fmt::Write;
use std::process::Command;

use serde_json::{Map, Value, json};

use crate::bench::{Bench, shipped, timed};
use crate::{Result, median};

const ROUNDS: usize = 3;

/// Work that fills both cores varies by more than its target's margin, so it needs more rounds.
const BUSY_ROUNDS: usize = 9;

fn rounds(mut measure: impl FnMut() -> Result<f64>) -> Result<f64> {
    Ok(median(
        (0..ROUNDS).map(|_| measure()).collect::<Result<_>>()?,
    ))
}

/// 28 tests that sleep for 0.25 to 3 s, against their lower bound and the simulator.
pub(crate) async fn sleepers() -> Result {
    const WORKERS: usize = 4;
    let bench = Bench::start(WORKERS).await?;
    // Most are short, as in real suites. A stride of 11 lists them in no order of length.
    let length = |test: i32| (250.0 * 12f64.powf(f64::from(test * 11 % 28) / 27.0)).round() / 1e3;
    let tests: Map<_, _> = (0..28)
        .map(|t| (length(t).to_string(), length(t).into()))
        .collect();
    let names: Vec<_> = tests.keys().collect();
    let task = json!({"name": "sleep", "cmd": "sleep $PERFLANE_TEST", "tests": names});
    let build = json!({"project": "bench", "tasks": [task]});
    let first = bench.run(&build)?.1;
    let live = rounds(|| {
        let (report, took) = bench.run(&build)?;
        let rows = report["tests"]
            .as_array()
            .ok_or("the report has no tests")?;
        let once = rows.len() == tests.len() && rows.iter().all(|row| row["attempts"] == 1);
        Ok(once
            .then_some(took)
            .ok_or("a test did not run exactly once")?)
    })?;
    let builds = [json!({"id": "b", "lane": "a", "tests": tests})];
    let lanes = [json!({"name": "a"})];
    let scenario = json!({"workers": WORKERS, "lanes": lanes, "history": tests, "builds": builds});
    bench.write("scenario.json", scenario)?;
    let simulated = bench.perflane(&["simulate", "scenario.json"])?.0;
    let ends = simulated["runs"].as_array().into_iter().flatten();
    let predicted = ends
        .filter_map(|run| run["end_s"].as_f64())
        .fold(0.0, f64::max);
    let bound = (0..28).map(length).sum::<f64>() / WORKERS as f64;
    println!("28 sleeping tests on {WORKERS} workers; lower bound {bound:.2} s");
    println!("  without history:  {:.3} times the bound", first / bound);
    println!("  with history:     {:.3} times the bound", live / bound);
    println!(
        "                    {:.3} times the simulator's {predicted:.2} s",
        live / predicted
    );
    Ok(())
}

/// 2,000 pytest tests of 5 to 15 ms of processor time each, in 40 files.
pub(crate) async fn pytest() -> Result {
    let bench = Bench::start(2).await?;
    std::fs::create_dir(bench.path("suite"))?;
    for file in 0..40 {
        let mut source = "import hashlib\n".to_owned();
        for test in 0..50 {
            let rounds = 20_000 + (file * 50 + test) * 7_919 % 40_000;
            let digest = format!("hashlib.pbkdf2_hmac('sha256', b'a', b'b', {rounds})");
            writeln!(source, "def test_{test}():\n    assert len({digest}) == 32")?;
        }
        bench.write(&format!("suite/test_{file:02}.py"), source)?;
    }
    let shell = |script: &str| {
        timed(
            Command::new("bash")
                .args(["-c", script])
                .current_dir(bench.path("")),
        )
    };
    shell("pytest --collect-only -q suite | grep :: > list")?;
    let cmd = "pytest -q --junitxml=report.xml @$PERFLANE_TESTS_FILE";
    let task = json!({
        "name": "pytest", "tests_from": "list", "cmd": cmd, "batch": "60s", "junit": "report.xml",
    });
    let build = json!({"project": "bench", "files": ["suite"], "tasks": [task]});
    let first = bench.run(&build)?.1;
    // The best that any splitter could do with this command: the halves, by hand, in a fresh copy.
    let by_hand = format!(
        "d=$(mktemp -d -p .); mkdir $d/suite; cp suite/*.py $d/suite; cd $d
         head -n 1000 ../list > a; tail -n 1000 ../list > b
         for PERFLANE_TESTS_FILE in a b; do {cmd} & done; wait"
    );
    let (mut serials, mut floors, mut ratios) = (Vec::new(), Vec::new(), Vec::new());
    // They take turns, so that a drift of the machine meets all alike.
    for _ in 0..BUSY_ROUNDS {
        let serial = shell("pytest -q suite")?.1;
        serials.push(serial);
        floors.push(shell(&by_hand)?.1 / (serial / 2.0));
        ratios.push(bench.run(&build)?.1 / (serial / 2.0));
    }
    let serial = median(serials);
    println!("2,000 pytest tests in batches on 2 workers; plain pytest takes {serial:.1} s");
    println!(
        "  without history:  {:.3} times half of that",
        first / (serial / 2.0)
    );
    println!("  with history:     {} times half of that", spread(ratios));
    println!("  halves by hand:   {} times half of that", spread(floors));
    Ok(())
}

/// The median, then the least and the most.
fn spread(values: Vec<f64>) -> String {
    let least = values.iter().copied().fold(f64::INFINITY, f64::min);
    let most = values.iter().copied().fold(0.0, f64::max);
    format!("{:.3} ({least:.3} to {most:.3})", median(values))
}

/// Large builds whose tests all have history.
pub(crate) async fn accept() -> Result {
    let bench = Bench::start(0).await?;
    let measure = |count: usize| {
        let name = |test| format!("tests/area_{}/test_module.py::test_case_{test}", test / 100);
        let history: Map<_, _> = (0..count).map(|t| (name(t), (t % 97).into())).collect();
        let task = json!({"name": "t", "cmd": "true", "tests": history.keys().collect::<Vec<_>>()});
        bench.write("build.yml", json!({"project": "bench", "tasks": [task]}))?;
        bench.write("history.json", Value::from(history))?;
        bench.perflane(&[
            "history",
            "import",
            "history.json",
            "--project=bench",
            "--task=t",
        ])?;
        rounds(|| Ok(bench.perflane(&["submit", "build.yml"])?.1))
    };
    let (small, large) = (measure(5_000)?, measure(50_000)?);
    println!("accepting a build, up to the exit of `submit --json`");
    println!("  5,000 tests:   {small:.3} s");
    println!(
        "  50,000 tests:  {large:.3} s, {:.1} times as long",
        large / small
    );
    Ok(())
}

pub(crate) async fn replica() -> Result {
    let (bench, file) = (
        Bench::start(1).await?,
        shipped("configurations/builds/mongodb-replica.yml"),
    );
    let took = rounds(|| Ok(bench.perflane(&["submit", &file, "--wait"])?.1))?;
    println!("mongodb-replica.yml, from submission to results: {took:.1} s");
    Ok(())
}
