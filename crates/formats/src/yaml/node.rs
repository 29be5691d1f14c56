use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;

use super::scalar;
use crate::error::Error;

/// The entries of a map, in file order.
pub type Map = IndexMap<String, Node>;

/// What a node holds. Clones share their contents.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Str(Arc<str>),
    List(Arc<Vec<Node>>),
    Map(Arc<Map>),
}

/// A value and where it was written. Nodes are equal when their values are.
///
/// Build one with `Node::from(..)`, [`Node::map`] or [`Node::list`].
#[derive(Clone, Default)]
pub struct Node {
    pub(super) value: Value,
    /// How an unquoted scalar was written, if YAML 1.1 does not take it for text.
    pub(super) raw: Option<Arc<str>>,
    pub(super) file: Option<Arc<str>>,
    /// From 1; 0 when the node is from no file.
    pub(super) line: u32,
    pub(super) key_is_not_text: bool,
}

impl Node {
    pub fn null() -> Self {
        Self::default()
    }

    pub fn empty_map() -> Self {
        Map::new().into()
    }

    pub fn map<K: Into<String>, V: Into<Node>>(entries: impl IntoIterator<Item = (K, V)>) -> Self {
        let entries = entries
            .into_iter()
            .map(|(key, value)| (key.into(), value.into()));
        entries.collect::<Map>().into()
    }

    pub fn list<V: Into<Node>>(items: impl IntoIterator<Item = V>) -> Self {
        items
            .into_iter()
            .map(Into::into)
            .collect::<Vec<Node>>()
            .into()
    }

    /// What `text` means unquoted in a file: `no` is false, `010` is 8, `abc` is text.
    pub fn plain(text: &str) -> Self {
        match scalar::resolve(text) {
            Some(value) => Self {
                value,
                raw: Some(text.into()),
                ..Self::default()
            },
            None => text.into(),
        }
    }

    pub fn value(&self) -> &Value {
        &self.value
    }

    pub fn file(&self) -> Option<&str> {
        self.file.as_deref()
    }

    /// The line, from 1. For a value in a map it is the line of the key.
    pub fn line(&self) -> Option<usize> {
        (self.line > 0).then_some(self.line as usize)
    }

    /// An error that points at this node.
    pub fn error(&self, cause: impl fmt::Display) -> Error {
        Error::located(self.file(), self.line(), cause)
    }

