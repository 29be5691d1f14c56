//! The `test_control` stage: the `run` entries one after another, with their hooks.

pub(crate) mod around;
pub(crate) mod background;
mod entry;
mod one_test;
mod socket;
mod workload_config;

use std::fs;
use std::path::PathBuf;

use perflane_formats::yaml::Node;

use self::around::Levels;
use self::entry::Entry;
use self::one_test::Test;
use crate::base::error::{OrBlame, Result};
use crate::base::outcome::{TaskOutcome, TestResult};
use crate::provider::context::Event;
use crate::runtime::hooks;
use crate::runtime::task_run::{TaskRun, write_file};
use crate::stages::workload_setup;

const MODULE: &str = "test_control";
const KEYS: [&str; 6] = [
    "task_name",
    "timeouts",
    "test_delay_seconds",
    "dsisocket",
    "output_file",
    "jstests_dir",
];

/// The modules whose hooks apply to every test.
fn task_levels(run: &TaskRun) -> Levels {
    Levels::new(run.services.modules().chain([MODULE]))
}

/// Runs the tests and adds their results to `tests`. A test that fails is a result, not an error.
pub(crate) async fn run(run: &TaskRun, tests: &mut Vec<TestResult>) -> Result<()> {
    let entries = Entry::read_all(run)?;
    hooks::check_module(run, MODULE, &KEYS)?;
    set_earlier_results_aside(run)?;
    let mut exit_codes = Node::empty_map();
    run.save_out(MODULE, "exit_codes", exit_codes.clone())?;
    for entry in entries.iter().filter(|entry| entry.may_use_perflane(run)) {
        workload_setup::ship_perflane(run, &*entry.host).await?;
    }
    let levels = task_levels(run);
    levels.begin_tests(run).await?;
    let mut outcome = TaskOutcome::default();
    for (index, entry) in entries.iter().enumerate() {
        let mut test = Test::new(run, entry);
        outcome.note(test.perform(index == 0).await);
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
    outcome.note(levels.end_tests(run).await);
    outcome.note(copy_settings_to_reports(run));
    outcome.error.map_or(Ok(()), Err)
}

fn perf_json(run: &TaskRun) -> Result<PathBuf> {
    Ok(run
        .dir()
        .join(run.config.read::<String>("test_control.perf_json.path")?))
}

/// Keeps the reports of an earlier run, as `reports-<the time of that run>`.
fn set_earlier_results_aside(run: &TaskRun) -> Result<()> {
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

/// Copies the settings and `perf.json`, so that the reports can be read without the work directory.
fn copy_settings_to_reports(run: &TaskRun) -> Result<()> {
    let modules = crate::config::all_modules().filter(|module| *module != "runtime_secret");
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
