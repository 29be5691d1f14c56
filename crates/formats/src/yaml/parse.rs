//! Builds the tree from the parser's events.

use std::collections::HashMap;
use std::sync::Arc;

use serde_saphyr::granit_parser::{ErrorKind, Event, Options, Parser, ScalarStyle, StrInput, Tag};

use super::{MAX_BYTES, MAX_DEPTH, MAX_NODES, Map, Node, RepeatedKeys, Value};
use crate::error::Error;
use crate::text;

/// Parses one document; `file` is the name that errors give. Empty text is null.
pub fn parse(source: &str, file: &str, repeated: RepeatedKeys) -> Result<Node, Error> {
    if source.len() > MAX_BYTES {
        return Err(Error::new(file, text::too_large(MAX_BYTES as u64)));
    }
    let mut options = Options::default();
    options.set_emit_comments(false);
    // PyYAML adds no newline to a block that ends the file without one.
    options.block_scalar_eof_without_line_feed = true;
    let mut builder = Builder {
        events: Parser::new_from_str_with_options(source.trim_start_matches('\u{feff}'), options),
        file: file.into(),
        repeated,
        line: 1,
        anchors: HashMap::new(),
        used: Size::default(),
    };
    builder.document()
}

/// How large a tree is with its aliases expanded. They are shared here, but whoever walks it pays.
#[derive(Clone, Copy, Default)]
struct Size {
    nodes: usize,
    bytes: usize,
    /// The deepest level reached.
    depth: usize,
}

struct Builder<'a> {
    events: Parser<'a, StrInput<'a>>,
    file: Arc<str>,
    repeated: RepeatedKeys,
    /// The line of the latest event.
    line: usize,
    anchors: HashMap<usize, (Node, Size)>,
    used: Size,
}

