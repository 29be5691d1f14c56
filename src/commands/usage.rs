//! `perflane usage` and `perflane flaky`: reports on the builds of some days.

use perflane_dispatcher::views::{Days, FlakyView, UsageView};
use reqwest::{Method, RequestBuilder};

use crate::client::{Client, Target};
use crate::console::{note, print, print_json};
use crate::failure::{Exit, Failure, Outcome};
use crate::report::usage;

#[derive(clap::Args)]
struct Period {
    /// The first day, in UTC: a date such as 2031-05-01, or an age
    #[arg(long, value_name = "DAY", default_value = "30d")]
    since: String,
    /// The last day [default: today]
    #[arg(long, value_name = "DAY")]
    until: Option<String>,
    /// Only this project
    #[arg(long)]
    project: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub(crate) struct UsageArgs {
    /// What to make a row for each of
    #[arg(
        long,
        value_name = "KEY,...",
        default_value = "project,lane,author,task",
        value_delimiter = ','
    )]
    by: Vec<String>,
    /// The price of a worker for an hour [default: the lanes file's `prices`]
    #[arg(long, value_name = "PRICE")]
    price_per_hour: Option<f64>,
    /// The same for a host of a cluster
    #[arg(long, value_name = "PRICE")]
    host_price_per_hour: Option<f64>,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    period: Period,
}

#[derive(clap::Args)]
pub(crate) struct FlakyArgs {
    /// List every test, however many there are
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    period: Period,
}

impl Period {
    fn request(&self, client: &Client, route: &str) -> RequestBuilder {
        let mut days = Days::default();
        (days.since, days.until) = (Some(self.since.clone()), self.until.clone());
        days.project.clone_from(&self.project);
        client.request(Method::GET, &[route]).query(&days)
    }
}

pub(crate) async fn usage(args: UsageArgs) -> Outcome {
    let client = args.period.target.connect().await?;
    let prices = [
        ("worker_hour", args.price_per_hour),
        ("host_hour", args.host_price_per_hour),
    ];
    let request = args.period.request(&client, "usage").query(&prices);
    let request = request.query(&[("by", args.by.join(","))]);
    let found: UsageView = client.json(request).await?;
    if args.period.json {
        print_json(&found);
    } else if args.csv {
        print(
            usage::csv(&found)
                .map_err(Failure::infrastructure)?
                .trim_end(),
        );
    } else {
        print(usage::describe(&found));
        if found.total.cost.is_none() && !found.rows.is_empty() {
            note("for costs, give --price-per-hour, or set `prices` in the lanes file");
        }
    }
    Ok(Exit::Passed)
}

pub(crate) async fn flaky(args: FlakyArgs) -> Outcome {
    let client = args.period.target.connect().await?;
    let found: FlakyView = client.json(args.period.request(&client, "flaky")).await?;
    match args.period.json {
        true => print_json(&found),
        false => print(usage::describe_flaky(&found, args.all)),
    }
    Ok(Exit::Passed)
}
