use indexmap::IndexMap;
use mongodb::bson::{RawBsonRef, RawDocument};

use super::{FtdcError, damaged};

/// A run of zeros takes no room in the file, so what a chunk may expand to needs its own limit.
const MAX_VALUES: usize = 4 << 20;
const MAX_DEPTH: usize = 32;

/// Some samples, usually 300, of the wanted metrics. Every column has the same length.
pub(crate) struct Chunk {
    columns: IndexMap<String, Vec<i64>>,
}

impl Chunk {
    pub(crate) fn get(&self, path: &str) -> Option<&[i64]> {
        self.columns.get(path).map(Vec::as_slice)
    }

    pub(crate) fn columns(&self) -> impl Iterator<Item = (&str, &[i64])> {
        self.columns
            .iter()
            .map(|(path, values)| (path.as_str(), values.as_slice()))
    }

    pub(super) fn decode(bytes: &[u8], wanted: fn(&str) -> bool) -> Result<Self, FtdcError> {
        let (length, _) = split_u32(bytes)?;
        let (reference, rest) = bytes.split_at_checked(length).ok_or_else(too_short)?;
        let (metrics, rest) = split_u32(rest)?;
        let (deltas, rest) = split_u32(rest)?;
        let leaves = Leaves::of(
            RawDocument::from_bytes(reference).map_err(damaged)?,
            wanted,
            metrics,
        )?;
        if leaves.wanted.len().saturating_mul(deltas + 1) > MAX_VALUES {
            return Err(damaged(format!("a chunk claims {deltas} samples")));
        }
        let mut stream = Deltas {
            bytes: rest,
            zeros: 0,
        };
        let (mut columns, mut next) = (IndexMap::new(), 0);
        for (position, path, first) in leaves.wanted {
            stream.skip((position - next) as u64 * deltas as u64)?;
            columns.insert(path, stream.column(first, deltas)?);
            next = position + 1;
        }
        stream.skip((metrics - next) as u64 * deltas as u64)?;
        if !stream.bytes.is_empty() {
            return Err(damaged("a chunk has bytes after its last sample"));
        }
        Ok(Self { columns })
    }
}

fn too_short() -> FtdcError {
    damaged("a chunk ends before its samples do")
}

fn split_u32(bytes: &[u8]) -> Result<(usize, &[u8]), FtdcError> {
    let (number, rest) = bytes.split_first_chunk().ok_or_else(too_short)?;
    Ok((u32::from_le_bytes(*number) as usize, rest))
}

/// The numbers in a chunk's first sample, depth first.
struct Leaves {
    is_wanted: fn(&str) -> bool,
    decimals: bool,
    path: String,
    count: usize,
    /// Position, path and value.
    wanted: Vec<(usize, String, i64)>,
}

impl Leaves {
    /// Writers differ on whether a decimal is a metric, so the chunk's own count decides.
    fn of(
        sample: &RawDocument,
        is_wanted: fn(&str) -> bool,
        expected: usize,
    ) -> Result<Self, FtdcError> {
        for decimals in [true, false] {
            let mut leaves = Self {
                is_wanted,
                decimals,
                path: String::new(),
                count: 0,
                wanted: Vec::new(),
            };
            leaves.walk(sample, 0)?;
            if leaves.count == expected {
                return Ok(leaves);
            }
        }
        Err(damaged(format!(
            "a chunk's first sample lacks the {expected} metrics that it claims"
        )))
    }

    fn walk(&mut self, document: &RawDocument, depth: usize) -> Result<(), FtdcError> {
        if depth > MAX_DEPTH {
            return Err(damaged("a sample is nested too deeply"));
        }
        let parent = self.path.len();
        for element in document {
            let (key, value) = element.map_err(damaged)?;
            self.path.truncate(parent);
            // In a sharded cluster, MongoDB 8 files each metric under the role that reports it.
            if !(depth == 0 && matches!(key, "common" | "shard" | "router")) {
                self.path.extend([if parent == 0 { "" } else { "." }, key]);
            }
            match value {
                RawBsonRef::Document(inner) => self.walk(inner, depth + 1)?,
                RawBsonRef::Array(items) => self.walk(
                    RawDocument::from_bytes(items.as_bytes()).map_err(damaged)?,
                    depth + 1,
                )?,
                RawBsonRef::Double(value) => self.leaf(value as i64),
                RawBsonRef::Int32(value) => self.leaf(value.into()),
                RawBsonRef::Int64(value) => self.leaf(value),
                RawBsonRef::Boolean(value) => self.leaf(value.into()),
                RawBsonRef::DateTime(value) => self.leaf(value.timestamp_millis()),
                RawBsonRef::Decimal128(value) if self.decimals => {
                    self.leaf(value.to_string().parse::<f64>().unwrap_or_default() as i64)
                }
                RawBsonRef::Timestamp(value) => {
                    for (half, value) in [(".t", value.time), (".i", value.increment)] {
                        self.path.push_str(half);
                        self.leaf(value.into());
                        self.path.truncate(self.path.len() - half.len());
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn leaf(&mut self, value: i64) {
        if (self.is_wanted)(&self.path) {
            self.wanted.push((self.count, self.path.clone(), value));
        }
        self.count += 1;
    }
}

/// The differences, metric after metric. A zero is followed by the count of further zeros.
struct Deltas<'a> {
    bytes: &'a [u8],
    zeros: u64,
}

impl Deltas<'_> {
    fn varint(&mut self) -> Result<u64, FtdcError> {
        let mut value = 0;
        for (index, byte) in self.bytes.iter().take(10).enumerate() {
            value |= u64::from(byte & 0x7f) << (7 * index);
            if byte & 0x80 == 0 {
                self.bytes = &self.bytes[index + 1..];
                return Ok(value);
            }
        }
        Err(too_short())
    }

    fn next(&mut self) -> Result<u64, FtdcError> {
        if self.zeros > 0 {
            self.zeros -= 1;
            return Ok(0);
        }
        let delta = self.varint()?;
        if delta == 0 {
            self.zeros = self.varint()?;
        }
        Ok(delta)
    }

    fn skip(&mut self, mut count: u64) -> Result<(), FtdcError> {
        while count > 0 {
            self.next()?;
            let run = self.zeros.min(count - 1);
            self.zeros -= run;
            count -= run + 1;
        }
        Ok(())
    }

    fn column(&mut self, mut value: i64, deltas: usize) -> Result<Vec<i64>, FtdcError> {
        let mut values = Vec::with_capacity(deltas + 1);
        values.push(value);
        for _ in 0..deltas {
            value = value.wrapping_add_unsigned(self.next()?);
            values.push(value);
        }
        Ok(values)
    }
}
