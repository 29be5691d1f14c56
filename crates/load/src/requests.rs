//! Makes one thread's requests.

use std::sync::atomic::{AtomicU64, Ordering};

use mongodb::bson::spec::BinarySubtype;
use mongodb::bson::{Binary, Bson, Document, doc};
use rand::rngs::SmallRng;
use rand::{Rng, RngExt};

use crate::client::{Lookup, Request};
use crate::measure::Operation;
use crate::workload::{Phase, Workload};

pub(crate) struct Requests<'a> {
    workload: &'a Workload,
    /// How many records the run phase has added, over all threads.
    inserted: &'a AtomicU64,
    rng: SmallRng,
}

impl<'a> Requests<'a> {
    pub(crate) fn new(workload: &'a Workload, inserted: &'a AtomicU64) -> Self {
        let rng = rand::make_rng();
        Self {
            workload,
            inserted,
            rng,
        }
    }

    /// The request for `count` operations of the phase, starting with the one numbered `first`.
    pub(crate) fn make(&mut self, first: u64, count: u64) -> (Operation, Request) {
        let Workload { records, mix, .. } = self.workload;
        if self.workload.phase == Phase::Load {
            let first = records.range.start + first;
            let batch = (first..first + count).map(|n| self.record(n)).collect();
            return (Operation::Insert, Request::Insert(batch));
        }
        let operation = Operation::ALL[self.rng.sample(&mix.weights)];
        let request = match operation {
            Operation::Read => Request::Read(self.lookup()),
            Operation::Update => Request::Update {
                key: self.key(),
                values: self.changes(),
            },
            Operation::Insert => {
                let number = records.first_new + self.inserted.fetch_add(1, Ordering::Relaxed);
                Request::Insert(vec![self.record(number)])
            }
            Operation::Scan => Request::Scan {
                from: self.lookup(),
                length: self.rng.random_range(mix.scan_length.clone()),
            },
            Operation::ReadModifyWrite => Request::ReadModifyWrite {
                read: self.lookup(),
                values: self.changes(),
            },
        };
        (operation, request)
    }

    fn key(&mut self) -> String {
        let Workload { records, mix, .. } = self.workload;
        records
            .format
            .key(mix.distribution.choose(&records.range, &mut self.rng))
    }

    fn field(&mut self) -> &'a str {
        let fields = &self.workload.records.fields;
        &fields[self.rng.random_range(0..fields.len())]
    }

    fn lookup(&mut self) -> Lookup {
        let one_field = !self.workload.mix.read_all_fields;
        Lookup {
            key: self.key(),
            projection: one_field.then(|| doc! {self.field(): 1}),
        }
    }

    fn changes(&mut self) -> Document {
        if self.workload.mix.write_all_fields {
            self.with_every_field(Document::new())
        } else {
            doc! {self.field(): self.value()}
        }
    }

    fn record(&mut self, number: u64) -> Document {
        self.with_every_field(doc! {"_id": self.workload.records.format.key(number)})
    }

    fn with_every_field(&mut self, mut document: Document) -> Document {
        for field in &self.workload.records.fields {
            document.insert(field, self.value());
        }
        document
    }

    /// Printable bytes, as YCSB's are, so that they compress about as well.
    fn value(&mut self) -> Bson {
        let mut bytes = vec![0; self.workload.records.field_length];
        self.rng.fill_bytes(&mut bytes);
        bytes
            .iter_mut()
            .for_each(|byte| *byte = b' ' + (*byte & 63));
        let subtype = BinarySubtype::Generic;
        Bson::Binary(Binary { subtype, bytes })
    }
}
