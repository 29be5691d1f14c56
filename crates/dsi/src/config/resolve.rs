//! Walks the layered tree for one read, following references as it meets them.

use indexmap::IndexSet;
use perflane_formats::did_you_mean;
use perflane_formats::yaml::{Map, Node, Value};

use super::template::{self, Expansion};
use super::{ConfigError, Source};

/// The limits of one read. Without them, nested references could expand exponentially.
const MAX_DEPTH: usize = 128;
const MAX_STEPS: usize = 1_000_000;
const MAX_TEXT: usize = 32 << 20;

/// The places in the tree that have merge rules of their own.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Root,
    MongodbSetup,
    Topology,
    /// A list of `mongod`, `mongos` or `configsvr` nodes.
    Members(&'static str),
    Member(&'static str),
    Elsewhere,
}

impl Place {
    fn in_topology(self) -> bool {
        matches!(self, Self::Topology | Self::Members(_) | Self::Member(_))
    }

    fn below(self, step: &str) -> Self {
        match (self, step) {
            (Self::Root, "mongodb_setup") => Self::MongodbSetup,
            (Self::MongodbSetup, "topology") => Self::Topology,
            (Self::Topology, "mongod") => Self::Members("mongod"),
            (Self::Topology, "mongos") => Self::Members("mongos"),
            (Self::Topology, "configsvr") => Self::Members("configsvr"),
            (Self::Topology, "config_file" | "rs_conf" | "rs_conf_member") => Self::Elsewhere,
            (Self::Topology, _) => Self::Topology,
            (Self::Members(kind), _) => Self::Member(kind),
            _ => Self::Elsewhere,
        }
    }
}

/// A value not yet resolved. Within a node's `config_file` or a set's `rs_conf` it lies over
/// others.
pub(super) struct View {
    top: Node,
    /// What `top` merges with if it is a map, highest first.
    below: Vec<Node>,
    place: Place,
    /// References are already followed, so any `${` left is text.
    followed: bool,
}

impl View {
    fn new(top: Node, place: Place) -> Self {
        Self {
            top,
            below: Vec::new(),
            place,
            followed: false,
        }
    }

    pub(super) fn top(&self) -> &Node {
        &self.top
    }

    fn layers(&self) -> impl Iterator<Item = &Node> {
        std::iter::once(&self.top).chain(&self.below)
    }
}

pub(super) struct Resolver<'a> {
    root: &'a Node,
    /// The strings being expanded and their paths, outermost first.
    chain: Vec<(String, Node)>,
    depth: usize,
    steps: usize,
    text: usize,
    trace: Option<IndexSet<Source>>,
}

type Result<T> = std::result::Result<T, ConfigError>;

impl<'a> Resolver<'a> {
    pub(super) fn new(root: &'a Node) -> Self {
        Self {
            root,
            chain: Vec::new(),
            depth: 0,
            steps: 0,
            text: 0,
            trace: None,
        }
    }

    /// Notes `source`, and from now on the target of every reference.
    pub(super) fn record(&mut self, source: Source) {
        self.trace.get_or_insert_default().insert(source);
    }

    pub(super) fn recorded(self) -> Vec<Source> {
        self.trace.into_iter().flatten().collect()
    }

    /// The value at `path` as it is written. References on the way there are followed.
    pub(super) fn find(&mut self, root: &Node, path: &str) -> Result<View> {
        let mut view = View::new(root.clone(), Place::Root);
        let mut walked = 0_usize;
        for step in path.split('.') {
            let parent = &path[..walked.saturating_sub(1)];
            view = self.follow(view, parent)?;
            view = self
                .child(&view, step)
                .ok_or_else(|| self.missing(&view, path, parent, step))?;
            walked += step.len() + 1;
        }
        Ok(view)
    }

    /// Follows references until the view is a scalar, a list or a map, whose contents stay as
    /// written.
    pub(super) fn follow(&mut self, mut view: View, path: &str) -> Result<View> {
        if view.followed {
            return Ok(view);
        }
        self.spend(view.top.as_str().map_or(0, str::len), &view.top, path)?;
        let below = std::mem::take(&mut view.below);
        let mut view = self.follow_top(view, path)?;
        for layer in below {
            if view.top.as_map().is_none() {
                break;
            }
            let layer = self.follow(View::new(layer, Place::Elsewhere), path)?;
            view.below.extend(layer.layers().cloned());
        }
        view.followed = true;
        Ok(view)
    }

