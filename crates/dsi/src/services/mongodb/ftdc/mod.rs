//! Reads MongoDB's diagnostic data (FTDC) one chunk at a time.
//!
//! A file is a run of BSON documents. Those of type 1 hold a compressed chunk: one whole sample,
//! then for each number in it the differences from one sample to the next.

mod chunk;
mod summary;
#[cfg(test)]
pub(crate) mod tests;

use std::io::{self, Read};

use flate2::bufread::ZlibDecoder;
use mongodb::bson::{RawBsonRef, RawDocument};

pub(crate) use chunk::Chunk;
pub(crate) use summary::summarise;

/// Well above what mongod writes, before or after inflating.
const MAX_BYTES: u32 = 32 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum FtdcError {
    /// The file was copied, or its server killed, in the middle of a write.
    #[error("the last chunk is cut off")]
    CutOff,
    #[error("the data is damaged: {0}")]
    Damaged(String),
    #[error("cannot read the file: {0}")]
    Io(#[from] io::Error),
}

fn damaged(cause: impl std::fmt::Display) -> FtdcError {
    FtdcError::Damaged(cause.to_string())
}

pub(crate) struct Reader<R> {
    input: R,
    /// Picks metrics by their dotted path. The others are skipped, not decoded.
    wanted: fn(&str) -> bool,
    document: Vec<u8>,
    inflated: Vec<u8>,
}

impl<R: Read> Reader<R> {
    pub(crate) fn new(input: R, wanted: fn(&str) -> bool) -> Self {
        Self {
            input,
            wanted,
            document: Vec::new(),
            inflated: Vec::new(),
        }
    }

    pub(crate) fn next_chunk(&mut self) -> Result<Option<Chunk>, FtdcError> {
        while self.read_document()? {
            let document = RawDocument::from_bytes(&self.document).map_err(damaged)?;
            if !matches!(
                document.get("type").map_err(damaged)?,
                Some(RawBsonRef::Int32(1) | RawBsonRef::Int64(1))
            ) {
                continue;
            }
            let data = document.get_binary("data").map_err(damaged)?.bytes;
            let compressed = data.get(4..).ok_or_else(|| damaged("a chunk is empty"))?;
            self.inflated.clear();
            ZlibDecoder::new(compressed)
                .take(MAX_BYTES.into())
                .read_to_end(&mut self.inflated)
                .map_err(damaged)?;
            return Chunk::decode(&self.inflated, self.wanted).map(Some);
        }
        Ok(None)
    }

    /// Reads the next document, if there is one. It allocates for the bytes read, not for the
    /// stated length.
    fn read_document(&mut self) -> Result<bool, FtdcError> {
        self.document.clear();
        (&mut self.input).take(4).read_to_end(&mut self.document)?;
        let length = match self.document.first_chunk() {
            None if self.document.is_empty() => return Ok(false),
            None => return Err(FtdcError::CutOff),
            Some(bytes) => u32::from_le_bytes(*bytes),
        };
        match length {
            // mongod empties its interim file by writing zeros over the start.
            0 => return Ok(false),
            5..=MAX_BYTES => (&mut self.input)
                .take(u64::from(length) - 4)
                .read_to_end(&mut self.document)?,
            _ => return Err(damaged(format!("a document claims {length} bytes"))),
        };
        if self.document.len() < length as usize {
            Err(FtdcError::CutOff)
        } else {
            Ok(true)
        }
    }
}
