//! The scheduler's rules, tested through its public interface.

mod cuts;
mod fleet;
mod labels;
mod owners;
mod properties;
mod simulator;
mod sizing;
mod splits;
mod turns;
