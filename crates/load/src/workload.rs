//! What to do, checked: YCSB's core workload as its properties describe it.

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use mongodb::options::{ReadPreference, WriteConcern};
use rand::distr::weighted::WeightedIndex;

use crate::error::InputError;
use crate::keys::{Distribution, KeyFormat};
use crate::measure::Operation;
use crate::properties::Properties;

/// Far above any real count, and low enough that sums of counts cannot overflow.
const MANY: u64 = 1 << 60;
const MAX_DOCUMENT_BYTES: u64 = 16 << 20;
const YEAR_S: u64 = 365 * 24 * 3600;

/// YCSB's two phases.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Insert the records.
    Load,
    /// Run the mix of operations against them.
    Run,
}

/// One phase of a workload, ready to run.
pub struct Workload {
    pub(crate) phase: Phase,
    pub(crate) server: Server,
    pub(crate) records: Records,
    pub(crate) mix: Mix,
    pub(crate) pace: Pace,
    ignored: Vec<String>,
}

pub(crate) struct Server {
    pub(crate) url: String,
    pub(crate) database: Option<String>,
    pub(crate) collection: String,
    pub(crate) write_concern: Option<WriteConcern>,
    pub(crate) read_preference: Option<ReadPreference>,
    pub(crate) upsert: bool,
}

pub(crate) struct Records {
    /// The records that this client loads and uses.
    pub(crate) range: Range<u64>,
    /// The first record that an insert of the run phase adds.
    pub(crate) first_new: u64,
    pub(crate) format: KeyFormat,
    pub(crate) fields: Vec<String>,
    pub(crate) field_length: usize,
}

pub(crate) struct Mix {
    /// Indexes `Operation::ALL`.
    pub(crate) weights: WeightedIndex<f64>,
    pub(crate) distribution: Distribution,
    pub(crate) read_all_fields: bool,
    pub(crate) write_all_fields: bool,
    pub(crate) scan_length: RangeInclusive<u64>,
}

pub(crate) struct Pace {
    pub(crate) threads: u32,
    pub(crate) operations: u64,
    pub(crate) batch: u64,
    pub(crate) time_limit: Option<Duration>,
    pub(crate) per_second: Option<u64>,
    pub(crate) status_interval: Duration,
    pub(crate) max_errors: u64,
}

impl Workload {
    pub fn new(phase: Phase, mut properties: Properties) -> Result<Self, InputError> {
        refuse_unsupported(&mut properties)?;
        let server = Server::new(&mut properties)?;
        let records = Records::new(&mut properties)?;
        let mix = Mix::new(&mut properties)?;
        let pace = Pace::new(&mut properties, phase, &records)?;
        // A misspelt key explains a missing one, so it is reported first.
        let ignored = properties.into_unused()?;
        require(
            !records.range.is_empty(),
            "there are no records: set recordcount, or pick a workload with -P a, b or c",
        )?;
        require(
            pace.operations < MANY || pace.time_limit.is_some(),
            "the run would never end: set operationcount or maxexecutiontime",
        )?;
        Ok(Self {
            phase,
            server,
            records,
            mix,
            pace,
            ignored,
        })
    }

    pub fn threads(&self) -> u32 {
        self.pace.threads
    }

    /// The properties that were given and have no effect.
    pub fn ignored(&self) -> &[String] {
        &self.ignored
    }
}

impl Server {
    fn new(properties: &mut Properties) -> Result<Self, InputError> {
        // The URL may hold a password, so it must not reach an error about its value.
        let url = properties.take("mongodb.url", "text", |url| Some(url.to_owned()))?;
        Ok(Self {
            url: url.unwrap_or_else(|| "mongodb://localhost:27017".to_owned()),
            database: name(properties, "mongodb.database")?,
            collection: name(properties, "table")?.unwrap_or_else(|| "usertable".to_owned()),
            write_concern: properties.take(
                "mongodb.writeConcern",
                "acknowledged, journaled, replica_acknowledged or majority",
                write_concern,
            )?,
            read_preference: properties.take(
                "mongodb.readPreference",
                "primary, primary_preferred, secondary, secondary_preferred or nearest",
                read_preference,
            )?,
            upsert: flag(properties, "mongodb.upsert")?.unwrap_or(false),
        })
    }
}

impl Records {
    fn new(properties: &mut Properties) -> Result<Self, InputError> {
        let total = whole(properties, "recordcount", 0..=MANY)?.unwrap_or(0);
        let start = whole(properties, "insertstart", 0..=MANY)?.unwrap_or(0);
        let count = whole(properties, "insertcount", 1..=MANY - 1)?;
        let end = count.map_or(total, |count| start + count);
        let hashed = properties.take("insertorder", "hashed or ordered", |order| {
            ["hashed", "ordered"]
                .contains(&order)
                .then(|| order == "hashed")
        })?;
        let digits = whole(properties, "zeropadding", 0..=1000)?.unwrap_or(1);
        let fields = whole(properties, "fieldcount", 1..=100_000)?.unwrap_or(10);
        let length = whole(properties, "fieldlength", 0..=MAX_DOCUMENT_BYTES)?.unwrap_or(100);
        let prefix = name(properties, "fieldnameprefix")?.unwrap_or_else(|| "field".to_owned());
        require(
            fields * length < MAX_DOCUMENT_BYTES,
            "fieldcount times fieldlength must be under 16 MiB, MongoDB's limit for a document",
        )?;
        Ok(Self {
            range: start..end,
            first_new: total.max(end),
            format: KeyFormat {
                hashed: hashed.unwrap_or(true),
                digits: digits as usize,
            },
            fields: (0..fields).map(|n| format!("{prefix}{n}")).collect(),
            field_length: length as usize,
        })
    }
}

