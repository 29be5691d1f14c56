//! Lays overrides over module files, and both over the defaults.

use perflane_formats::yaml::{Map, Node};

/// Maps merge key by key, a list may be a patch, and otherwise the highest value wins, even null.
pub(super) fn combine(over: Option<&Node>, file: Option<&Node>, default: Option<&Node>) -> Node {
    let mut present = [over, file, default].into_iter().flatten();
    match (present.next(), present.next()) {
        (Some(top), Some(_)) if top.as_map().is_some() => {
            merge_maps(over, file, default).placed_at(top)
        }
        (Some(top), Some(below)) if over.is_some_and(is_patch) => patch_list(top, below),
        (top, _) => top.cloned().unwrap_or_default(),
    }
}

/// Keys keep the order of the file, which is the order of the commands in a hook.
fn merge_maps(over: Option<&Node>, file: Option<&Node>, default: Option<&Node>) -> Node {
    let mut merged = Map::new();
    for (key, _) in [file, over, default]
        .into_iter()
        .flatten()
        .flat_map(Node::entries)
    {
        if !merged.contains_key(key) {
            let [over, file, default] = [over, file, default].map(|layer| layer?.get(key));
            merged.insert(key.to_owned(), combine(over, file, default));
        }
    }
    merged.into()
}

/// A list with an item left blank, at any depth, changes the list below it item by item.
fn is_patch(list: &Node) -> bool {
    fn holds_patch(node: &Node) -> bool {
        is_patch(node) || node.entries().any(|(_, value)| holds_patch(value))
    }
    list.items()
        .iter()
        .any(|item| item.is_null() || holds_patch(item))
}

fn patch_list(patch: &Node, base: &Node) -> Node {
    let Some(base) = base.as_list() else {
        return patch.clone();
    };
    let mut items = base.to_vec();
    for (index, change) in patch
        .items()
        .iter()
        .enumerate()
        .filter(|(_, change)| !change.is_null())
    {
        match base.get(index) {
            Some(old) => items[index] = combine(Some(change), Some(old), None),
            None => items.push(change.clone()),
        }
    }
    Node::from(items).placed_at(patch)
}
