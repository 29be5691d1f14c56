//! End-to-end tests: the real binary against real servers. `tests/run` provides the servers.

mod dsi;
mod load;
mod simulate;
mod sshd;
mod static_hosts;
