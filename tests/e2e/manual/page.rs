//! The parts of a page of the manual.

use regex::Regex;

use crate::rig::shipped;

pub(crate) struct Block {
    pub(crate) language: String,
    pub(crate) text: String,
}

pub(crate) fn read(path: &str) -> String {
    std::fs::read_to_string(shipped(path)).unwrap()
}

fn fenced() -> Regex {
    Regex::new(r"(?ms)^ *```(\w*)\n(.*?)^ *```$").unwrap()
}

pub(crate) fn blocks(page: &str) -> Vec<Block> {
    let block = |found: regex::Captures| Block {
        language: found[1].to_owned(),
        text: found[2].to_owned(),
    };
    fenced().captures_iter(page).map(block).collect()
}

pub(super) fn without_blocks(page: &str) -> String {
    fenced().replace_all(page, "").into_owned()
}
