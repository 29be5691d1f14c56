//! End-to-end tests: the real binary against real servers. `tests/run` provides the servers.

mod dsi;
mod fleet;
mod intake;
mod load;
mod pages;
mod rig;
mod simulate;
mod sshd;
mod static_hosts;
mod support;
mod trends;
