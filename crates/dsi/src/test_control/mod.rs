//! The `test_control` stage: the `run` entries one after another, with their hooks.

mod beside;
mod entry;
mod one_test;
mod socket;
mod workload_config;

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use perflane_formats::yaml::Node;

use self::entry::Entry;
use self::one_test::Test;
use crate::context::Event;
use crate::error::{Blame, Error, OrBlame, Result};
use crate::outcome::{TaskOutcome, TestResult};
use crate::run::{Run, write_file};
use crate::{hooks, mongodb, network_delays, workload_setup};

const MODULE: &str = "test_control";
const KEYS: [&str; 6] = [
    "task_name",
    "timeouts",
    "test_delay_seconds",
    "dsisocket",
    "output_file",
    "jstests_dir",
];
/// How long hooks and the fetching of evidence may go on after a cancellation or a timeout.
pub(crate) const GRACE: Duration = Duration::from_secs(30);

/// Runs the tests and adds their results to `tests`. A test that fails is a result, not an error.
pub(crate) async fn run(run: &Run, tests: &mut Vec<TestResult>) -> Result<()> {
    let entries = Entry::read_all(run)?;
    hooks::check_module(run, MODULE, &KEYS)?;
    set_earlier_results_aside(run)?;
    let mut exit_codes = Node::empty_map();
    run.save_out(MODULE, "exit_codes", exit_codes.clone())?;
    for entry in entries.iter().filter(|entry| entry.may_use_perflane(run)) {
        workload_setup::ship_perflane(run, &*entry.host).await?;
    }
    network_delays::begin_task(run).await?;
    if let Err(error) = hooks::run_both(run, "pre_task", "pre_task").await {
        look_into(run, &error, "upon_error/test_control").await;
        return Err(error);
    }
    network_delays::hold(run).await;
    let mut outcome = TaskOutcome::default();
    for (index, entry) in entries.iter().enumerate() {
        let mut test = Test::new(run, entry);
        outcome.note(test.carry_out(index == 0).await);
        if let Some((status, message)) = test.exit.take() {
            let exit = Node::map([
                ("status", Node::from(status)),
                ("message", run.redact(&message).into()),
            ]);
            exit_codes.insert(&entry.id, exit);
            outcome.note(
                run.save_out(MODULE, "exit_codes", exit_codes.clone())
                    .map(drop),
            );
        }
        test.result.message = test.result.message.map(|message| run.redact(&message));
        (run.context.progress)(Event::TestEnded(test.result.clone()));
        tests.push(test.result);
        if outcome.error.is_some() {
            break;
        }
    }
    let levels = [
        "test_control.post_task".to_owned(),
        "mongodb_setup.post_task".to_owned(),
    ];
    outcome.note(run_closing_hooks(run, &levels, "post_task").await);
    outcome.note(network_delays::clear(&run.with_grace(GRACE).0).await);
    outcome.note(copy_settings_to_reports(run));
    outcome.error.map_or(Ok(()), Err)
}

/// Runs each hook whatever became of the one before. Only a lost host is an error.
pub(crate) async fn run_closing_hooks(run: &Run, hooks: &[String], prefix: &str) -> Result<()> {
    let (run, _timer) = run.with_grace(GRACE);
    let mut outcome = TaskOutcome::default();
    for hook in hooks {
        match hooks::run(&run, hook, prefix).await {
            Err(error) if error.blame() == Blame::Infrastructure => outcome.note(Err(error)),
            Err(error) => hooks::report(&run, prefix, error),
            Ok(()) => {}
        }
    }
    outcome.error.map_or(Ok(()), Err)
}

/// Gathers evidence for an error that no test's own reports will cover.
async fn look_into(run: &Run, error: &Error, prefix: &str) {
    let (run, _timer) = run.with_grace(GRACE);
    if error.blame() != Blame::Cancelled {
        hooks::run_regardless(&run, "test_control.upon_error", prefix).await;
    }
    if let Err(error) = mongodb::fetch_evidence(&run, &run.reports().join(prefix)).await {
        tracing::warn!("{}", run.redact_error(error));
    }
}

fn perf_json(run: &Run) -> Result<PathBuf> {
    Ok(run
        .dir()
        .join(run.config.read::<String>("test_control.perf_json.path")?))
}

/// Keeps the reports of an earlier run, as `reports-<the time of that run>`.
fn set_earlier_results_aside(run: &Run) -> Result<()> {
    let reports = run.reports();
    let earlier =
        fs::metadata(run.dir().join("test_control.out.yml")).and_then(|file| file.modified());
    if let Ok(time) = earlier
        && reports.exists()
    {
        let time = jiff::Timestamp::try_from(time).unwrap_or_default();
        let aside = format!(
            "{}-{}",
            reports.display(),
            time.strftime("%Y-%m-%dT%H.%M.%S%.3fZ")
        );
        fs::rename(&reports, &aside).or_infrastructure(format!("cannot make {aside}"))?;
    }
    let _ = fs::remove_file(perf_json(run)?);
    fs::create_dir_all(&reports).or_infrastructure(format!("cannot make {}", reports.display()))
}

/// The reports directory tells on its own what was run and what came of it.
fn copy_settings_to_reports(run: &Run) -> Result<()> {
    let modules = crate::config::MODULES
        .iter()
        .filter(|module| **module != "runtime_secret");
    let names = modules.flat_map(|module| [format!("{module}.yml"), format!("{module}.out.yml")]);
    let paths = names
        .chain(["overrides.yml".to_owned()])
        .map(|name| run.dir().join(name));
    for path in paths.chain([perf_json(run)?]) {
        if let (Ok(bytes), Some(name)) = (fs::read(&path), path.file_name()) {
            let text = perflane_formats::text::decode_lossy(&bytes);
            write_file(&run.reports().join(name), run.redact(&text))?;
        }
    }
    Ok(())
}
