//! Plays a search to its end against simulated runs.

use std::collections::BTreeSet;

use perflane_stats::bisect::{Conclusion, Outcome, Run, Search, Step, next_step};

pub(crate) struct Played {
    pub(crate) conclusion: Conclusion,
    pub(crate) runs: Vec<Run>,
    pub(crate) rounds: usize,
}

impl Played {
    pub(crate) fn builds(&self) -> usize {
        let revisions = self.runs.iter().map(|run| run.revision);
        revisions.collect::<BTreeSet<_>>().len()
    }
}

/// All runs of a round end before the next round is chosen.
pub(crate) fn play(
    search: &Search,
    workers: usize,
    mut run: impl FnMut(usize) -> Outcome,
) -> Played {
    let (mut runs, mut rounds) = (Vec::new(), 0);
    loop {
        match next_step(search, &runs, &[], workers) {
            Step::Run(revisions) => {
                assert!((1..=workers).contains(&revisions.len()));
                runs.extend(revisions.into_iter().map(|one| Run::new(one, run(one))));
                assert!(runs.len() <= search.budget);
                rounds += 1;
            }
            Step::Done(conclusion) => {
                return Played {
                    conclusion,
                    runs,
                    rounds,
                };
            }
            step => panic!("{step:?} with nothing running"),
        }
    }
}
