//! `perflane check`: is this lanes file or build file sound? It runs and stores nothing.

use std::path::PathBuf;

use perflane_dispatcher::intake::{self, Listing};
use perflane_dispatcher::read_lanes;
use perflane_formats::yaml::{self, RepeatedKeys};
use serde_json::{Value, json};

use crate::console::{note, print, print_json};
use crate::failure::{Exit, Failure, Outcome};
use crate::settings::{self, Settings};
use crate::submitting::{self, BuildOptions};

/// Those that no build file has.
const LANES_KEYS: [&str; 5] = ["lanes", "routes", "workers", "scaling", "retention"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A lanes file or a build file
    file: PathBuf,
    /// The lanes file to check a build's lane against [default: lanes.yml here, if there is one]
    #[arg(long, value_name = "FILE")]
    lanes: Option<PathBuf>,
    /// Print what the file holds as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: BuildOptions,
    #[command(flatten)]
    settings: Settings,
}

pub(crate) fn run(args: &Args) -> Outcome {
    let (file, source) = submitting::read(&args.file, &args.settings.library()?)?;
    let root = yaml::parse(&source, &file.display().to_string(), RepeatedKeys::Refuse)?;
    let has = |key: &&str| root.get(key).is_some();
    // The name decides for a file whose keys are all misspelt.
    let named_lanes = args
        .file
        .file_name()
        .is_some_and(|n| n.to_string_lossy().contains("lanes"));
    let (summary, details) = match !has(&"tasks") && (LANES_KEYS.iter().any(has) || named_lanes) {
        true => args.lanes_file()?,
        false => args.build_file()?,
    };
    match args.json {
        true => print_json(&details),
        false => print(format!("{}: {summary}", args.file.display())),
    }
    Ok(Exit::Passed)
}

impl Args {
    fn lanes_file(&self) -> Result<(String, Value), Failure> {
        let file = read_lanes(&self.file)?.settings;
        let library = self.settings.library()?;
        for name in file.routes.iter().filter_map(|route| route.build.as_ref()) {
            if let Err(missing) = library.build(name) {
                note(format!(
                    "warning: a route names a build that is not here: {missing}"
                ));
            }
        }
        let (lanes, routes) = (file.lanes.len(), file.routes.len());
        let summary = format!("a sound lanes file with {lanes} lane(s) and {routes} route(s)");
        Ok((summary, json!({"kind": "lanes", "settings": file})))
    }

    fn build_file(&self) -> Result<(String, Value), Failure> {
        let library = self.settings.library()?;
        let gathered = self.options.gather(&self.file, &library, Listing::Assume)?;
        let build = intake::check(&gathered.submission, &library)?;
        let lane = match settings::lanes_file(self.lanes.as_deref()) {
            Some(file) => {
                let lanes = read_lanes(file)?.settings;
                build.callbacks(&lanes)?;
                Some(build.lane(&lanes)?)
            }
            None => None,
        };
        build
            .warnings
            .iter()
            .for_each(|w| note(format!("warning: {w}")));
        let (tasks, tests) = (build.task_count(), build.test_count());
        let goes = lane
            .as_ref()
            .map(|l| format!(", for lane {l}"))
            .unwrap_or_default();
        let summary = format!("a sound build file with {tasks} task(s) and {tests} test(s){goes}");
        let details = json!({
            "kind": "build",
            "origin": build.origin,
            "lane": lane,
            "tasks": tasks,
            "tests": tests,
            "warnings": build.warnings,
        });
        Ok((summary, details))
    }
}
