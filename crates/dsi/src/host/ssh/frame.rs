//! Finds a command's own output in all that a session prints.
//!
//! The login shell may print before it. After it, a process left in the background
//! may keep the session open for ever, and sshd reports the exit before the last of the output.
//! So the output is framed: `TAG output TAG status`, with a status of three digits.

const STATUS_DIGITS: usize = 3;

pub(super) struct Frame {
    tag: String,
    /// Received, and not yet known to be output.
    held: Vec<u8>,
    started: bool,
    status: Option<i32>,
}

impl Frame {
    pub(super) fn new() -> Self {
        Self {
            tag: format!("\x1e{:016x}", rand::random::<u64>()),
            held: Vec::new(),
            started: false,
            status: None,
        }
    }

    /// The shell command that opens the frame.
    pub(super) fn opening(&self) -> String {
        format!(r"printf '\036%s' {}", &self.tag[1..])
    }

    /// The shell command that closes it with the status of the command before.
    pub(super) fn closing(&self) -> String {
        format!(r"printf '\036%s%03d' {} $?", &self.tag[1..])
    }

    pub(super) fn started(&self) -> bool {
        self.started
    }

    pub(super) fn status(&self) -> Option<i32> {
        self.status
    }

    /// What came before a frame that never opened.
    pub(super) fn preamble(&self) -> String {
        String::from_utf8_lossy(&self.held).trim().to_owned()
    }

    /// Takes the next bytes of the session and returns those that are the command's.
    pub(super) fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        if self.status.is_some() {
            return Vec::new();
        }
        self.held.extend_from_slice(bytes);
        let tag = self.tag.as_bytes();
        if !self.started {
            let start = self
                .held
                .windows(tag.len())
                .position(|window| window == tag);
            self.started = start.is_some();
            let noise = self.held.len().saturating_sub(4096);
            self.held
                .drain(..start.map_or(noise, |start| start + tag.len()));
            if !self.started {
                return Vec::new();
            }
        }
        let may_be_tag = |at: &usize| {
            let rest = &self.held[*at..];
            rest[0] == tag[0] && (rest.starts_with(tag) || tag.starts_with(rest))
        };
        let end = (0..self.held.len())
            .find(may_be_tag)
            .unwrap_or(self.held.len());
        let rest = self.held.split_off(end);
        let digits = rest.get(tag.len()..tag.len() + STATUS_DIGITS);
        self.status = digits.map(|digits| String::from_utf8_lossy(digits).parse().unwrap_or(255));
        std::mem::replace(&mut self.held, rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_is_the_same_however_the_session_is_cut_into_packets() {
        for size in 1..70 {
            let mut frame = Frame::new();
            let session = format!("welcome\n{0}a\x1eb\x1e{0}042late", frame.tag);
            let packets = session.as_bytes().chunks(size);
            let output: Vec<u8> = packets.flat_map(|packet| frame.feed(packet)).collect();
            assert_eq!(
                (&output[..], frame.status()),
                (&b"a\x1eb\x1e"[..], Some(42))
            );
        }
    }
}
