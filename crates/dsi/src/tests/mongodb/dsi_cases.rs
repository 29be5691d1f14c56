//! DSI's own answers, for its own library.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::config::bootstrap;
use crate::config::library::{Library, shipped};
use crate::config::testing::{cases, copy_files, corpus, dir_with, expected};
use crate::config::{Config, ConfigError};

/// Where DSI's answer comes from one of its defects, ours.
fn corrections(case: &str) -> Vec<(&'static str, Value)> {
    match case {
        // DSI drops an override of a list or a map in silence.
        "quirks-layers" => vec![
            ("infrastructure_provisioning.tfvars.tags", json!("ignored")),
            ("mongodb_setup.topology.0.cluster_type", json!("standalone")),
            ("test_control.run", json!([])),
            ("test_control.between_tests", json!([])),
        ],
        "docs-config-specs" => vec![(
            "mongodb_setup.topology.0.mongos.3.public_ip",
            json!("127.0.0.1"),
        )],
        // In a node's own file, DSI resolves no reference and replaces no list or map.
        "quirks-nodes-and-late-binding" => vec![
            (
                "mongodb_setup.topology.0.shard.1.mongod.1.config_file.setParameter.names",
                json!(["node"]),
            ),
            (
                "mongodb_setup.topology.0.shard.1.mongod.1.config_file.net",
                json!("scalar"),
            ),
            (
                "mongodb_setup.topology.0.shard.1.mongod.2.config_file.storage.engine",
                json!("unused"),
            ),
            (
                "mongodb_setup.topology.1.config_file.storage.engine",
                json!("wiredTiger"),
            ),
        ],
        _ => Vec::new(),
    }
}

/// Subtrees of DSI's answer that follow from a corrected value.
fn superseded(case: &str) -> &'static [&'static str] {
    match case {
        "quirks-layers" => &[
            "mongodb_setup.topology",
            "mongodb_setup.meta.hosts",
            "mongodb_setup.meta.hostname",
            "mongodb_setup.meta.mongodb_url_base",
            "mongodb_setup.meta.mongodb_url",
            "mongodb_setup.meta.mongodb_shell_url",
            "mongodb_setup.meta.secondary",
        ],
        "docs-config-specs" => &["mongodb_setup.topology.0.mongos.3"],
        // These use a key that DSI's library forgot to define and the shipped defaults have.
        "auto_genny_workload--standalone" => &[
            "test_control.run.1.cmd",
            "test_control.run.2.cmd",
            "test_control.run.3.cmd",
        ],
        _ => &[],
    }
}

fn flatten(path: &str, value: &Value, leaves: &mut BTreeMap<String, Value>) {
    match value {
        Value::Object(entries) if !entries.is_empty() => entries
            .iter()
            .for_each(|(key, value)| flatten(&format!("{path}.{key}"), value, leaves)),
        Value::Array(items) if !items.is_empty() => items
            .iter()
            .enumerate()
            .for_each(|(index, item)| flatten(&format!("{path}.{index}"), item, leaves)),
        _ => drop(leaves.insert(path.to_owned(), value.clone())),
    }
}

