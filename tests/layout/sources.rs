//! The workspace's crates and their files.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use walkdir::WalkDir;

pub(crate) struct Source {
    /// Relative to the folder that was read.
    pub(crate) path: String,
    pub(crate) text: String,
}

pub(crate) struct Crate {
    /// Without `perflane-`.
    pub(crate) name: String,
    pub(crate) src: PathBuf,
    /// The crates of the workspace that it or its tests depend on, sorted.
    pub(crate) dependencies: Vec<String>,
}

/// The Rust files under `folder`, which is absolute or relative to the workspace.
pub(crate) fn rust_files(folder: impl AsRef<Path>) -> Vec<Source> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let entries = WalkDir::new(&folder).sort_by_file_name().into_iter();
    let files = entries.map(|entry| entry.unwrap().into_path());
    let read = |file: PathBuf| Source {
        path: file.strip_prefix(&folder).unwrap().display().to_string(),
        text: fs::read_to_string(&file).unwrap(),
    };
    let is_rust = |file: &PathBuf| file.extension().is_some_and(|ending| ending == "rs");
    let sources: Vec<_> = files.filter(is_rust).map(read).collect();
    assert!(!sources.is_empty(), "{} has no Rust", folder.display());
    sources
}

/// Sorted by name.
pub(crate) fn crates() -> Vec<Crate> {
    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--format-version=1", "--no-deps", "--offline"])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let name = |of: &Value| of["name"].as_str().unwrap().replace("perflane-", "");
    let describe = |package: &Value| {
        let all = package["dependencies"].as_array().unwrap().iter();
        let own = all.filter(|dependency| dependency["path"].is_string());
        let mut dependencies: Vec<_> = own.map(name).collect();
        dependencies.sort();
        dependencies.dedup();
        Crate {
            name: name(package),
            src: Path::new(package["manifest_path"].as_str().unwrap()).with_file_name("src"),
            dependencies,
        }
    };
    let packages = metadata["packages"].as_array().unwrap();
    let mut crates: Vec<_> = packages.iter().map(describe).collect();
    crates.sort_by(|a, b| a.name.cmp(&b.name));
    crates
}
