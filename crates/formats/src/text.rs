//! Text as people save it: with a byte-order mark, in UTF-16, with any line ending.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::error::Error;

/// The largest file that is read whole.
pub const MAX_BYTES: u64 = 256 << 20;

/// Reads and [`decode`]s a file.
pub fn read(path: impl AsRef<Path>) -> Result<String, Error> {
    let path = path.as_ref();
    decode(&read_bytes(path, MAX_BYTES)?, &path.display().to_string())
}

/// Reads a file of at most `limit` bytes.
pub fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>, Error> {
    let unreadable = |error| Error::new(path.display(), format!("cannot read the file: {error}"));
    let file = File::open(path).map_err(unreadable)?;
    let too_large = || Error::new(path.display(), too_large(limit));
    if file.metadata().map_err(unreadable)?.len() > limit {
        return Err(too_large());
    }
    // A pipe has no length, so the read is bounded too.
    let mut bytes = Vec::new();
    file.take(limit.saturating_add(1))
        .read_to_end(&mut bytes)
        .map_err(unreadable)?;
    if bytes.len() as u64 > limit {
        return Err(too_large());
    }
    Ok(bytes)
}

pub(crate) fn too_large(limit: u64) -> String {
    format!("the file is larger than the limit of {} MiB", limit >> 20)
}

/// Decodes UTF-8 or UTF-16, drops the byte-order mark and ends every line with `\n`.
pub fn decode(bytes: &[u8], file: &str) -> Result<String, Error> {
    let (encoding, body) = sniff(bytes);
    match encoding.decode_without_bom_handling_and_without_replacement(body) {
        Some(text) => Ok(unix_lines(text.into_owned())),
        None => {
            let lossy = decode_lossy(bytes);
            let line = lossy.lines().position(|line| line.contains('\u{fffd}'));
            let cause = format!(
                "the text is not valid {}; save the file as UTF-8",
                encoding.name()
            );
            Err(Error::located(
                Some(file),
                line.map(|index| index + 1),
                cause,
            ))
        }
    }
}

/// Like [`decode`], for the output of tools: bytes that are not text become U+FFFD.
pub fn decode_lossy(bytes: &[u8]) -> String {
    let (encoding, body) = sniff(bytes);
    unix_lines(encoding.decode_without_bom_handling(body).0.into_owned())
}

fn sniff(bytes: &[u8]) -> (&'static Encoding, &[u8]) {
    if let Some((encoding, mark)) = Encoding::for_bom(bytes) {
        return (encoding, &bytes[mark..]);
    }
    // Without a mark, UTF-16 shows in the zero halves of its first ASCII characters.
    let encoding = match bytes {
        [1..=255, 0, 1..=255, 0, ..] => UTF_16LE,
        [0, 1..=255, 0, 1..=255, ..] => UTF_16BE,
        _ => UTF_8,
    };
    (encoding, bytes)
}

fn unix_lines(text: String) -> String {
    if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n")
    } else {
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_saving_gives_the_same_text() {
        let wide =
            |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
        let saved: [Vec<u8>; 6] = [
            "a: é\nb\n".into(),
            "\u{feff}a: é\r\nb\r\n".into(),
            "a: é\rb\r".into(),
            wide("\u{feff}a: é\r\nb\r\n", u16::to_le_bytes),
            wide("\u{feff}a: é\nb\n", u16::to_be_bytes),
            wide("a: é\nb\n", u16::to_le_bytes),
        ];
        for bytes in saved {
            assert_eq!(decode(&bytes, "f").unwrap(), "a: é\nb\n");
        }
    }

    #[test]
    fn an_unknown_encoding_is_refused_with_its_line() {
        let error = decode(b"a\ncaf\xe9\n", "f.yml").unwrap_err();
        assert_eq!(
            error.to_string(),
            "f.yml:2: the text is not valid UTF-8; save the file as UTF-8"
        );
    }
}
