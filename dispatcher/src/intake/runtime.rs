//! The content of `runtime.yml`.

use std::collections::BTreeMap;

use perflane_dsi::config::escape_node;
use perflane_fleet::artifacts::Digest;
use perflane_fleet::build_file::BuildFile;
use perflane_fleet::records::BuildDetail;
use perflane_formats::yaml::Node;

use super::supplied::sanitize;
use super::{PairedWith, Submission};
use crate::error::Error;

pub(crate) const BINARY_KEY: &str = BuildDetail::BINARY_KEY;
const DEEPEST_SET_KEY: usize = 16;

pub(super) fn of_build(file: &BuildFile, submission: &Submission) -> Result<Node, Error> {
    let runtime = without_binary(file, submission)?;
    Ok(with_binary(runtime, submission.binary.as_ref()))
}

/// What the base changes overrides all else.
pub(super) fn of_base(
    file: &BuildFile,
    submission: &Submission,
    against: &PairedWith,
    binary: Option<&Digest>,
) -> Result<Node, Error> {
    let mut runtime = without_binary(file, submission)?;
    if let Some(revision) = &against.revision {
        runtime.insert("revision", sanitize(revision));
    }
    set_all(&mut runtime, &against.set)?;
    Ok(with_binary(runtime, binary))
}

/// The build's own fields are never references, and the build file's `runtime` overrides what a
/// webhook supplies.
fn without_binary(file: &BuildFile, submission: &Submission) -> Result<Node, Error> {
    let fields = Node::from_serialize(&submission.origin.sanitize().over(file.origin.clone()))?;
    let given = fields.entries().filter(|(_, value)| !value.is_null());
    let mut runtime = Node::map(given.map(|(key, value)| (key, escape_node(value))));
    runtime.merge(&submission.supplied.runtime());
    runtime.merge(&file.runtime);
    if file.build.is_some() {
        runtime.insert(BINARY_KEY, BuildDetail::BINARY_TO_BUILD);
    }
    set_all(&mut runtime, &submission.set)?;
    Ok(runtime)
}

fn set_all(runtime: &mut Node, values: &BTreeMap<String, String>) -> Result<(), Error> {
    for (key, text) in values {
        if key.split('.').any(str::is_empty) || key.split('.').count() > DEEPEST_SET_KEY {
            return Err(Error::Request(format!(
                "`{key}` cannot be a key of `runtime`"
            )));
        }
        // Typed only where nothing is lost by it: `8` is a number, `0123` and `1.10` stay text.
        let typed = Node::from(Node::plain(text).value().clone());
        match typed.text().as_ref() == Some(text) {
            true => runtime.set(key, typed),
            false => runtime.set(key, text.as_str()),
        }
    }
    Ok(())
}

fn with_binary(mut runtime: Node, binary: Option<&Digest>) -> Node {
    if let Some(digest) = binary {
        // Each worker puts the path of its own copy in its place.
        runtime.insert(BINARY_KEY, format!("uploads/{digest}"));
    }
    runtime
}
