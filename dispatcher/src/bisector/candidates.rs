//! How likely each revision of a bisection is to be a culprit.

use perflane_fleet::trends::calculate;

use super::decide::chances;
use crate::bisection::{Candidate, CandidateList, Plan, Revision, Stored};
use crate::dispatcher::Dispatcher;
use crate::error::Error;

impl Dispatcher {
    /// Worked out from the steps on each request, so nothing more is stored.
    pub(crate) async fn candidates(&self, id: &str) -> Result<CandidateList, Error> {
        let bisection = self.bisection(id).await?.into_record();
        let plan = Stored(&self.fleet).plan(&bisection.id).await?;
        let weigh = move |plan: Plan| {
            let chances = chances(&bisection, &plan);
            let candidate = |(position, one): (usize, Revision)| Candidate {
                revision: one.revision,
                author: one.author,
                subject: one.subject,
                probability: chances.as_ref().map(|chances| chances[position]),
            };
            Vec::from_iter(plan.revisions.into_iter().enumerate().map(candidate))
        };
        let candidates = calculate(|| plan.map(weigh).unwrap_or_default()).await;
        Ok(CandidateList { candidates })
    }
}
