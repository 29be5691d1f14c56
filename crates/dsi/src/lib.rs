//! Runs one performance task on one cluster, stage by stage.
