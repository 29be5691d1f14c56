//! `perflane compare`: whether a build is slower than its baseline.

use perflane_dispatcher::trends::{Against, Comparison, Verdict};
use perflane_formats::metric::Share;
use reqwest::{Method, StatusCode};

use crate::client::{ClientError, Target};
use crate::console::{note, one_line, print, print_json};
use crate::failure::{Exit, Outcome};
use crate::report::{Gate, describe_comparison, describe_in_markdown};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The build to judge
    id: String,
    /// The build to compare it with [default: the base of its pairs, or else mainline at its base
    /// revision]
    #[arg(value_name = "BASELINE", group = "baseline")]
    other: Option<String>,
    /// Compare with the release that has this tag
    #[arg(long, group = "baseline")]
    tag: Option<String>,
    /// Compare with mainline at this revision
    #[arg(long, value_name = "REVISION", group = "baseline")]
    base: Option<String>,
    /// The branch that is mainline [default: that of the base revision]
    #[arg(long)]
    branch: Option<String>,
    /// Only this task, as NAME or VARIANT/NAME
    #[arg(long)]
    task: Option<String>,
    /// Compare --task with this task, of the same build or of BASELINE
    #[arg(long, value_name = "TASK", requires = "task", conflicts_with_all = ["tag", "base"])]
    against_task: Option<String>,
    /// The smallest change that matters, for metrics that have no threshold of their own
    #[arg(long, value_name = "PERCENT")]
    threshold: Option<Share>,
    #[command(flatten)]
    gate: Gate,
    /// List every metric, however many are unchanged
    #[arg(long)]
    all: bool,
    /// Report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub(crate) async fn run(args: Args) -> Outcome {
    let mut against = Against::default();
    (against.tag, against.base, against.branch) = (args.tag, args.base, args.branch);
    (against.task, against.against_task) = (args.task, args.against_task);
    against.threshold = args.threshold;
    args.gate.prepare()?;
    let mut path = vec!["builds", &args.id, "comparison"];
    path.extend(args.other.as_deref());
    let client = args.target.connect().await?;
    let request = client.request(Method::GET, &path).query(&against);
    let compared = match client.json::<Comparison>(request).await {
        // The build has measured nothing, which is the gate's to judge.
        Err(ClientError::Refused {
            status: StatusCode::CONFLICT,
            message,
        }) if args.gate.is_on() => Err(message),
        answer => Ok(answer?),
    };
    match &compared {
        Ok(comparison) if args.json => print_json(comparison),
        Ok(comparison) => print(describe_comparison(comparison, args.all)),
        Err(_) => {}
    }
    let mut rows = compared.iter().flat_map(|comparison| &comparison.metrics);
    let is_slower = rows.any(|row| row.verdict == Verdict::Slower);
    let ruling = args.gate.rule(&compared);
    args.gate
        .write_markdown(|| describe_in_markdown(&args.id, &compared, ruling.as_ref()))?;
    Ok(match ruling {
        Some(ruling) => {
            note(one_line(&ruling.text));
            ruling.exit
        }
        None if is_slower => Exit::Failed,
        None => Exit::Passed,
    })
}
