//! `perflane simulate`: replay builds against the scheduler in virtual time.

use std::io::{self};
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use perflane_fleet::lanes::LanesFile;
use perflane_fleet::scenario::ScenarioFile;
use perflane_formats::yaml::{self, RepeatedKeys};
use perflane_formats::{Error, text};
use perflane_scheduler::sim::{BadScenario, Policy, simulate_detailed};

use crate::failure::{Exit, Failure, Outcome};
use crate::report::print_simulation;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The workers, lanes and builds to replay, as JSON or YAML
    scenario: PathBuf,
    /// Share the pool in one of the older ways, for comparison
    #[arg(long, default_value = "perflane", value_parser = policies())]
    policy: Policy,
    /// Try this lanes file in place of the scenario's lanes and routes
    #[arg(long, value_name = "FILE")]
    lanes: Option<PathBuf>,
    /// Print the report as JSON, with every build and test run
    #[arg(long)]
    json: bool,
}

fn policies() -> impl TypedValueParser<Value = Policy> {
    PossibleValuesParser::new(Policy::ALL.map(Policy::name)).map(|name| {
        let named = Policy::ALL.into_iter().find(|policy| policy.name() == name);
        named.unwrap_or_default()
    })
}

pub(crate) fn run(args: &Args) -> Outcome {
    let source = Source::read(&args.scenario).map_err(Failure::bad_input)?;
    let mut scenario = source.parse().map_err(Failure::bad_input)?;
    if let Some(path) = &args.lanes {
        scenario.use_lanes(read_lanes(path).map_err(Failure::bad_input)?);
    }
    let report = (scenario.resolve())
        .and_then(|(scenario, detail)| simulate_detailed(&scenario, &detail, args.policy))
        .map_err(|fault| Failure::bad_input(source.locate(&fault)))?;
    match print_simulation(&report, args.json) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Failure::infrastructure(
            format!("cannot print the report: {error}"),
        )),
        _ => Ok(Exit::Passed),
    }
}

fn read_lanes(path: &Path) -> Result<LanesFile, Error> {
    let source = Source::read(path)?;
    LanesFile::parse(&source.text, &source.file)
}

/// The text of a file, and its name for errors.
struct Source {
    file: String,
    text: String,
}

impl Source {
    fn read(path: &Path) -> Result<Self, Error> {
        Ok(Self {
            file: path.display().to_string(),
            text: text::read(path)?,
        })
    }

    fn yaml(&self) -> Result<yaml::Node, Error> {
        yaml::parse(&self.text, &self.file, RepeatedKeys::Refuse)
    }

    /// JSON gets a parser of its own, because YAML 1.1 takes `1e-05` for text.
    fn parse(&self) -> Result<ScenarioFile, Error> {
        if !self.text.trim_start().starts_with('{') {
            return self.yaml()?.to();
        }
        serde_json::from_str(&self.text).map_err(|error| {
            let message = error.to_string();
            let cause = message
                .rsplit_once(" at line ")
                .map_or(&*message, |(cause, _)| cause);
            Error::at(&self.file, error.line(), cause)
        })
    }

    /// Points at the fault's line, or at that of the nearest thing around it.
    fn locate(&self, fault: &BadScenario) -> Error {
        let Ok(root) = self.yaml() else {
            return Error::new(&self.file, fault);
        };
        let nearest = fault.path.iter().fold(&root, |node, key| {
            let item = || node.items().get(key.parse::<usize>().ok()?);
            node.get(key).or_else(item).unwrap_or(node)
        });
        nearest.error(fault)
    }
}
