//! The links between the manual's pages, and from them into the checkout.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use super::page;
use crate::rig::shipped;

fn pages_below(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|e| e.unwrap().path());
    let paths = paths.flat_map(|path| match path.is_dir() {
        true => pages_below(&path),
        false => vec![path],
    });
    paths
        .filter(|path| path.extension().is_some_and(|ending| ending == "md"))
        .collect()
}

fn prose(path: &Path) -> String {
    page::without_blocks(&fs::read_to_string(path).unwrap())
}

/// The anchors that GitHub and GitLab give to a page's headings.
fn anchors(path: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase();
        let is_dropped = |c: char| !c.is_alphanumeric() && !" -_".contains(c);
        words.replace(is_dropped, "").replace(' ', "-")
    };
    let text = prose(path);
    let headings = text.lines().filter(|line| line.starts_with('#'));
    headings.map(anchor).collect()
}

#[test]
fn every_relative_link_resolves_and_every_page_is_linked_to() {
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([^)]*))?\)").unwrap();
    let pages = pages_below(Path::new(&shipped("docs")));
    let (mut linked, mut faults) = (BTreeSet::new(), Vec::new());
    for from in pages.iter().chain([&PathBuf::from(shipped("README.md"))]) {
        for found in link.captures_iter(&prose(from)) {
            let to = match &found[1] {
                "" => from.clone(),
                path => from.parent().unwrap().join(path),
            };
            let is_there = |anchor: regex::Match| anchors(&to).iter().any(|a| a == anchor.as_str());
            if !to.exists() || !found.get(2).is_none_or(is_there) {
                faults.push(format!("{}: {}", from.display(), &found[0]));
            } else if to != *from {
                linked.insert(to.canonicalize().unwrap());
            }
        }
    }
    for page in pages {
        if !linked.contains(&page.canonicalize().unwrap()) {
            faults.push(format!("nothing links to {}", page.display()));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
