//! Series as lines of JSON.

use serde::Deserialize;

use super::series::Series;
use crate::error::Error;

pub(super) fn series(text: &str, file: &str) -> Result<Vec<Series>, Error> {
    #[derive(Deserialize)]
    struct Line {
        name: Option<String>,
        values: Vec<Option<f64>>,
    }
    let series = |(number, line): (usize, serde_json::Result<Line>)| {
        let line = line.map_err(|cause| Error::at(file, cause.line(), cause))?;
        Ok(Series {
            name: line.name.unwrap_or_else(|| format!("series {number}")),
            values: line.values.iter().map(|v| v.unwrap_or(f64::NAN)).collect(),
            column: None,
            unit: None,
            labels: Vec::new(),
        })
    };
    // Python writes a gap as a bare `NaN`, which JSON does not have.
    let piece = |(index, piece): (usize, &str)| match index % 2 {
        0 => piece.replace("NaN", "null"),
        _ => piece.to_owned(),
    };
    let text = Vec::from_iter(text.split('"').enumerate().map(piece)).join("\"");
    let lines = serde_json::Deserializer::from_str(&text).into_iter();
    (1..).zip(lines).map(series).collect()
}
