//! Tests that run whole stages, and so use every layer.

mod fake_hosts;
mod lifecycle;
mod mongodb;
mod network_delays;
mod results;
mod system_setup;
