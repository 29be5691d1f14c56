//! What became of recent webhooks and notifications, kept so that ops can look it up.

use perflane_fleet::store::Write;
use perflane_fleet::{self as fleet, now};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::dispatcher::Dispatcher;
use crate::error::Error;
use crate::views::time;

const LOG: &str = "deliveries";
const KEPT: u64 = 5_000;
const LONGEST_TEXT: usize = 1_000;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Delivery {
    pub at: String,
    /// The sender's name for what it announced, or the host that was called.
    pub about: String,
    pub outcome: DeliveryOutcome,
    pub reason: Option<String>,
    /// The id of the build that it started, or whose result it carried.
    pub build: Option<String>,
}

/// The first four are those of a webhook, the others those of a notification.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DeliveryOutcome {
    Started,
    Repeated,
    Ignored,
    Refused,
    Sent,
    Retrying,
    Abandoned,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct DeliveryList {
    pub deliveries: Vec<Delivery>,
}

impl std::fmt::Display for DeliveryOutcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Delivery {
    pub(crate) fn new(about: &str, outcome: DeliveryOutcome, reason: Option<&str>) -> Self {
        Self {
            at: time(now()),
            about: one_line(about),
            outcome,
            reason: reason.map(one_line),
            build: None,
        }
    }

    pub(crate) fn of_build(self, id: Option<impl ToString>) -> Self {
        let build = id.map(|id| id.to_string());
        Self { build, ..self }
    }

    pub(crate) fn record(&self, write: &mut Write) {
        let (about, outcome) = (&self.about, self.outcome);
        let details = self.reason.as_ref().or(self.build.as_ref());
        tracing::info!(
            "{about}: {outcome} ({})",
            details.map_or("", String::as_str)
        );
        let entry = serde_json::to_string(self).expect("its keys are text");
        write.append(LOG, entry, Some(KEPT));
    }

    fn mentions(&self, text: &str) -> bool {
        self.about.contains(text)
            || self.outcome.to_string() == text
            || self.build.as_deref() == Some(text)
    }
}

/// Text from outside, made fit for a log and a terminal.
fn one_line(text: &str) -> String {
    text[..text.floor_char_boundary(LONGEST_TEXT)].replace(char::is_control, " ")
}

impl Dispatcher {
    /// The newest deliveries that mention `about`, newest first.
    pub(crate) async fn deliveries(
        &self,
        about: &str,
        limit: usize,
    ) -> Result<DeliveryList, Error> {
        let store = self.fleet.store();
        let entries = async {
            let after = store.last_entry(LOG).await?.saturating_sub(KEPT);
            store.entries(LOG, after, KEPT as usize).await
        };
        let entries = entries.await.map_err(fleet::Error::from)?;
        let newest = entries.iter().rev();
        let all = newest.flat_map(|entry| serde_json::from_str::<Delivery>(&entry.value));
        let deliveries = all.filter(|d| d.mentions(about)).take(limit).collect();
        Ok(DeliveryList { deliveries })
    }
}