    fn follow_top(&mut self, view: View, path: &str) -> Result<View> {
        let Some(source) = view.top.as_str().filter(|text| text.contains("${")) else {
            return Ok(view);
        };
        // Paths start at the root, so the same text always resolves to the same value.
        let circular = self
            .chain
            .iter()
            .any(|(_, node)| node.as_str() == Some(source));
        self.chain.push((path.to_owned(), view.top.clone()));
        let followed = if circular {
            Err(self.broken("the references go round in a circle".to_owned()))
        } else {
            self.deeper(&view.top, path, |resolver| resolver.expand(source, &view))
        };
        self.chain.pop();
        followed
    }

    fn expand(&mut self, source: &str, view: &View) -> Result<View> {
        let expansion = template::expand(source, |path| {
            let target = self.target(path)?;
            self.whole(target, path)
                .map(|value| template::python_str(&value))
        })?;
        match expansion {
            Expansion::Text(text) => Ok(View::new(
                Node::from(text).placed_at(&view.top),
                Place::Elsewhere,
            )),
            Expansion::Whole(path) => {
                let target = self.target(&path)?;
                let target = self.follow(target, &path)?;
                let place = if view.place.in_topology() {
                    view.place
                } else {
                    target.place
                };
                Ok(View { place, ..target })
            }
        }
    }

    fn target(&mut self, path: &str) -> Result<View> {
        let view = self.find(self.root, path).map_err(|error| match error {
            ConfigError::Missing { reason, .. } => self.broken(unresolved(path, &reason)),
            other => other,
        })?;
        if let Some(trace) = &mut self.trace {
            trace.insert(Source::of(path, &view.top));
        }
        Ok(view)
    }

    /// The key that a node or replica set always has, and the shared setting that it builds on.
    fn merged_key(&mut self, view: &View) -> Option<(&'static str, String)> {
        let kind = match view.place {
            Place::Member(kind) => kind,
            Place::Topology => {
                let written = View::new(view.top.get("cluster_type")?.clone(), Place::Elsewhere);
                match self.follow(written, "cluster_type").ok()?.top.as_str()? {
                    "standalone" => "mongod",
                    "replset" => return Some(("rs_conf", "${mongodb_setup.rs_conf}".to_owned())),
                    _ => return None,
                }
            }
            _ => return None,
        };
        Some((
            "config_file",
            format!("${{mongodb_setup.{kind}_config_file}}"),
        ))
    }

    /// `reference`, unless it leads to something other than a map. As in DSI, that contributes
    /// nothing.
    fn shared_map(&mut self, reference: String) -> Node {
        let node = Node::from(reference);
        match self.follow(View::new(node.clone(), Place::Elsewhere), "") {
            Ok(view) if view.top.as_map().is_none() => Node::empty_map(),
            _ => node,
        }
    }

    /// The keys of a followed map.
    pub(super) fn keys(&mut self, view: &View) -> Vec<String> {
        let merged = self.merged_key(view).map(|(key, _)| key);
        let written = view.layers().flat_map(Node::entries).map(|(key, _)| key);
        written
            .chain(merged)
            .collect::<IndexSet<_>>()
            .into_iter()
            .map(str::to_owned)
            .collect()
    }

    fn child(&mut self, view: &View, step: &str) -> Option<View> {
        let place = view.place.below(step);
        match view.top.value() {
            Value::List(items) => Some(View::new(items[index(step, items.len())?].clone(), place)),
            Value::Str(text) => {
                let letter = text.chars().nth(index(step, text.chars().count())?)?;
                Some(View::new(
                    Node::from(letter.to_string()).placed_at(&view.top),
                    place,
                ))
            }
            Value::Map(_) => {
                let mut layers: Vec<_> = view
                    .layers()
                    .filter_map(|layer| layer.get(step).cloned())
                    .collect();
                if matches!(step, "config_file" | "rs_conf")
                    && let Some((_, shared)) = self.merged_key(view).filter(|(key, _)| *key == step)
                {
                    layers.retain(|layer| !layer.is_null());
                    layers.push(self.shared_map(shared).placed_at(&view.top));
                }
                let mut layers = layers.into_iter();
                Some(View {
                    top: layers.next()?,
                    below: layers.collect(),
                    place,
                    followed: false,
                })
            }
            _ => None,
        }
    }

