//! Why a benchmark could not start.

/// The properties do not describe a workload that can run.
#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error("{0} (the built-in workloads are a, b and c)")]
    File(String),
    #[error("{origin}: {problem}")]
    Property { origin: String, problem: String },
    #[error("{0}")]
    Workload(String),
}

/// The server could not be used.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("mongodb.url is not a usable connection string: {0}")]
    Url(String),
    #[error("cannot use MongoDB at {hosts}: {cause}")]
    Server { hosts: String, cause: String },
}
