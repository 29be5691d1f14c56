//! Time and peak memory of resolving a sharded configuration and of judging an FTDC file.
//!
//! `PERFLANE_CORPUS=DIR cargo bench --workspace --bench stages`

use std::error::Error;
use std::fs;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::Instant;

use include_dir::{Dir, include_dir};
use perflane_dsi::config::Config;
use perflane_dsi::library::Library;
use perflane_dsi::{analysis, bootstrap};
use tempfile::TempDir;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

static BUILT_IN: Dir<'static> = include_dir!("$CARGO_MANIFEST_DIR/../../configurations");
const ROUNDS: usize = 31;

fn main() -> Result {
    let Some(corpus) =
        std::env::var_os("PERFLANE_CORPUS").map(|root| PathBuf::from(root).join("dsi"))
    else {
        eprintln!("skipped: PERFLANE_CORPUS is not set");
        return Ok(());
    };
    let library = Library::new(&BUILT_IN, Some(&corpus.join("configurations")))?;
    resolve(&corpus.join("config-cases/ycsb-wmajority--shard"), &library)?;
    judge(&corpus.join("ftdc-cases/repl-lag/metrics.ftdc"), &library)
}

fn resolve(case: &Path, library: &Library) -> Result {
    let dir = TempDir::new()?;
    let hosts = "infrastructure_provisioning.out.yml";
    fs::copy(case.join(hosts), dir.path().join(hosts))?;
    bootstrap::run(dir.path(), library, Some(&case.join("bootstrap.yml")))?;
    measure("load and resolve a sharded task", || {
        let config = Config::load(dir.path(), library, None)?;
        config.check_ids("mongodb_setup")?;
        for module in [
            "infrastructure_provisioning",
            "mongodb_setup",
            "test_control",
        ] {
            black_box(config.get(module)?);
        }
        Ok(())
    })
}

fn judge(ftdc: &Path, library: &Library) -> Result {
    let dir = TempDir::new()?;
    let data = dir.path().join("reports/test/mongod.0/diagnostic.data");
    fs::create_dir_all(&data)?;
    fs::copy(ftdc, data.join("metrics.0"))?;
    // The defaults have the other four rules, and `max_connections` needs a thread count.
    fs::write(
        dir.path().join("analysis.yml"),
        "checks: [ftdc]\nrules: {common: [ftdc_replica_lag_check]}",
    )?;
    fs::write(
        dir.path().join("perf.json"),
        r#"{"results": [{"start": 0, "end": 2e9, "results": {"64": {}}}]}"#,
    )?;
    measure("analysis of FTDC with all five rules", || {
        let verdict = analysis::run(&Config::load(dir.path(), library, None)?)?;
        let found = |rule| {
            verdict
                .failed
                .iter()
                .any(|check| check.log_raw.contains(rule))
        };
        assert!(found("ftdc_replica_lag_check") && found("max_connections"));
        Ok(())
    })
}

fn measure(name: &str, mut work: impl FnMut() -> Result) -> Result {
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let start = Instant::now();
        work()?;
        times.push(start.elapsed().as_secs_f64() * 1000.0);
    }
    times.sort_by(f64::total_cmp);
    let memory = peak_mib().map_or_else(|| "unknown".to_owned(), |mib| format!("{mib:.1} MiB"));
    println!(
        "{name}: median {:.1} ms, slowest {:.1} ms of {ROUNDS}; peak memory {memory}",
        times[ROUNDS / 2],
        times[ROUNDS - 1]
    );
    Ok(())
}

/// The most that this whole process has held so far.
fn peak_mib() -> Option<f64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kib = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))?
        .split_whitespace()
        .next()?;
    Some(kib.parse::<f64>().ok()? / 1024.0)
}
