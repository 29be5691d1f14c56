//! The rules, applied to this workspace.

use crate::graph::Graph;
use crate::sources::{Source, crates, rust_files};

/// The lowest layer comes first. `skip` is `tests/e2e/skip.rs`.
const DSI_LAYERS: &[&[&str]] = &[
    &["skip"],
    &["base"],
    &["config"],
    &["host", "reports"],
    &["provider"],
    &["runtime"],
    &["services", "stages"],
    &["lifecycle"],
    &["tests"],
];

const FLEET_LAYERS: &[&[&str]] = &[
    &["skip"],
    &["base"],
    &["ports"],
    &["records"],
    &["files"],
    &["ops"],
];

const DEPENDENCIES: &[(&str, &str)] = &[
    ("aws", "dsi fleet scheduler"),
    ("dispatcher", "dsi fleet formats scheduler stats"),
    ("dsi", "formats"),
    ("fleet", "formats scheduler stats"),
    ("formats", ""),
    ("load", "formats"),
    (
        "perflane",
        "aws dispatcher dsi fleet formats load scheduler stats worker",
    ),
    ("scheduler", "formats"),
    ("stats", ""),
    ("worker", "dsi fleet formats scheduler stats"),
];

/// The files of perflane-dsi that may name MongoDB outside its service, each with the reason.
const MAY_NAME_MONGODB: &[(&str, &str)] = &[
    ("base/released.rs", "released lists of DSI's names"),
    ("base/stage.rs", "the released `Stage::MongodbSetup`"),
    ("config/resolve.rs", "DSI's merge rules"),
    ("services/mod.rs", "where services are chosen"),
    ("tests/mod.rs", "declares the folder of its tests"),
];

#[track_caller]
fn assert_none(rule: &str, faults: impl IntoIterator<Item = String>) {
    let faults = Vec::from_iter(faults);
    assert!(faults.is_empty(), "{rule}:\n{}", faults.join("\n"));
}

fn in_every_crate(check: fn(&Graph) -> Vec<String>) -> impl Iterator<Item = String> {
    crates().into_iter().flat_map(move |one| {
        let faults = check(&Graph::new(&rust_files(&one.src))).into_iter();
        faults.map(move |fault| format!("{}: {fault}", one.name))
    })
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let faults = in_every_crate(Graph::imports_in_circles);
    assert_none("these imports form circles", faults);
}

#[test]
fn no_module_imports_through_the_root_of_its_crate() {
    let faults = in_every_crate(Graph::imports_through_root);
    assert_none("import these from the module that defines them", faults);
}

#[test]
fn the_folders_of_dsi_import_only_lower_layers() {
    let faults = Graph::new(&rust_files("crates/dsi/src")).breaches_of(DSI_LAYERS);
    assert_none("these break DSI_LAYERS", faults);
}

#[test]
fn the_folders_of_fleet_import_only_lower_layers() {
    let faults = Graph::new(&rust_files("crates/fleet/src")).breaches_of(FLEET_LAYERS);
    assert_none("these break FLEET_LAYERS", faults);
}

#[test]
fn crates_depend_on_each_other_as_listed() {
    let found = crates().into_iter();
    let found = found.map(|one| (one.name, one.dependencies.join(" ")));
    let listed = DEPENDENCIES.iter();
    let listed = listed.map(|(name, on)| (name.to_string(), on.to_string()));
    assert_eq!(Vec::from_iter(found), Vec::from_iter(listed));
}

#[test]
fn dsi_names_mongodb_only_in_its_service_and_the_listed_files() {
    let mut naming = rust_files("crates/dsi/src");
    naming.retain(|Source { path, text }| {
        !path.contains("/mongodb/") && text.to_lowercase().contains("mongo")
    });
    let naming = Vec::from_iter(naming.iter().map(|source| source.path.as_str()));
    let listed = Vec::from_iter(MAY_NAME_MONGODB.iter().map(|(path, _)| *path));
    let new = naming.iter().filter(|path| !listed.contains(path));
    let stale = listed.iter().filter(|path| !naming.contains(path));
    assert_none(
        "these differ from MAY_NAME_MONGODB",
        (new.map(|path| format!("{path} names MongoDB")))
            .chain(stale.map(|path| format!("{path} no longer does"))),
    );
}

#[test]
fn the_rules_of_trends_know_no_store_runtime_or_api() {
    let sources = rust_files("dispatcher/src/trends/rules");
    let faults = sources.iter().flat_map(|Source { path, text }| {
        let words = ["Fleet", "tokio", "Dispatcher", "utoipa"].into_iter();
        let named = words.filter(|word| text.contains(word));
        named.map(move |word| format!("{path} names {word}"))
    });
    assert_none("the rules of trends must stay pure", faults);
}

#[test]
fn tests_are_skipped_only_through_one_file() {
    let announcement = concat!("println!(\"", "skipped");
    let folders = ["tests", "src", "crates", "dispatcher", "worker"];
    let mut sources = Vec::from_iter(folders.into_iter().flat_map(rust_files));
    sources.retain(|Source { path, text }| {
        path != "e2e/skip.rs" && !path.contains("/benches/") && text.contains(announcement)
    });
    let faults = sources.into_iter().map(|source| source.path);
    assert_none("use tests/e2e/skip.rs in these", faults);
}
