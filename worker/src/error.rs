//! Why a worker could not join the fleet, or had to leave it.

use perflane_fleet::lanes::UnknownLane;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Lane(#[from] UnknownLane),
    #[error("the fleet has no lanes yet; start a dispatcher first")]
    NoLanes,
    #[error(transparent)]
    Fleet(#[from] perflane_fleet::Error),
    #[error("stopped while the store did not answer; the leader will take back this worker's job")]
    Unheard,
    #[error("this worker keeps failing at what other workers can run, so it has left the fleet")]
    Unfit,
}
