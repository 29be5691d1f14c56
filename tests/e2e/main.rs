//! End-to-end tests: the real binary against real servers. `tests/run` provides the servers.

#[cfg(feature = "aws")]
mod cloud;
mod dsi;
mod fleet;
mod intake;
mod load;
mod pages;
mod rig;
mod scaling;
mod simulate;
mod sshd;
mod static_hosts;
mod support;
mod trends;
