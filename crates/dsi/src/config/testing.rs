//! What the tests of configuration, parsers and analysis share.

use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use crate::config::library::shipped;
use crate::config::{Config, write_file};

/// A path in the corpus of DSI's own answers, or nothing if there is no corpus.
pub(crate) fn corpus(path: &str) -> Option<PathBuf> {
    Some(crate::skip::corpus("dsi")?.join(path))
}

/// The name and directory of each case of one kind.
pub(crate) fn cases(kind: &str) -> Vec<(String, PathBuf)> {
    let entries = corpus(kind)
        .into_iter()
        .flat_map(|dir| fs::read_dir(dir).unwrap().flatten());
    let mut cases: Vec<_> = entries
        .map(|entry| (entry.file_name().into_string().unwrap(), entry.path()))
        .collect();
    cases.sort();
    cases
}

pub(crate) fn expected(case: &Path) -> serde_json::Value {
    serde_json::from_slice(&fs::read(case.join("expected.json")).unwrap()).unwrap()
}

pub(crate) fn copy_files(from: &Path, to: &Path) {
    for entry in fs::read_dir(from).unwrap().flatten() {
        write_file(
            &to.join(entry.file_name()),
            &fs::read(entry.path()).unwrap(),
        )
        .unwrap();
    }
}

pub(crate) fn dir_with(files: &[(&str, &str)]) -> TempDir {
    let dir = TempDir::new().unwrap();
    files
        .iter()
        .for_each(|(name, text)| write_file(&dir.path().join(name), text.as_bytes()).unwrap());
    dir
}

/// A directory's configuration over the shipped defaults.
pub(crate) fn load(dir: &TempDir) -> Config {
    Config::load(dir.path(), &shipped(None), None).unwrap()
}

pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// `bytes` with a few of them changed, and sometimes cut short.
pub(crate) fn damaged(bytes: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    let byte = prop_oneof![
        any::<u8>(),
        prop::sample::select(b"\0\xff\x7f\n-9e".to_vec())
    ];
    (
        prop::collection::vec((any::<Index>(), byte), 1..4),
        prop::option::weighted(0.2, any::<Index>()),
    )
        .prop_map(move |(changes, cut)| {
            let mut bytes = bytes.clone();
            changes
                .into_iter()
                .for_each(|(at, byte)| *at.get_mut(&mut bytes) = byte);
            bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(bytes.len())));
            bytes
        })
}
