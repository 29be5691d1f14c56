//! Series of measurements in a spreadsheet's CSV, or in lines of JSON.

mod columns;
mod dates;
mod groups;
mod headings;
mod json_lines;
mod numbers;
mod order;
mod series;
mod table;
#[cfg(test)]
mod tests;

pub use self::series::{Choices, Notes, Series};
use self::table::Sheet;
use crate::error::{Error, did_you_mean};

/// The series in `text`, the content of `file`. `notes` are added even if there is an error.
pub fn parse(
    text: &str,
    file: &str,
    choices: &Choices,
    notes: &mut Notes,
) -> Result<Vec<Series>, Error> {
    let mut series = match text.trim_start().starts_with('{') {
        true => json_lines::series(text, file)?,
        false => columns::series(&Sheet::parse(text, file)?, choices, notes)?,
    };
    let (columns, is_named) = (&choices.column, |series: &Series, name: &String| {
        series.name == *name || series.column.as_ref() == Some(name)
    });
    if let Some(unknown) = columns
        .iter()
        .find(|c| !series.iter().any(|s| is_named(s, c)))
    {
        let hint = did_you_mean(unknown, series.iter().map(|series| &series.name));
        return Err(Error::new(
            file,
            format!("it has no series `{unknown}`{hint}"),
        ));
    }
    series.retain(|s| columns.is_empty() || columns.iter().any(|c| is_named(s, c)));
    match series.is_empty() {
        true => Err(Error::new(
            file,
            r#"it has no column of numbers and no {"values": [...]}"#,
        )),
        false => Ok(series),
    }
}
