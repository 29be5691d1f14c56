//! End-to-end tests: the real binary against real servers. `tests/run` provides the servers.

mod bisect;
#[cfg(feature = "aws")]
mod cloud;
mod dsi;
mod explain;
mod faults;
mod fleet;
mod intake;
mod load;
mod manual;
mod mixed;
mod operating;
mod pages;
mod paired;
mod pool;
mod results;
mod rig;
mod scaling;
mod servers;
mod services;
mod simulate;
mod skip;
mod skipping;
mod sshd;
mod static_hosts;
mod support;
mod trends;
mod tutorial;
