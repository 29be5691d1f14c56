//! The figures of docs/performance.md:
//! `PERFLANE_CORPUS=... OTAVA_PYTHON=... cargo bench -p perflane-stats`.

mod real;
mod synthetic;

use std::error::Error;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use real::{Part, Setting, Windows};
use synthetic::Trials;

/// The steps of each series, and the seconds that it took to find them.
type Found = (Vec<Vec<usize>>, f64);

fn ours(series: &[Vec<f64>]) -> Found {
    let start = Instant::now();
    let steps = |values: &Vec<f64>| {
        let changes = perflane_stats::changes(values);
        changes.iter().map(|change| change.index).collect()
    };
    let found = series.iter().map(steps).collect();
    (found, start.elapsed().as_secs_f64())
}

fn otava(
    python: &str,
    p_value: Option<&str>,
    series: &[Vec<f64>],
) -> Result<Found, Box<dyn Error>> {
    let mut child = Command::new(python)
        .args(["-c", include_str!("run_otava.py")])
        .args(p_value)
        .env("OPENBLAS_NUM_THREADS", "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    serde_json::to_writer(child.stdin.take().ok_or("no stdin")?, series)?;
    Ok(serde_json::from_slice(&child.wait_with_output()?.stdout)?)
}

/// The names of Otava's settings, and their p values.
const OTAVA: [(&str, Option<&str>); 2] = [("Otava", None), ("Otava, p = 0.00001", Some("1e-5"))];
const PARTS: [Part; 3] = [Part::Tuning, Part::HeldOut, Part::All];

fn percent(part: f64) -> String {
    format!("{:.1}%", 100.0 * part)
}

fn real_detection(folder: &Path, python: Option<&str>) -> Result<(), Box<dyn Error>> {
    /// Shuffled windows raise so few alarms that one order of each would not measure them.
    const SHUFFLES: usize = 5;
    println!("\n| file | series | detector | alarms | shuffled | 10% drop found | seconds |");
    for (file, part) in real::FILES
        .into_iter()
        .flat_map(|file| PARTS.map(|part| (file, part)))
    {
        let windows = Windows::of(&real::read(folder, file, part)?, SHUFFLES);
        let forms = [&windows.unchanged, &windows.shuffled, &windows.dropped];
        let row = |name: &str, [unchanged, shuffled, dropped]: [Found; 3]| {
            let [alarms, shuffled] = [&unchanged.0, &shuffled.0].map(|found| real::alarms(found));
            let (found, seconds) = (percent(real::recall(&dropped.0)), unchanged.1);
            let figures = format!("{alarms:.2} | {shuffled:.2} | {found} | {seconds:.3}");
            println!("| {file} | {part:?} | {name} | {figures} |");
        };
        row("perflane", forms.map(|form| ours(form)));
        if let Some(python) = python.filter(|_| part == Part::HeldOut) {
            for (name, p_value) in OTAVA {
                let [unchanged, shuffled, dropped] = forms.map(|form| otava(python, p_value, form));
                row(name, [unchanged?, shuffled?, dropped?]);
            }
        }
    }
    Ok(())
}

fn real_comparison(folder: &Path) -> Result<(), Box<dyn Error>> {
    const UNCHANGED_TABLES: u64 = 1_000;
    /// A multiple of the number of series, so that each is the one that drops equally often.
    const DROPPED_TABLES: u64 = 260;
    let mainline = [5, 6, 7, 8, 10, 50, 200].map(|history| (history, (1, 0)));
    let builds = [(10, (1, 1)), (50, (1, 1)), (50, (3, 0)), (50, (3, 3))];
    let repeats = [3, 5, 10].map(|runs| (0, (runs, runs)));
    print!("\n| file | series | history | runs | slower: unchanged | unchanged, at one time ");
    println!("| 10% drop | 20% drop | 50% drop | 10% drop called unchanged |");
    for (file, part) in real::FILES
        .into_iter()
        .flat_map(|file| PARTS.map(|part| (file, part)))
    {
        let series = real::read(folder, file, part)?;
        for (history, runs) in [&mainline[..], &builds, &repeats].concat() {
            let setting = Setting { history, runs };
            let [apart, together] = [false, true]
                .map(|together| setting.false_alarms(&series, together, UNCHANGED_TABLES));
            let [[small, missed], [medium, _], [large, _]] =
                [0.1, 0.2, 0.5].map(|drop| setting.verdicts(&series, drop, DROPPED_TABLES));
            let figures = [apart, together, small, medium, large, missed]
                .map(percent)
                .join(" | ");
            println!("| {file} | {part:?} | {history} | {runs:?} | {figures} |");
        }
    }
    Ok(())
}

fn detection(python: Option<&str>) -> Result<(), Box<dyn Error>> {
    println!("| outliers | seed | detector | F1 | false alarms | seconds | times ours |");
    for outliers in [false, true] {
        for seed in 1..=3 {
            let series = synthetic::series(seed, outliers);
            let values: Vec<_> = series.iter().map(|series| series.values.clone()).collect();
            let own = ours(&values);
            let row = |name: &str, (found, seconds): &Found| {
                let ((f1, alarms), ratio) = (synthetic::score(&series, found), seconds / own.1);
                let figures = format!("{f1:.3} | {alarms:.2} | {seconds:.3} | {ratio:.0}");
                println!("| {outliers} | {seed} | {name} | {figures} |");
            };
            row("perflane", &own);
            if let Some(python) = python {
                for (name, p_value) in OTAVA {
                    row(name, &otava(python, p_value, &values)?);
                }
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
            percent(trials.slower())
        };
        let figures = [0.0, 0.1, 0.2].map(slower).join(" | ");
        println!("| {history} | {runs:?} | {outliers} | {figures} |");
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    // `cargo test --all-targets` runs benchmarks too, without this flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let python = std::env::var("OTAVA_PYTHON").ok();
    if python.is_none() {
        eprintln!("Otava is left out: set OTAVA_PYTHON to a Python that has apache-otava");
    }
    match std::env::var_os("PERFLANE_CORPUS").filter(|root| !root.is_empty()) {
        Some(root) => {
            let folder = Path::new(&root).join("noise");
            real_detection(&folder, python.as_deref())?;
            real_comparison(&folder)?;
        }
        None => eprintln!("Real noise is left out: PERFLANE_CORPUS is not set"),
    }
    comparison();
    detection(python.as_deref())
}
