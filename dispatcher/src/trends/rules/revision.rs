//! Whether two revisions are the same commit.

/// The fewest digits to which git shortens a hash by itself.
pub(crate) const SHORT: usize = 7;
/// The fewest that git accepts.
const SHORTEST: usize = 4;
const FULL: usize = 40;

/// Whether they are equal, or one is a shortened hash of the other.
pub(crate) fn same_revision(one: &str, other: &str) -> bool {
    let (short, long) = if one.len() <= other.len() {
        (one, other)
    } else {
        (other, one)
    };
    let enough = if long.len() >= FULL { SHORTEST } else { SHORT };
    short == long
        || (short.len() >= enough
            && is_hash(long)
            && long[..short.len()].eq_ignore_ascii_case(short))
}

/// A plain number is a build or a change list, where 1234567 is not short for 12345678.
pub(crate) fn is_hash(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
        && (text.len() >= FULL || !text.bytes().all(|byte| byte.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use super::same_revision;

    #[test]
    fn only_a_hash_can_be_shortened() {
        let full = "3f9c1a7be0d44aa1b2c3d4e5f60718293a4b5c6d";
        for short in ["3f9c1a7", "3F9C1A7BE", "3f9c", full] {
            assert!(same_revision(short, full) && same_revision(full, short));
        }
        for (one, other) in [
            ("3f9", full),
            ("r1", "r12"),
            ("1234567", "12345678"),
            ("3f9c1aé", full),
        ] {
            assert!(!same_revision(one, other), "{one}");
        }
    }
}
