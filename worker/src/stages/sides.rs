//! Keeps the two sides of a paired task apart.
//!
//! On the worker each side has a session of its own, so that a `setup` that compiles runs once for
//! each. On a cluster no session outlasts its sample.

use super::StageRunner;
use super::plain::Session;
use crate::runner::Assignment;

impl StageRunner {
    /// Makes the session of the unit's side the current one, if there is one.
    pub(super) async fn turn_to_side(&mut self, unit: &Assignment<'_>) {
        // A server that one side left running would answer for the other too.
        if let Some(session) = &self.session
            && !(session.is_of_paired(unit) && session.shell.has_nothing_running().await)
        {
            self.end_session().await;
        }
        let is_wanted = |session: &Session| session.key == unit.task().cluster;
        if self.session.as_ref().is_some_and(is_wanted) {
            return;
        }
        if self.session.is_some() || self.other_side.as_ref().is_some_and(is_wanted) {
            std::mem::swap(&mut self.session, &mut self.other_side);
        }
    }

    /// Ends the session that waits for its turn, unless it is of the task of `next`.
    pub(super) async fn end_other_side(&mut self, next: Option<&Assignment<'_>>) {
        let is_over = |other: &mut Session| !next.is_some_and(|unit| other.is_of_paired(unit));
        if let Some(other) = self.other_side.take_if(is_over) {
            self.finish(other).await;
        }
    }
}

impl Session {
    fn is_of_paired(&self, unit: &Assignment<'_>) -> bool {
        unit.turn.is_some() && self.task == (unit.build.id.clone(), unit.planned.unit.task)
    }
}