    /// This node, as if written where `other` is.
    #[must_use]
    pub fn placed_at(mut self, other: &Node) -> Self {
        self.file.clone_from(&other.file);
        self.line = other.line;
        self
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    /// Whether this is an unquoted date, which is held as text.
    pub fn is_date(&self) -> bool {
        self.raw.as_deref().is_some_and(scalar::is_date)
    }

    /// Whether this node's key is one that YAML 1.1 takes for a number, a boolean or null, like
    /// `on`.
    pub fn key_is_not_text(&self) -> bool {
        self.key_is_not_text
    }

    pub fn as_bool(&self) -> Option<bool> {
        match self.value {
            Value::Bool(value) => Some(value),
            _ => None,
        }
    }

    pub fn as_i64(&self) -> Option<i64> {
        match self.value {
            Value::Int(value) => Some(value),
            _ => None,
        }
    }

    /// Any number.
    pub fn as_f64(&self) -> Option<f64> {
        match self.value {
            Value::Int(value) => Some(value as f64),
            Value::Float(value) => Some(value),
            _ => None,
        }
    }

    /// A string only; see [`Node::text`] for any scalar.
    pub fn as_str(&self) -> Option<&str> {
        match &self.value {
            Value::Str(text) => Some(text),
            _ => None,
        }
    }

    /// Any scalar as it was written: `1.10`, `no`. Nothing for a list, a map or a value left blank.
    pub fn text(&self) -> Option<String> {
        match (&self.value, self.raw.as_deref()) {
            (Value::Null, None | Some("")) | (Value::List(_) | Value::Map(_), _) => None,
            (_, Some(raw)) => Some(raw.to_owned()),
            (Value::Str(text), _) => Some(text.to_string()),
            (Value::Bool(value), _) => Some(value.to_string()),
            (Value::Int(value), _) => Some(value.to_string()),
            (Value::Float(value), _) => Some(scalar::python_float(*value)),
        }
    }

    pub fn as_list(&self) -> Option<&[Node]> {
        match &self.value {
            Value::List(items) => Some(items),
            _ => None,
        }
    }

    pub fn as_map(&self) -> Option<&Map> {
        match &self.value {
            Value::Map(entries) => Some(entries),
            _ => None,
        }
    }

    pub fn as_map_mut(&mut self) -> Option<&mut Map> {
        match &mut self.value {
            Value::Map(entries) => Some(Arc::make_mut(entries)),
            _ => None,
        }
    }

    /// The items of a list; none for anything else.
    pub fn items(&self) -> &[Node] {
        self.as_list().unwrap_or_default()
    }

    /// The entries of a map; none for anything else.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &Node)> {
        self.as_map()
            .into_iter()
            .flatten()
            .map(|(key, node)| (key.as_str(), node))
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.as_map()?.get(key)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Node> {
        self.as_map_mut()?.get_mut(key)
    }

    /// The node at a dotted path of keys and list indexes, such as `tasks.0.name`.
    pub fn at(&self, path: &str) -> Option<&Node> {
        path.split('.')
            .try_fold(self, |node, step| match &node.value {
                Value::List(items) => items.get(step.parse::<usize>().ok()?),
                _ => node.get(step),
            })
    }

    /// Sets a key. A node that is not a map becomes one.
    pub fn insert(&mut self, key: impl Into<String>, value: impl Into<Node>) {
        match self.as_map_mut() {
            Some(entries) => drop(entries.insert(key.into(), value.into())),
            None => *self = Self::map([(key, value)]).placed_at(self),
        }
    }

    /// Sets the value at a dotted path of keys, making maps on the way.
    pub fn set(&mut self, path: &str, value: impl Into<Node>) {
        let Some((key, rest)) = path.split_once('.') else {
            return self.insert(path, value);
        };
        let mut child = self.get_mut(key).map(std::mem::take).unwrap_or_default();
        child.set(rest, value);
        self.insert(key, child);
    }

    /// Takes a key out, keeping the order of the others.
    pub fn remove(&mut self, key: &str) -> Option<Node> {
        self.as_map_mut()?.shift_remove(key)
    }

    /// Lays `other` over this node: maps merge key by key, anything else is replaced.
    pub fn merge(&mut self, other: &Node) {
        let (Some(ours), Some(theirs)) = (self.as_map_mut(), other.as_map()) else {
            return self.clone_from(other);
        };
        for (key, value) in theirs {
            ours.entry(key.clone()).or_default().merge(value);
        }
    }

    /// The value in a few words, for the end of "expected ..., found ...".
    pub fn describe(&self) -> String {
        const SHOWN: usize = 60;
        match (&self.value, self.text()) {
            (Value::List(_), _) => "a list".to_owned(),
            (Value::Map(_), _) => "a map".to_owned(),
            (_, None) => "nothing".to_owned(),
            (_, Some(text)) if text.chars().count() > SHOWN => {
                format!("`{}...`", text.chars().take(SHOWN).collect::<String>())
            }
            (_, Some(text)) => format!("`{text}`"),
        }
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}

impl From<Value> for Node {
    fn from(value: Value) -> Self {
        Self {
            value,
            ..Self::default()
        }
    }
}

macro_rules! node_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Node {
            fn from(value: $source) -> Self {
                Value::$variant(value.into()).into()
            }
        }
    )*};
}

node_from!(bool => Bool, i64 => Int, i32 => Int, u32 => Int, u16 => Int, f64 => Float);
node_from!(&str => Str, String => Str, Vec<Node> => List, Map => Map);