    /// The view with every reference in it resolved.
    pub(super) fn whole(&mut self, view: View, path: &str) -> Result<Node> {
        let view = self.follow(view, path)?;
        self.children(&view, path, Self::whole)
    }

    /// The view with whatever cannot be resolved left as written.
    pub(super) fn partial(&mut self, view: View, path: &str) -> Result<Node> {
        let written = view.top.clone();
        match self.follow(view, path) {
            Ok(view) => self.children(&view, path, Self::partial),
            Err(ConfigError::Reference { .. }) => Ok(written),
            Err(error) => Err(error),
        }
    }

    fn children(
        &mut self,
        view: &View,
        path: &str,
        resolve: fn(&mut Self, View, &str) -> Result<Node>,
    ) -> Result<Node> {
        let steps = match view.top.value() {
            Value::List(items) => (0..items.len()).map(|index| index.to_string()).collect(),
            Value::Map(_) => self.keys(view),
            _ => return Ok(view.top.clone()),
        };
        let mut resolved = Map::with_capacity(steps.len());
        for step in steps {
            if let Some(child) = self.child(view, &step) {
                let path = format!("{path}.{step}");
                self.spend(step.len(), &view.top, &path)?;
                let value =
                    self.deeper(&view.top, &path, |resolver| resolve(resolver, child, &path))?;
                resolved.insert(step, value);
            }
        }
        let node = if view.top.as_list().is_some() {
            Node::list(resolved.into_values())
        } else {
            resolved.into()
        };
        Ok(node.placed_at(&view.top))
    }

    fn deeper<T>(
        &mut self,
        node: &Node,
        path: &str,
        then: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if self.depth == MAX_DEPTH {
            let excess = format!("contains itself, or is more than {MAX_DEPTH} levels deep,");
            return Err(too_large(node, path, excess));
        }
        self.depth += 1;
        let result = then(self);
        self.depth -= 1;
        result
    }

    fn spend(&mut self, text: usize, node: &Node, path: &str) -> Result<()> {
        self.steps += 1;
        self.text += text;
        if self.steps > MAX_STEPS || self.text > MAX_TEXT {
            let excess = format!(
                "passes the limit of {MAX_STEPS} steps or {} MiB of text",
                MAX_TEXT >> 20
            );
            return Err(too_large(node, path, excess));
        }
        Ok(())
    }

    fn broken(&self, cause: String) -> ConfigError {
        let chain = self
            .chain
            .iter()
            .map(|(path, node)| Source::of(path, node))
            .collect();
        ConfigError::Reference { cause, chain }
    }

    fn missing(&mut self, view: &View, path: &str, parent: &str, step: &str) -> ConfigError {
        let reason = match view.top.value() {
            Value::Map(_) if parent.is_empty() => format!(
                "there is no module `{step}`{}",
                did_you_mean(step, self.keys(view))
            ),
            Value::Map(_) if step == "out" => format!("the stage `{parent}` has not run yet"),
            Value::Map(_) => format!(
                "`{parent}` has no key `{step}`{}",
                did_you_mean(step, self.keys(view))
            ),
            Value::List(items) => format!(
                "`{parent}` is a list of {} and has no item `{step}`",
                items.len()
            ),
            Value::Null => format!("`{parent}` is null"),
            _ => format!("`{parent}` is a single value, with no `{step}` in it"),
        };
        ConfigError::Missing {
            path: path.to_owned(),
            reason,
        }
    }
}

fn too_large(node: &Node, path: &str, excess: String) -> ConfigError {
    // The path of a value that contains itself repeats without end.
    let path: Vec<_> = path.split('.').take(8).collect();
    ConfigError::TooLarge {
        at: Source::of(&path.join("."), node),
        excess,
    }
}

fn unresolved(path: &str, reason: &str) -> String {
    let hint = if path.contains('.') {
        String::new()
    } else {
        format!("; for a shell variable, write `${{$}}{{{path}}}`")
    };
    format!("cannot resolve `${{{path}}}`: {reason}{hint}")
}

/// A position among `length` items; a negative one counts from the end.
fn index(step: &str, length: usize) -> Option<usize> {
    let index = step.parse::<isize>().ok()?;
    let from_start = usize::try_from(index)
        .ok()
        .or_else(|| length.checked_add_signed(index))?;
    (from_start < length).then_some(from_start)
}
