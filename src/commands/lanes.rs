//! `perflane lanes`: see and retune the lanes of a running fleet.

use std::path::PathBuf;

use perflane_dispatcher::api::LanesUpload;
use perflane_dispatcher::read_lanes;
use perflane_dispatcher::views::LanesView;
use reqwest::Method;

use crate::client::Target;
use crate::console::{note, print, print_json};
use crate::failure::{Exit, Outcome};

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// Put a lanes file in force, until a dispatcher starts with its own or sees that change
    Apply {
        file: PathBuf,
        #[command(flatten)]
        common: Common,
    },
    /// Print the lanes file in force
    Show(Common),
    /// Have a lane accept builds and start no job, until it is resumed
    Pause(OneLane),
    /// Have a paused lane start jobs again
    Resume(OneLane),
}

#[derive(clap::Args)]
pub(crate) struct OneLane {
    lane: String,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub(crate) struct Common {
    /// Print the settings as JSON, with their defaults filled in
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

impl OneLane {
    async fn steer(self, verb: &str, outcome: &str) -> Outcome {
        let client = self.common.target.connect().await?;
        let request = client.request(Method::POST, &["lanes", &self.lane, verb]);
        let lanes: LanesView = client.json(request).await?;
        match self.common.json {
            true => print_json(&lanes),
            false => print(format!("lane {} {outcome}", self.lane)),
        }
        Ok(Exit::Passed)
    }
}

pub(crate) async fn run(action: Action) -> Outcome {
    let (upload, common) = match action {
        Action::Apply { file, common } => (Some(read_lanes(&file)?), common),
        Action::Show(common) => (None, common),
        Action::Pause(lane) => return lane.steer("pause", "is paused").await,
        Action::Resume(lane) => return lane.steer("resume", "starts jobs again").await,
    };
    let client = common.target.connect().await?;
    let request = match &upload {
        Some(lanes) => client.request(Method::PUT, &["lanes"]).json(&LanesUpload {
            file: lanes.file.clone(),
            source: lanes.source.clone(),
        }),
        None => client.request(Method::GET, &["lanes"]),
    };
    let lanes: LanesView = client.json(request).await?;
    match (common.json, upload) {
        (true, _) => print_json(&lanes),
        (false, Some(_)) => print(format!("{} is in force", lanes.file)),
        (false, None) => print(lanes.source.trim_end()),
    }
    for (lane, &is_paused) in &lanes.pause_overrides {
        let state = if is_paused { "paused" } else { "resumed" };
        note(format!(
            "lane {lane} was {state} by an operator, whatever the file says"
        ));
    }
    if !lanes.draining.is_empty() {
        note(format!(
            "removed, and finishing any builds: {}",
            lanes.draining.join(", ")
        ));
    }
    Ok(Exit::Passed)
}
