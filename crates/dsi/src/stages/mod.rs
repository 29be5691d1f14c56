//! What each stage does. `lifecycle` decides when it runs.

pub(crate) mod analysis;
pub(crate) mod diagnostics;
pub(crate) mod service_setup;
pub(crate) mod system_setup;
pub(crate) mod test_control;
pub(crate) mod workload_setup;
