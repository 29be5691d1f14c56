//! Lists that are part of the released interface. Their items are DSI's names, and their lengths
//! are in their types, so neither can change.

/// DSI's top-level keys, each supplied by `<module>.yml`.
pub const MODULES: [&str; 9] = [
    "bootstrap",
    "runtime",
    "runtime_secret",
    "infrastructure_provisioning",
    "system_setup",
    "workload_setup",
    "mongodb_setup",
    "test_control",
    "analysis",
];

/// DSI's modules whose file `bootstrap.yml` picks by name. [`crate::config::library::modules`] has
/// perflane's own as well.
pub const LIBRARY_MODULES: [&str; 6] = [
    "infrastructure_provisioning",
    "system_setup",
    "workload_setup",
    "mongodb_setup",
    "test_control",
    "analysis",
];

/// DSI's kinds of instance that `tfvars` counts, and the group that each joins.
/// [`crate::config::instances::instance_kinds`] gives those of one task.
pub const KINDS: [(&str, &str); 6] = [
    ("workload", "workload_client"),
    ("mongod_seeded_ebs", "mongod"),
    (DSI_SERVER_KIND, "mongod"),
    ("mongod_ebs", "mongod"),
    ("mongos", "mongos"),
    ("configsvr", "configsvr"),
];

/// The kind of [`KINDS`] that has one instance by default.
pub(crate) const DSI_SERVER_KIND: &str = "mongod";

/// The groups of [`KINDS`] that hold servers, with their short names in `/etc/hosts`.
pub(crate) const DSI_SERVER_GROUPS: [(&str, &str); 3] =
    [("mongod", "md"), ("mongos", "ms"), ("configsvr", "cs")];

/// The types of DSI's own workloads. A `run` entry's `type` may be any format of results.
pub const TYPES: [&str; 10] = [
    "load",
    "ycsb",
    "shell",
    "mongoshell",
    "fio",
    "iperf",
    "tpcc",
    "linkbench",
    "sysbench",
    "genny",
];
