//! `perflane trends`: the stored history of metrics, and its changes.

mod export;
mod import;

use perflane_dispatcher::trends::{
    ChangeView, Exclusion, ProjectList, Selection, SeriesList, SeriesView, TriageRequest,
};
use perflane_fleet::trends::TriageState;
use reqwest::Method;
use serde_json::json;

use crate::client::{Client, Target};
use crate::console::{one_line, print, print_json};
use crate::failure::{Exit, Failure, Outcome};
use crate::report::{describe_changes, describe_series};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Without it, the projects are listed
    #[arg(long)]
    project: Option<String>,
    #[arg(long, value_name = "GLOB", requires = "project")]
    branch: Option<String>,
    #[arg(long, value_name = "GLOB", requires = "project")]
    variant: Option<String>,
    #[arg(long, value_name = "GLOB", requires = "project")]
    task: Option<String>,
    #[arg(long, value_name = "GLOB", requires = "project")]
    test: Option<String>,
    #[arg(long, value_name = "GLOB", requires = "project")]
    metric: Option<String>,
    /// Print every point and change as JSON
    #[arg(long)]
    json: bool,
    /// Print every point as CSV
    #[arg(long, conflicts_with = "json", requires = "project")]
    csv: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add results that were measured elsewhere to the history
    Import(Box<import::Args>),
    /// Take the points of builds out of the history
    Exclude(Builds),
    /// Put excluded builds back
    Include(Builds),
    /// Mark changes as real and known
    Acknowledge(Marking),
    /// Mark changes as noise, or as of no interest
    Dismiss(Marking),
    /// Take either mark off
    Reopen(Marking),
    /// Link changes to a ticket, which acknowledges them
    #[command(mut_arg("ticket", |ticket| ticket.required(true)))]
    Link(Marking),
}

#[derive(clap::Args)]
struct Builds {
    /// Mainline builds that have ended
    #[arg(required = true, value_name = "BUILD")]
    ids: Vec<String>,
    /// Report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
struct Marking {
    /// As `perflane trends` lists them
    #[arg(required = true, value_name = "CHANGE")]
    ids: Vec<String>,
    /// A name or a URL; '' removes it
    #[arg(long)]
    ticket: Option<String>,
    /// Report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub(crate) async fn run(args: Args) -> Outcome {
    match args.action {
        Some(Action::Import(import)) => import::run(*import).await?,
        Some(Action::Exclude(builds)) => builds.send(Method::PUT).await?,
        Some(Action::Include(builds)) => builds.send(Method::DELETE).await?,
        Some(Action::Acknowledge(marking)) => marking.mark(Some(TriageState::Acknowledged)).await?,
        Some(Action::Dismiss(marking)) => marking.mark(Some(TriageState::Dismissed)).await?,
        Some(Action::Reopen(marking)) => marking.mark(Some(TriageState::Open)).await?,
        Some(Action::Link(marking)) => marking.mark(None).await?,
        None => args.show().await?,
    }
    Ok(Exit::Passed)
}

impl Args {
    async fn show(self) -> Result<(), Failure> {
        let client = self.target.connect().await?;
        let Some(project) = self.project else {
            return list_projects(&client, self.json).await;
        };
        let mut wanted = Selection::default();
        (wanted.project, wanted.points) = (project, self.json || self.csv);
        (wanted.branch, wanted.variant) = (self.branch, self.variant);
        (wanted.task, wanted.test, wanted.metric) = (self.task, self.test, self.metric);
        let series = all_series(&client, wanted).await?;
        if self.json {
            let changes: Vec<_> = series.iter().flat_map(|series| &series.changes).collect();
            print_json(&json!({"series": series, "changes": changes}));
        } else if self.csv {
            print(
                export::csv(&series)
                    .map_err(Failure::infrastructure)?
                    .trim_end(),
            );
        } else if series.is_empty() {
            print("no series matches");
        } else {
            print(describe_series(&series));
        }
        Ok(())
    }
}

async fn list_projects(client: &Client, json: bool) -> Result<(), Failure> {
    let list: ProjectList = client.get(&["trends"]).await?;
    if json {
        print_json(&list);
    } else if list.projects.is_empty() {
        print("no mainline build has reported a metric yet");
    } else {
        list.projects.iter().for_each(|name| print(one_line(name)));
    }
    Ok(())
}

async fn all_series(client: &Client, mut wanted: Selection) -> Result<Vec<SeriesView>, Failure> {
    let mut series = Vec::new();
    loop {
        let request = client.request(Method::GET, &["trends", "series"]);
        let page: SeriesList = client.json(request.query(&wanted)).await?;
        wanted.skip += page.series.len();
        let is_last = page.series.is_empty() || wanted.skip >= page.total;
        series.extend(page.series);
        if is_last {
            return Ok(series);
        }
    }
}

impl Builds {
    async fn send(self, method: Method) -> Result<(), Failure> {
        let (client, mut builds) = (self.target.connect().await?, Vec::new());
        for id in &self.ids {
            let request = client.request(method.clone(), &["trends", "exclusions", id]);
            let done: Exclusion = client.json(request).await?;
            if !self.json {
                let state = if done.excluded {
                    "is excluded from"
                } else {
                    "counts in"
                };
                print(format!(
                    "build {} {state} {} series",
                    done.build, done.series
                ));
            }
            builds.push(done);
        }
        if self.json {
            print_json(&json!({"builds": builds}));
        }
        Ok(())
    }
}

impl Marking {
    async fn mark(self, state: Option<TriageState>) -> Result<(), Failure> {
        let (client, mut changes) = (self.target.connect().await?, Vec::new());
        let mut said = TriageRequest::default();
        (said.state, said.ticket) = (state, self.ticket);
        for id in &self.ids {
            let request = client.request(Method::POST, &["trends", "changes", id]);
            changes.push(client.json::<ChangeView>(request.json(&said)).await?);
        }
        match self.json {
            true => print_json(&json!({"changes": changes})),
            false => print(describe_changes(&changes)),
        }
        Ok(())
    }
}
