//! API tokens: the file that lists them, and what each may do.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use perflane_formats::yaml::Node;
use perflane_formats::{Error, did_you_mean};
use perflane_scheduler::LaneName;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::rate::Allowance;
use crate::intake::Submitter;
use crate::secrets::read_secret_file;

const KEYS: [&str; 6] = ["name", "role", "lanes", "token", "sha256", "rate"];
const SHORTEST_TOKEN: usize = 16;
/// Requests a minute that change something.
const USUAL_RATE: u32 = 600;
/// Every waiting `submit` reads, so reads are allowed this many times as often.
const READS_PER_CHANGE: u32 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Read,
    Submit,
    Admin,
}

/// The holder of one token. Only the token's hash is kept.
pub(super) struct Holder {
    pub(super) submitter: Submitter,
    pub(super) changes: Allowance,
    pub(super) reads: Allowance,
    roles: Vec<Role>,
    hash: [u8; 32],
}

impl Holder {
    pub(super) fn is(&self, role: Role) -> bool {
        self.roles.contains(&role) || self.roles.contains(&Role::Admin)
    }
}

pub struct Tokens(Vec<Arc<Holder>>);

impl Tokens {
    /// No error quotes the file: any part of a mistyped line could be a token.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let root = read_secret_file(path)?;
        let entries = root.get("tokens").map_or(&[][..], Node::items);
        if entries.is_empty() || root.entries().count() > 1 {
            return Err(root.error("the file must hold only `tokens`, a list of at least one"));
        }
        let (mut names, mut hashes, mut holders) = (HashSet::new(), HashSet::new(), Vec::new());
        for entry in entries {
            let holder = holder(entry)?;
            if !names.insert(holder.submitter.name.clone()) || !hashes.insert(holder.hash) {
                return Err(entry.error("an earlier entry has the same name or the same token"));
            }
            holders.push(Arc::new(holder));
        }
        Ok(Self(holders))
    }

    /// Takes the same time whichever token matches, and however nearly.
    pub(super) fn holder_of(&self, token: &[u8]) -> Option<Arc<Holder>> {
        let hash = Sha256::digest(token);
        let matching = |holder: &&Arc<Holder>| bool::from(holder.hash[..].ct_eq(&hash[..]));
        let found: Vec<_> = self.0.iter().filter(matching).collect();
        found.first().copied().cloned()
    }
}

/// Compares in a time that tells neither the content of `secret` nor its length.
pub(super) fn same_secret(given: &[u8], secret: &str) -> bool {
    Sha256::digest(given)[..]
        .ct_eq(&Sha256::digest(secret)[..])
        .into()
}

fn holder(entry: &Node) -> Result<Holder, Error> {
    if let Some((key, value)) = entry.entries().find(|(key, _)| !KEYS.contains(key)) {
        let (hint, keys) = (did_you_mean(key, KEYS), KEYS.join(", "));
        return Err(value.error(format!("unknown key{hint} (the keys are {keys})")));
    }
    let name = entry.get("name").and_then(Node::text);
    let name = name.filter(|name| perflane_fleet::build_file::check_name(name).is_ok());
    let name = name.ok_or_else(|| entry.error("a token needs a `name`"))?;
    let roles = words(entry, "role")?.unwrap_or_default();
    let roles = roles.iter().map(|role| match role.as_str() {
        "read" => Some(Role::Read),
        "submit" => Some(Role::Submit),
        "admin" => Some(Role::Admin),
        _ => None,
    });
    let roles = roles.collect::<Option<Vec<_>>>().filter(|r| !r.is_empty());
    let roles = roles.ok_or_else(|| entry.error("`role` must be read, submit or admin"))?;
    let lanes = words(entry, "lanes")?;
    if lanes.is_some() && roles == [Role::Read] {
        return Err(
            entry.error("`lanes` limits where a token submits and steers, not what it reads")
        );
    }
    let rate = entry.get("rate").map_or(Ok(USUAL_RATE), |rate| {
        let number = rate.to::<u32>().ok().filter(|rate| *rate > 0);
        number.ok_or_else(|| rate.error("`rate` must be a number of requests a minute, above 0"))
    })?;
    Ok(Holder {
        submitter: Submitter {
            name: Some(name),
            lanes: lanes.map(|lanes| lanes.into_iter().map(LaneName).collect()),
        },
        changes: Allowance::per_minute(rate),
        reads: Allowance::per_minute(rate.saturating_mul(READS_PER_CHANGE)),
        roles,
        hash: hash(entry)?,
    })
}

/// One word or a list of them.
fn words(entry: &Node, key: &str) -> Result<Option<Vec<String>>, Error> {
    let read = |node: &Node| {
        let items = node.as_list().unwrap_or(std::slice::from_ref(node));
        let words: Option<Vec<_>> = items.iter().map(Node::text).collect();
        let words = words.filter(|words| !words.is_empty());
        words.ok_or_else(|| node.error(format!("`{key}` must be a name or a list of names")))
    };
    entry.get(key).map(read).transpose()
}

fn hash(entry: &Node) -> Result<[u8; 32], Error> {
    let text = |node: &Node| node.text().unwrap_or_default();
    match (entry.get("token"), entry.get("sha256")) {
        (Some(node), None) => {
            let token = text(node);
            if token.len() < SHORTEST_TOKEN || !token.bytes().all(|b| b.is_ascii_graphic()) {
                return Err(node.error(format!(
                    "`token` must be at least {SHORTEST_TOKEN} ASCII characters without spaces; \
                     `openssl rand -hex 32` makes one"
                )));
            }
            Ok(Sha256::digest(token).into())
        }
        (None, Some(node)) => {
            let mut hash = [0; 32];
            let decoded = hex::decode_to_slice(text(node), &mut hash);
            decoded.map_err(|_| node.error("`sha256` must be 64 hexadecimal digits"))?;
            match hash[..] == Sha256::digest("")[..] {
                true => Err(node.error("this is the hash of an empty token")),
                false => Ok(hash),
            }
        }
        _ => Err(entry.error("give either `token` or its `sha256`")),
    }
}
