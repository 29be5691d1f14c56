//! `perflane deliveries`: why a webhook started no build, or a callback has not come.

use perflane_dispatcher::api::DeliverySearch;
use perflane_dispatcher::deliveries::DeliveryList;
use reqwest::Method;

use crate::client::Target;
use crate::console::{note, print, print_json};
use crate::failure::{Exit, Outcome};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only those about this job, id or host, with this outcome, or of this build
    about: Option<String>,
    /// The most to show, newest first [default: 50]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Print them as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub(crate) async fn run(args: Args) -> Outcome {
    let (client, about, limit) = (args.target.connect().await?, args.about, args.limit);
    let request = client.request(Method::GET, &["deliveries"]);
    let request = request.query(&DeliverySearch { about, limit });
    let list: DeliveryList = client.json(request).await?;
    if args.json {
        print_json(&list);
        return Ok(Exit::Passed);
    }
    if list.deliveries.is_empty() {
        note("none found; a delivery with a wrong secret shows only in the dispatcher's log");
    }
    for delivery in list.deliveries {
        let (at, about, outcome) = (delivery.at, delivery.about, delivery.outcome.to_string());
        let build = delivery.build.map(|id| format!(", build {id}"));
        let reason = delivery.reason.map(|reason| format!(": {reason}"));
        let details: String = build.into_iter().chain(reason).collect();
        print(format!("{at}  {outcome:9}  {about}{details}"));
    }
    Ok(Exit::Passed)
}
