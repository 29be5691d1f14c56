//! Record keys and the choice among them. Both match YCSB's, so either tool can use data that the
//! other loaded.

use std::ops::Range;

use rand::{Rng, RngExt};
use rand_distr::{Distribution as _, Zipf};

#[derive(Clone, Copy, Debug)]
pub(crate) struct KeyFormat {
    pub(crate) hashed: bool,
    pub(crate) digits: usize,
}

impl KeyFormat {
    pub(crate) fn key(self, record: u64) -> String {
        let number = if self.hashed { hash(record) } else { record };
        format!("user{number:0digits$}", digits = self.digits)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Distribution {
    Uniform,
    /// Ranks are drawn from a fixed, huge range and hashed onto the records, which spreads the
    /// popular ones over the whole collection.
    Zipfian(Zipf<f64>),
}

impl Distribution {
    pub(crate) fn named(name: &str) -> Option<Self> {
        match name {
            "uniform" => Some(Self::Uniform),
            "zipfian" => Zipf::new(1e10, 0.99).ok().map(Self::Zipfian),
            _ => None,
        }
    }

    /// `records` must not be empty.
    pub(crate) fn choose(&self, records: &Range<u64>, rng: &mut impl Rng) -> u64 {
        match self {
            Self::Uniform => rng.random_range(records.clone()),
            Self::Zipfian(ranks) => {
                let rank = ranks.sample(rng) as u64 - 1;
                records.start + hash(rank) % (records.end - records.start)
            }
        }
    }
}

/// 64-bit FNV-1a, made positive as a signed number.
fn hash(value: u64) -> u64 {
    let mix = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    let hash = value
        .to_le_bytes()
        .into_iter()
        .fold(0xcbf2_9ce4_8422_2325, mix);
    hash.cast_signed().unsigned_abs()
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::SmallRng;

    use super::*;

    fn shares(name: &str) -> Vec<f64> {
        let distribution = Distribution::named(name).unwrap();
        let mut rng = SmallRng::seed_from_u64(7);
        let mut shares = vec![0.0; 1000];
        for _ in 0..100_000 {
            shares[distribution.choose(&(500..1500), &mut rng) as usize - 500] += 1e-5;
        }
        shares
    }

    #[test]
    fn keys_are_those_that_ycsb_writes() {
        let format = |hashed, digits| KeyFormat { hashed, digits };
        assert_eq!(format(true, 1).key(0), "user6284781860667377211");
        assert_eq!(format(true, 1).key(1), "user8517097267634966620");
        assert_eq!(format(false, 4).key(12), "user0012");
    }

    #[test]
    fn uniform_favours_no_record() {
        let even = |share: &f64| (0.0005..0.0015).contains(share);
        assert!(shares("uniform").iter().all(even));
    }

    #[test]
    fn zipfian_gives_its_first_ranks_their_share_at_scattered_records() {
        // Zeta(10^10, 0.99) is 26.469.
        let shares = shares("zipfian");
        for (rank, expected) in [(0, 0.0378), (1, 0.0190)] {
            let share = shares[(hash(rank) % 1000) as usize];
            assert!((share - expected).abs() < 0.003, "rank {rank}: {share}");
        }
    }
}
