//! `perflane backup` and `perflane restore`.

use std::path::PathBuf;
use std::sync::Arc;

use perflane_fleet::Fleet;
use perflane_fleet::backup::{self, Contents};
use perflane_fleet::store::Store;

use crate::console::{note, print, print_json};
use crate::direct::Direct;
use crate::failure::{Exit, Failure, Outcome};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The backup, such as perflane.jsonl.gz
    file: PathBuf,
    /// Print what it holds as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    direct: Direct,
}

pub(crate) async fn backup(args: Args) -> Outcome {
    let settings = args.direct.settings()?;
    let fleet = match settings.may_have_data()? {
        true => Fleet::open_existing(args.store().await?).await?,
        false => None,
    };
    let fleet = fleet.ok_or_else(|| {
        let place = settings.describe_store();
        Failure::bad_input(format!("nothing is stored in {place}"))
    })?;
    args.report("saved to", backup::save(&fleet, &args.file).await?)
}

pub(crate) async fn restore(args: Args) -> Outcome {
    let store = args.store().await?;
    let contents = backup::restore(&*store, &args.file).await?;
    note("artifacts are not in a backup; name their place, or a copy of it, in PERFLANE_ARTIFACTS");
    args.report("restored from", contents)
}

impl Args {
    async fn store(&self) -> Result<Arc<dyn Store>, Failure> {
        let settings = self.direct.settings()?;
        let store = settings.try_store().await?;
        store.ok_or_else(|| settings.in_use())
    }

    fn report(&self, done: &str, contents: Contents) -> Outcome {
        match self.json {
            true => print_json(&contents),
            false => print(format!(
                "{done} {}: {} build(s), {} of them open, with durations, trends and lanes",
                self.file.display(),
                contents.builds,
                contents.open_builds
            )),
        }
        Ok(Exit::Passed)
    }
}
