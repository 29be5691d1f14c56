//! The figures of docs/performance.md: `OTAVA_PYTHON=... cargo bench -p perflane-stats`.

mod synthetic;

use std::error::Error;
use std::process::{Command, Stdio};
use std::time::Instant;

use synthetic::{Series, Trials};

/// The steps of each series, and the seconds that it took to find them.
type Found = (Vec<Vec<usize>>, f64);

fn ours(series: &[Series]) -> Found {
    let start = Instant::now();
    let steps = |series: &Series| {
        let changes = perflane_stats::changes(&series.values);
        changes.iter().map(|change| change.index).collect()
    };
    let found = series.iter().map(steps).collect();
    (found, start.elapsed().as_secs_f64())
}

fn otava(python: &str, p_value: Option<&str>, series: &[Series]) -> Result<Found, Box<dyn Error>> {
    let mut child = Command::new(python)
        .args(["-c", include_str!("run_otava.py")])
        .args(p_value)
        .env("OPENBLAS_NUM_THREADS", "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let values: Vec<_> = series.iter().map(|series| &series.values).collect();
    serde_json::to_writer(child.stdin.take().ok_or("no stdin")?, &values)?;
    Ok(serde_json::from_slice(&child.wait_with_output()?.stdout)?)
}

fn detection() -> Result<(), Box<dyn Error>> {
    let python = std::env::var("OTAVA_PYTHON").ok();
    if python.is_none() {
        eprintln!("Otava is left out: set OTAVA_PYTHON to a Python that has apache-otava");
    }
    println!("| outliers | seed | detector | F1 | false alarms | seconds | times ours |");
    for outliers in [false, true] {
        for seed in 1..=3 {
            let series = synthetic::series(seed, outliers);
            let own = ours(&series);
            let row = |name: &str, (found, seconds): &Found| {
                let ((f1, alarms), ratio) = (synthetic::score(&series, found), seconds / own.1);
                let figures = format!("{f1:.3} | {alarms:.2} | {seconds:.3} | {ratio:.0}");
                println!("| {outliers} | {seed} | {name} | {figures} |");
            };
            row("perflane", &own);
            if let Some(python) = &python {
                row("Otava", &otava(python, None, &series)?);
                row("Otava, p = 0.00001", &otava(python, Some("1e-5"), &series)?);
            }
        }
    }
    Ok(())
}

fn comparison() {
    println!("\n| history | runs | outliers | slower: unchanged | 10% drop | 20% drop |");
    for (history, runs, outliers) in [
        (10, (1, 0), false),
        (50, (1, 0), false),
        (50, (1, 1), false),
        (0, (5, 5), false),
        (50, (1, 0), true),
        (200, (1, 0), true),
        (50, (3, 0), true),
    ] {
        let slower = |drop| {
            let count = 1_000;
            let trials = Trials {
                count,
                history,
                runs,
                outliers,
                drop,
            };
            format!("{:.1}%", 100.0 * trials.slower())
        };
        let figures = [0.0, 0.1, 0.2].map(slower).join(" | ");
        println!("| {history} | {runs:?} | {outliers} | {figures} |");
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    // `cargo test --all-targets` runs benchmarks too, without this flag.
    if std::env::args().any(|argument| argument == "--bench") {
        comparison();
        detection()?;
    }
    Ok(())
}
