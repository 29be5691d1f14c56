use std::collections::HashMap;
use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use mongodb::bson::spec::BinarySubtype;
use mongodb::bson::{Binary, Bson, Decimal128, Document, RawDocumentBuf, Timestamp, doc};
use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::config::testing::{self, cases, expected, seeded};

fn bson(document: &Document) -> Vec<u8> {
    RawDocumentBuf::from_document(document)
        .unwrap()
        .into_bytes()
}

/// A chunk before it is compressed. `columns` are all the samples of each metric in `first`.
fn inflated(first: &Document, columns: &[&[i64]]) -> Vec<u8> {
    let mut bytes = bson(first);
    bytes.extend(
        [columns.len(), columns[0].len() - 1]
            .iter()
            .flat_map(|count| (*count as u32).to_le_bytes()),
    );
    let deltas: Vec<_> = columns
        .iter()
        .flat_map(|column| column.windows(2))
        .map(|pair| pair[1].wrapping_sub(pair[0]) as u64)
        .collect();
    for run in deltas.chunk_by(|a, b| *a == 0 && *b == 0) {
        for mut number in [run[0]]
            .into_iter()
            .chain((run[0] == 0).then_some(run.len() as u64 - 1))
        {
            while number >= 0x80 {
                bytes.push(number as u8 | 0x80);
                number >>= 7;
            }
            bytes.push(number as u8);
        }
    }
    bytes
}

fn wrapped(inflated: &[u8]) -> Vec<u8> {
    let mut zlib = ZlibEncoder::new(
        (inflated.len() as u32).to_le_bytes().to_vec(),
        Compression::fast(),
    );
    zlib.write_all(inflated).unwrap();
    bson(
        &doc! {"type": 1, "data": Binary { subtype: BinarySubtype::Generic, bytes: zlib.finish().unwrap() }},
    )
}

/// A file of one chunk with these metrics.
pub(crate) fn file(metrics: &[(&str, &[i64])]) -> Vec<u8> {
    let first = metrics
        .iter()
        .map(|(path, values)| (path.to_string(), Bson::Int64(values[0])))
        .collect();
    wrapped(&inflated(
        &first,
        &metrics
            .iter()
            .map(|(_, values)| *values)
            .collect::<Vec<_>>(),
    ))
}

fn first_chunk(bytes: &[u8]) -> Result<Option<Chunk>, FtdcError> {
    Reader::new(bytes, |_| true).next_chunk()
}

#[test]
fn every_file_decodes_as_in_dsi() {
    for (name, case) in cases("ftdc-cases") {
        let expected = expected(&case);
        let mut reader = Reader::new(
            std::fs::File::open(case.join("metrics.ftdc")).unwrap(),
            |_| true,
        );
        let (mut widths, mut series) = (Vec::new(), HashMap::<_, Vec<i64>>::new());
        while let Some(chunk) = reader.next_chunk().unwrap() {
            widths.push(chunk.columns().count());
            chunk.columns().for_each(|(path, values)| {
                series.entry(path.to_owned()).or_default().extend(values)
            });
        }
        let counts = [
            widths.len(),
            series.len(),
            widths[0],
            widths[widths.len() - 1],
            series["start"].len(),
        ];
        let keys = [
            "chunk_count",
            "metric_count",
            "metric_count_first_chunk",
            "metric_count_last_chunk",
            "sample_count",
        ];
        assert_eq!(
            json!(counts),
            json!(keys.map(|key| &expected[key])),
            "{name}"
        );
        for (path, summary) in expected["metrics"].as_object().unwrap() {
            let values = &series[path];
            let ours = json!({"first": values[0], "last": values.last(), "samples": values.len(), "sum": values.iter().sum::<i64>()});
            assert_eq!(&ours, summary, "{name}: {path}");
        }
    }
}

#[test]
fn every_type_of_value_is_read_or_passed_over() {
    let decimal: Decimal128 = "2.5".parse().unwrap();
    let first = doc! {"shard": {"ts": Timestamp { time: 7, increment: 1 }, "no": Bson::Null, "nan": f64::NAN, "list": ["x", true]}, "d": decimal};
    let columns: [&[i64]; 5] = [&[7, 8], &[1, 1], &[0, 0], &[1, 0], &[2, 3]];
    for count in [4, 5] {
        let chunk = first_chunk(&wrapped(&inflated(&first, &columns[..count])))
            .unwrap()
            .unwrap();
        assert!(
            chunk.columns().eq(["ts.t", "ts.i", "nan", "list.1", "d"]
                .into_iter()
                .zip(columns)
                .take(count))
        );
    }
}

#[test]
fn a_claim_of_endless_samples_is_refused() {
    let mut bytes = bson(&doc! {"a": 1});
    bytes.extend([
        1, 0, 0, 0, 0xff, 0xff, 0xff, 0xff, 0, 0xfe, 0xff, 0xff, 0xff, 0x0f,
    ]);
    assert!(matches!(
        first_chunk(&wrapped(&bytes)),
        Err(FtdcError::Damaged(_))
    ));
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn skipping_some_metrics_changes_no_other(rows in prop::collection::vec(prop::array::uniform4(prop_oneof![3 => Just(0), 1 => any::<i64>()]), 1..20)) {
        let [a, b, c, d] = [0, 1, 2, 3].map(|metric| rows.iter().map(|row| row[metric]).collect::<Vec<_>>());
        let bytes = file(&[("a", &a), ("b", &b), ("c", &c), ("d", &d)]);
        let chunk = Reader::new(&bytes[..], |path| path == "c").next_chunk().unwrap().unwrap();
        prop_assert!(chunk.columns().eq([("c", &c[..])]));
    }

    #[test]
    fn damage_inside_or_outside_the_compression_never_panics(
        inside in testing::damaged(inflated(&doc! {"a": 1, "b": {"c": [2.0]}}, &[&[1, 1, 1, 900], &[2, 2, -5, -5]])),
        outside in testing::damaged(file(&[("a", &[1, 2, 3])])),
    ) {
        for chunk in [first_chunk(&wrapped(&inside)), first_chunk(&outside)].into_iter().flatten().flatten() {
            let lengths: Vec<_> = chunk.columns().map(|(_, values)| values.len()).collect();
            prop_assert!(lengths.windows(2).all(|pair| pair[0] == pair[1]));
        }
    }
}