impl Mix {
    fn new(properties: &mut Properties) -> Result<Self, InputError> {
        let mut weights = Vec::new();
        for operation in Operation::ALL {
            let (key, default) = match operation {
                Operation::Read => ("readproportion", 0.95),
                Operation::Update => ("updateproportion", 0.05),
                Operation::Insert => ("insertproportion", 0.0),
                Operation::Scan => ("scanproportion", 0.0),
                Operation::ReadModifyWrite => ("readmodifywriteproportion", 0.0),
            };
            let share = |text: &str| text.parse().ok().filter(|n| (0.0..=1e9).contains(n));
            weights.push(
                properties
                    .take(key, "a number from 0 up", share)?
                    .unwrap_or(default),
            );
        }
        let shortest = whole(properties, "minscanlength", 1..=MANY)?.unwrap_or(1);
        let longest = whole(properties, "maxscanlength", 1..=MANY)?.unwrap_or(1000);
        require(shortest <= longest, "minscanlength is above maxscanlength")?;
        Ok(Self {
            weights: WeightedIndex::new(weights)
                .map_err(|_| InputError::Workload("every proportion is 0".to_owned()))?,
            distribution: properties
                .take(
                    "requestdistribution",
                    "uniform or zipfian",
                    Distribution::named,
                )?
                .unwrap_or(Distribution::Uniform),
            read_all_fields: flag(properties, "readallfields")?.unwrap_or(true),
            write_all_fields: flag(properties, "writeallfields")?.unwrap_or(false),
            scan_length: shortest..=longest,
        })
    }
}

impl Pace {
    fn new(
        properties: &mut Properties,
        phase: Phase,
        records: &Records,
    ) -> Result<Self, InputError> {
        let mut limit = |key, most| {
            // In YCSB, 0 means no limit.
            whole(properties, key, 0..=most).map(|limit| limit.filter(|&limit| limit > 0))
        };
        let operations = limit("operationcount", MANY - 1)?.unwrap_or(MANY);
        let time_limit = limit("maxexecutiontime", YEAR_S)?.map(Duration::from_secs);
        let per_second = limit("target", MANY)?;
        let batch = whole(properties, "batchsize", 1..=100_000)?.unwrap_or(1);
        let interval = whole(properties, "status.interval", 1..=YEAR_S)?.unwrap_or(10);
        let (operations, batch) = match phase {
            Phase::Load => (records.range.end.saturating_sub(records.range.start), batch),
            Phase::Run => (operations, 1),
        };
        Ok(Self {
            threads: whole(properties, "threadcount", 1..=100_000)?.unwrap_or(1) as u32,
            operations,
            batch,
            time_limit,
            per_second,
            status_interval: Duration::from_secs(interval),
            max_errors: whole(properties, "maxerrors", 0..=MANY)?.unwrap_or(0),
        })
    }
}

/// To ignore one of these would be to measure something other than what was asked for.
fn refuse_unsupported(properties: &mut Properties) -> Result<(), InputError> {
    for (key, only) in [
        ("fieldlengthdistribution", "constant"),
        ("scanlengthdistribution", "uniform"),
        ("dataintegrity", "false"),
        ("mongodb.fle", "false"),
    ] {
        let expected = format!("{only} (nothing else is supported)");
        properties.take(key, &expected, |value| {
            value.eq_ignore_ascii_case(only).then_some(())
        })?;
    }
    properties.take("workload", "YCSB's CoreWorkload", |class| {
        class.ends_with("CoreWorkload").then_some(())
    })?;
    Ok(())
}

fn require(holds: bool, problem: &str) -> Result<(), InputError> {
    holds
        .then_some(())
        .ok_or_else(|| InputError::Workload(problem.to_owned()))
}

fn whole(
    properties: &mut Properties,
    key: &'static str,
    range: RangeInclusive<u64>,
) -> Result<Option<u64>, InputError> {
    let expected = match (range.start(), range.end()) {
        (least, &most) if most >= MANY - 1 => format!("a whole number from {least} up"),
        (least, most) => format!("a whole number from {least} to {most}"),
    };
    properties.take(key, &expected, |text| {
        text.parse().ok().filter(|n| range.contains(n))
    })
}

fn flag(properties: &mut Properties, key: &'static str) -> Result<Option<bool>, InputError> {
    properties.take(key, "true or false", |text| {
        text.to_lowercase().parse().ok()
    })
}

fn name(properties: &mut Properties, key: &'static str) -> Result<Option<String>, InputError> {
    properties.take(key, "a name", |text| {
        (!text.is_empty() && !text.contains('\0')).then(|| text.to_owned())
    })
}

fn write_concern(name: &str) -> Option<WriteConcern> {
    match name.to_lowercase().as_str() {
        "acknowledged" => Some(WriteConcern::nodes(1)),
        "journaled" => Some(WriteConcern::builder().journal(true).build()),
        "replica_acknowledged" => Some(WriteConcern::nodes(2)),
        "majority" => Some(WriteConcern::majority()),
        _ => None,
    }
}

fn read_preference(name: &str) -> Option<ReadPreference> {
    let options = None;
    match name.to_lowercase().replace('_', "").as_str() {
        "primary" => Some(ReadPreference::Primary),
        "primarypreferred" => Some(ReadPreference::PrimaryPreferred { options }),
        "secondary" => Some(ReadPreference::Secondary { options }),
        "secondarypreferred" => Some(ReadPreference::SecondaryPreferred { options }),
        "nearest" => Some(ReadPreference::Nearest { options }),
        _ => None,
    }
}

#[cfg(test)]
mod tests;
