//! `perflane explain`: what differs between a build and its baseline.

use std::path::PathBuf;

use perflane_dispatcher::explain::{ExplainQuery, Explanation};
use reqwest::Method;

use crate::client::Target;
use crate::console::{note, print, print_json};
use crate::failure::{Exit, Failure, Outcome};
use crate::report::describe_explanation;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A build that has ended
    id: String,
    /// Another build [default: the base of its pairs, or else mainline's newest build before it,
    /// or else the project's last]
    baseline: Option<String>,
    /// Only this task, as NAME or VARIANT/NAME
    #[arg(long)]
    task: Option<String>,
    /// Only this test
    #[arg(long, value_name = "NAME")]
    test: Option<String>,
    /// Also write the differential flame graph, as SVG, of the test that moved most
    #[arg(long, value_name = "FILE")]
    flame_graph: Option<PathBuf>,
    /// Report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub(crate) async fn run(args: Args) -> Outcome {
    let (client, id, mut query) = (
        args.target.connect().await?,
        &args.id,
        ExplainQuery::default(),
    );
    (query.baseline, query.task, query.test) = (args.baseline, args.task, args.test);
    let ask = |path: &[&str]| client.request(Method::GET, path).query(&query);
    let explanation: Explanation = client.json(ask(&["builds", id, "explanation"])).await?;
    if explanation.baseline.is_none() {
        return Err(Failure::bad_input(format!(
            "no earlier build ran the tasks of build {id}; name one: perflane explain {id} BASELINE"
        )));
    }
    match args.json {
        true => print_json(&explanation),
        false => print(describe_explanation(&explanation)),
    }
    match (&args.flame_graph, explanation.profiles.is_empty()) {
        (Some(_), true) => {
            let cause = "there is no flame graph, as no test has a profile in both builds";
            return Err(Failure::bad_input(cause));
        }
        (Some(path), false) => {
            let graph = client.send(ask(&["builds", id, "explanation", "flame.svg"]));
            let graph = graph.await?.bytes().await;
            let graph = graph.map_err(Failure::infrastructure)?;
            std::fs::write(path, graph).map_err(|cause| Failure::file(path, cause))?;
        }
        (None, false) if !args.json => note("--flame-graph FILE draws how the profile changed"),
        _ => {}
    }
    Ok(Exit::Passed)
}
