//! Commands as a client sends them to Redis, which is also how Redis writes its append-only file.

use std::io::BufRead;

/// None at the end of the input, or in the middle of a command that was cut short.
pub(super) fn read(input: &mut impl BufRead) -> Option<Vec<String>> {
    let words = 0..length(input)?;
    words
        .map(|_| {
            let mut word = vec![0; length(input)? + 2];
            input.read_exact(&mut word).ok()?;
            word.truncate(word.len() - 2);
            String::from_utf8(word).ok()
        })
        .collect()
}

fn length(input: &mut impl BufRead) -> Option<usize> {
    let mut line = String::new();
    input.read_line(&mut line).ok()?;
    line.strip_suffix("\r\n")?.get(1..)?.parse().ok()
}

pub(super) fn write(command: &[String]) -> Vec<u8> {
    let words = command.iter().map(|w| format!("${}\r\n{w}\r\n", w.len()));
    format!("*{}\r\n{}", command.len(), words.collect::<String>()).into_bytes()
}
