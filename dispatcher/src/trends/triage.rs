//! What people say of a change: that it is real, that it is not, and where it is tracked.

use perflane_fleet::Update;
use perflane_fleet::trends::{Series, TriageState};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::views::ChangeView;
use crate::dispatcher::Dispatcher;
use crate::error::Error;

const LONGEST_TICKET: usize = 500;

/// What is left out stays as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct TriageRequest {
    pub state: Option<TriageState>,
    /// A name or a URL, which also acknowledges an open change. Empty text removes it.
    pub ticket: Option<String>,
}

impl Dispatcher {
    pub(crate) async fn triage(&self, id: &str, said: TriageRequest) -> Result<ChangeView, Error> {
        let ticket = said.ticket.as_deref().map(str::trim);
        if ticket.is_some_and(|t| t.len() > LONGEST_TICKET || t.contains(char::is_control)) {
            let rule = format!("a ticket is one line of at most {LONGEST_TICKET} bytes");
            return Err(Error::Request(rule));
        }
        let unknown = || Error::not_found("change", id);
        let (series_id, number) = ChangeView::parse_id(id).ok_or_else(unknown)?;
        loop {
            let old = self.fleet.series(&[series_id.to_owned()]).await?;
            let old = old.into_iter().flatten().next().ok_or_else(unknown)?;
            let (mut new, mut update) = (Series::clone(&old), Update::default());
            let triage = &mut new.changes.get_mut(number).ok_or_else(unknown)?.triage;
            if let Some(ticket) = ticket {
                triage.ticket = (!ticket.is_empty()).then(|| ticket.to_owned());
                if triage.ticket.is_some() && triage.state == TriageState::Open {
                    triage.state = TriageState::Acknowledged;
                }
            }
            triage.state = said.state.unwrap_or(triage.state);
            update.put_series(Some(&old), &new, &[]);
            if self.fleet.commit(update).await? {
                let detail = self.fleet.series_details(&[series_id.to_owned()]).await?;
                let mut change = ChangeView::new(&new, &detail[0], number);
                self.add_bisections(vec![&mut change]).await?;
                return Ok(change);
            }
        }
    }
}
