//! End-to-end tests: the real binary against real servers. `tests/run` provides the servers.

#[cfg(feature = "aws")]
mod cloud;
mod dsi;
mod faults;
mod fleet;
mod intake;
mod load;
mod operating;
mod pages;
mod results;
mod rig;
mod scaling;
mod servers;
mod simulate;
mod sshd;
mod static_hosts;
mod support;
mod trends;