impl<'a> Builder<'a> {
    fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::at(&self.file, self.line, cause)
    }

    fn next(&mut self) -> Result<Event<'a>, Error> {
        match self.events.next_event() {
            Some(Ok((event, span))) => {
                self.line = span.start.line();
                Ok(event)
            }
            Some(Err(error)) => {
                // The parser looks ahead through brackets, and so meets its own limit before ours.
                let cause = match error.kind() {
                    ErrorKind::RecursionLimitExceeded => {
                        format!("the file is nested deeper than the limit of {MAX_DEPTH} levels")
                    }
                    _ => format!("not valid YAML: {}", error.info()),
                };
                Err(Error::at(&self.file, error.marker().line(), cause))
            }
            None => Err(self.error("not valid YAML: the file ends too early")),
        }
    }

    fn document(&mut self) -> Result<Node, Error> {
        let mut root = None;
        loop {
            match self.next()? {
                Event::StreamEnd { .. } => {
                    return Ok(root.unwrap_or_else(|| self.place(Node::null(), 1)));
                }
                Event::DocumentStart { .. } if root.is_some() => {
                    return Err(
                        self.error("a second document begins here, but a file may hold only one")
                    );
                }
                event if event.is_node() => root = Some(self.node(event, 0)?),
                _ => {}
            }
        }
    }

    fn place(&self, mut node: Node, line: usize) -> Node {
        node.file = Some(self.file.clone());
        node.line = u32::try_from(line).unwrap_or(u32::MAX);
        node
    }

    fn spend(&mut self, nodes: usize, bytes: usize, depth: usize) -> Result<(), Error> {
        self.used.nodes += nodes;
        self.used.bytes += bytes;
        self.used.depth = self.used.depth.max(depth);
        let excess = if depth > MAX_DEPTH {
            format!("is nested deeper than the limit of {MAX_DEPTH} levels")
        } else if self.used.nodes > MAX_NODES {
            format!("holds more than the limit of {MAX_NODES} values")
        } else if self.used.bytes > MAX_BYTES {
            format!(
                "holds more than the limit of {} MiB of text",
                MAX_BYTES >> 20
            )
        } else {
            return Ok(());
        };
        Err(self.error(format!("the file, with any aliases expanded, {excess}")))
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Node, Error> {
        let (line, before) = (self.line, self.used);
        self.used.depth = depth;
        self.spend(1, event.scalar().map_or(0, |(text, _)| text.len()), depth)?;
        let node = match &event {
            Event::Alias { anchor_id, .. } => self.alias(*anchor_id, depth)?,
            Event::Scalar {
                value, style, tag, ..
            } => self.scalar(value, *style, tag.as_deref())?,
            Event::SequenceStart { tag, .. } => {
                self.expect_tag(tag.as_deref(), "seq")?;
                self.list(depth)?
            }
            Event::MappingStart { tag, .. } => {
                self.expect_tag(tag.as_deref(), "map")?;
                self.map(depth)?
            }
            _ => return Err(self.error("not valid YAML: expected a value")),
        };
        let node = self.place(node, line);
        if let Some(anchor) = event.anchor_id() {
            let size = Size {
                nodes: self.used.nodes - before.nodes,
                bytes: self.used.bytes - before.bytes,
                depth: self.used.depth - depth,
            };
            self.anchors.insert(anchor, (node.clone(), size));
        }
        self.used.depth = self.used.depth.max(before.depth);
        Ok(node)
    }

    fn alias(&mut self, anchor: usize, depth: usize) -> Result<Node, Error> {
        let Some((node, size)) = self.anchors.get(&anchor).cloned() else {
            return Err(self.error("an alias may not stand inside the value that it names"));
        };
        self.spend(size.nodes, size.bytes, depth + size.depth)?;
        Ok(node)
    }

    fn expect_tag(&self, tag: Option<&Tag>, expected: &str) -> Result<(), Error> {
        match tag {
            Some(tag) if tag.core_suffix() != Some(expected) => Err(self.error(format!(
                "the tag `{}` is not supported; put text that begins with `!` in quotes",
                tag.original()
            ))),
            _ => Ok(()),
        }
    }

    fn scalar(&self, text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Node, Error> {
        let kind = match tag.and_then(Tag::core_suffix) {
            Some(kind @ ("int" | "float" | "bool" | "null")) => kind,
            _ if tag.is_none() && matches!(style, ScalarStyle::Plain { .. }) => {
                return Ok(Node::plain(text));
            }
            _ => return self.expect_tag(tag, "str").map(|()| text.into()),
        };
        let node = Node::plain(text);
        match (kind, node.value()) {
            ("int", Value::Int(_))
            | ("float", Value::Float(_))
            | ("bool", Value::Bool(_))
            | ("null", Value::Null) => Ok(node),
            _ => match text.parse::<f64>() {
                Ok(number) if kind == "float" => Ok(number.into()),
                _ => Err(self.error(format!("{} is not a valid !!{kind}", node.describe()))),
            },
        }
    }

    fn list(&mut self, depth: usize) -> Result<Node, Error> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd { .. } => return Ok(items.into()),
                event => items.push(self.node(event, depth + 1)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<Node, Error> {
        let (mut own, mut inherited) = (Map::new(), Map::new());
        loop {
            let event = self.next()?;
            if matches!(event, Event::MappingEnd { .. }) {
                break;
            }
            let merges = matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            let key = self.node(event, depth + 1)?;
            let event = self.next()?;
            let mut value = self.node(event, depth + 1)?.placed_at(&key);
            value.key_is_not_text = key.raw.is_some();
            if merges {
                inherit(&mut inherited, &value)?;
            } else {
                self.add(&mut own, &key, value)?;
            }
        }
        if inherited.is_empty() {
            own.shrink_to_fit();
            return Ok(own.into());
        }
        inherited.extend(own);
        Ok(inherited.into())
    }

    fn add(&self, entries: &mut Map, key: &Node, value: Node) -> Result<(), Error> {
        let Some(name) = key.text() else {
            return Err(key.error(format!("expected a key, found {}", key.describe())));
        };
        match entries.insert(name, value) {
            Some(first) if self.repeated == RepeatedKeys::Refuse => Err(key.error(format!(
                "the key {} is repeated; it first appears on line {}",
                key.describe(),
                first.line
            ))),
            _ => Ok(()),
        }
    }
}

/// Takes in the value of a `<<` key. In a list of maps the earlier ones win.
fn inherit(inherited: &mut Map, value: &Node) -> Result<(), Error> {
    for source in value
        .as_list()
        .unwrap_or(std::slice::from_ref(value))
        .iter()
        .rev()
    {
        let Some(entries) = source.as_map() else {
            return Err(value.error(format!(
                "`<<` takes a map or a list of maps, found {}",
                source.describe()
            )));
        };
        inherited.extend(entries.clone());
    }
    Ok(())
}