fn differences(name: &str, case: &Path, config: &Config) -> Vec<String> {
    let corrections = corrections(name);
    let corrected = |path: &str| {
        let mut roots = corrections
            .iter()
            .map(|(root, _)| *root)
            .chain(superseded(name).iter().copied());
        roots.any(|root| format!("{path}.").starts_with(&format!("{root}.")))
    };
    let mut answers = expected(case).as_object().unwrap().clone();
    let unresolvable: Vec<String> =
        serde_json::from_value(answers.remove("unresolvable").unwrap()).unwrap();
    let (mut theirs, mut ours) = (BTreeMap::new(), BTreeMap::new());
    let read = |path: &str| {
        config
            .get(path)
            .map_or_else(|error| json!(error.to_string()), |node| node.to_json())
    };
    for (path, value) in &answers {
        flatten(path, value, &mut theirs);
        match config.get(path) {
            Ok(node) => flatten(path, &node.to_json(), &mut ours),
            // Some of it depends on a corrected value, so the rest is read leaf by leaf.
            Err(_) if !corrections.is_empty() => {
                let leaves = theirs.keys().filter(|leaf| leaf.starts_with(path));
                ours.extend(leaves.map(|leaf| (leaf.clone(), read(leaf))));
            }
            Err(error) => panic!("{name}: {error}"),
        }
    }
    let paths = theirs
        .keys()
        .chain(ours.keys().filter(|path| !theirs.contains_key(*path)));
    let differing = paths.filter(|path| !corrected(path) && theirs.get(*path) != ours.get(*path));
    let mut found: Vec<_> = differing
        .map(|path| format!("{path}: {:?}, not {:?}", ours.get(path), theirs.get(path)))
        .collect();
    found.extend(
        unresolvable
            .iter()
            .filter(|path| corrected(path) != config.get(path).is_ok())
            .map(|path| format!("{path}: {}", read(path))),
    );
    found.extend(
        corrections
            .iter()
            .filter(|(path, value)| read(path) != *value)
            .map(|(path, _)| format!("{path}: {}", read(path))),
    );
    found
}

#[test]
fn every_configuration_resolves_as_in_dsi() {
    let library = shipped(corpus("configurations").as_deref());
    let mut faults = Vec::new();
    for (name, case) in cases("config-cases") {
        let dir = TempDir::new().unwrap();
        copy_files(&case, dir.path());
        if name != "docs-config-specs" {
            bootstrap::run(dir.path(), &library, None)
                .unwrap_or_else(|error| panic!("{name}: {error}"));
        }
        let config = Config::load(dir.path(), &library, None).unwrap();
        faults.extend(
            differences(&name, &case, &config)
                .iter()
                .map(|difference| format!("{name}: {difference}")),
        );
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_task_of_dsi_can_be_pinned() {
    let library = shipped(corpus("configurations").as_deref());
    for (name, case) in cases("config-cases")
        .iter()
        .filter(|(name, _)| name.contains("--"))
    {
        let task =
            crate::config::parse_file(&std::fs::read(case.join("bootstrap.yml")).unwrap(), name)
                .unwrap();
        let pinned = bootstrap::pin(&library, &task, &Default::default())
            .unwrap_or_else(|error| panic!("{name}: {error}"));
        assert!(pinned.hosts() > 0, "{name}");
    }
}

#[test]
fn every_invalid_case_is_refused_where_dsi_refuses_it() {
    let library = shipped(corpus("configurations").as_deref());
    for (name, case) in cases("invalid-cases") {
        let expected = expected(&case);
        let loaded = Config::load(&case, &library, None).and_then(|config| {
            config.check_ids(expected["module"].as_str().unwrap())?;
            Ok(config)
        });
        match (loaded, expected["path"].as_str()) {
            (Ok(config), Some(path)) => assert!(
                matches!(config.get(path), Err(ConfigError::Reference { .. })),
                "{name}"
            ),
            (Err(ConfigError::Invalid(faults)), None) => {
                assert!(faults.iter().all(|fault| fault.line().is_some()), "{name}")
            }
            (other, _) => panic!("{name}: {other:?}"),
        }
    }
}

#[test]
fn nodes_reached_through_a_reference_still_get_their_config_file() {
    let setup = "mongod_config_file: {a: 1, b: 1}\nkind: standalone\ntopology: ${mongodb_setup.choices.one}\n\
                 choices: {one: [{cluster_type: '${mongodb_setup.kind}', config_file: {b: 2}}]}";
    let merged = Config::load(
        dir_with(&[("mongodb_setup.yml", setup)]).path(),
        &Library::empty(),
        None,
    )
    .unwrap()
    .get("mongodb_setup.topology.0.config_file")
    .unwrap();
    assert_eq!(merged.to_json(), json!({"a": 1, "b": 2}));
}
