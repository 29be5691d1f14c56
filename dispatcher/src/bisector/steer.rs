//! Reading, cancelling and resuming bisections, which any dispatcher may do.

use perflane_fleet::records::BisectionId;
use perflane_fleet::store::Page;
use perflane_fleet::{Seen, Update};

use super::turn::STOPPED;
use crate::bisection::{Bisection, BisectionList, BisectionStatus, BisectionView, Limits, Stored};
use crate::dispatcher::Dispatcher;
use crate::error::Error;

impl Dispatcher {
    pub(crate) async fn bisection(&self, id: &str) -> Result<Seen<Bisection>, Error> {
        let unknown = || Error::not_found("bisection", id);
        let parsed = BisectionId::parse(id).ok_or_else(unknown)?;
        Stored(&self.fleet).get(&parsed).await?.ok_or_else(unknown)
    }

    /// Newest first.
    pub(crate) async fn bisections(
        &self,
        beyond: Option<&str>,
        limit: usize,
    ) -> Result<BisectionList, Error> {
        let page = Page {
            beyond,
            limit,
            descending: true,
        };
        let (found, next) = Stored(&self.fleet).page(page).await?;
        let without_steps = |one: &Seen<Bisection>| BisectionView {
            steps: Vec::new(),
            ..one.view()
        };
        let bisections = found.iter().map(without_steps).collect();
        Ok(BisectionList { bisections, next })
    }

    async fn change_bisection(
        &self,
        id: &str,
        change: impl Fn(&mut Bisection) -> Result<(), Error>,
    ) -> Result<Bisection, Error> {
        loop {
            let old = self.bisection(id).await?;
            let (mut new, mut update) = (Bisection::clone(&old), Update::default());
            change(&mut new)?;
            new.put(Some(&old), &mut update);
            if self.fleet.commit(update).await? {
                return Ok(new);
            }
        }
    }

    /// Does nothing to one that has ended.
    pub(crate) async fn cancel_bisection(
        &self,
        id: &str,
        reason: &str,
    ) -> Result<BisectionView, Error> {
        let cancel = |bisection: &mut Bisection| {
            if bisection.is_running() {
                bisection.stop(BisectionStatus::Cancelled, Some(reason.to_owned()));
            }
            Ok(())
        };
        let cancelled = self.change_bisection(id, cancel).await?;
        for build in cancelled.unfinished_builds() {
            self.fleet.cancel(build, STOPPED).await?;
        }
        Ok(cancelled.view())
    }

    /// Cancels the bisections that commands have left in this state. They can be resumed. Tells
    /// whether any was running, or had steps that the leader has yet to see the end of.
    pub async fn cancel_attended_bisections(&self) -> Result<bool, Error> {
        let mut open = Stored(&self.fleet).open().await?;
        open.retain(|one| one.attended);
        for bisection in &open {
            let reason = "the `perflane bisect` that started it is gone";
            self.cancel_bisection(bisection.id.as_str(), reason).await?;
        }
        Ok(!open.is_empty())
    }

    /// Every finished step still counts. One that has a verdict goes on only with a larger
    /// budget.
    pub(crate) async fn resume_bisection(
        &self,
        id: &str,
        limits: Limits,
    ) -> Result<BisectionView, Error> {
        let resume = |bisection: &mut Bisection| {
            if bisection.expired {
                let cause = format!("retention has removed the files of {id}; start a new one");
                return Err(Error::Conflict(cause));
            }
            let budget = bisection.budget;
            bisection.set_limits(limits)?;
            if bisection.status != BisectionStatus::Done || bisection.budget > budget {
                (bisection.status, bisection.ended_at) = (BisectionStatus::Running, None);
                (bisection.message, bisection.conclusion) = (None, None);
            }
            Ok(())
        };
        Ok(self.change_bisection(id, resume).await?.view())
    }
}
