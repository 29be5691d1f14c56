//! What is asked of a file, and what is read from it.

/// The user's instructions for a CSV file. They override what its headings and values suggest.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Choices {
    /// The columns or series to keep. Empty keeps all.
    pub column: Vec<String>,
    /// The columns whose values divide the rows into series.
    pub by: Vec<String>,
    pub order_by: Option<String>,
    /// Whether the rows stay in the file's order, whatever their dates or numbers are.
    pub keep_order: bool,
}

/// What was assumed or left out in reading a file, without repeats.
#[derive(Clone, Debug, Default)]
pub struct Notes(Vec<String>);

impl Notes {
    pub fn add(&mut self, text: String) {
        if !self.0.contains(&text) {
            self.0.push(text);
        }
    }

    pub fn all(&self) -> &[String] {
        &self.0
    }
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Series {
    pub name: String,
    /// The heading of its values in a CSV file.
    pub(super) column: Option<String>,
    pub unit: Option<String>,
    /// Oldest first. A missing value is NaN.
    pub values: Vec<f64>,
    /// The revision, date or other label of each row. Empty if the file has none.
    pub labels: Vec<String>,
}

impl Series {
    /// Its name, followed by its unit unless the name already ends with that.
    pub fn title(&self) -> String {
        match &self.unit {
            Some(unit) if super::headings::unit(&self.name) != Some(unit) => {
                format!("{} ({unit})", self.name)
            }
            _ => self.name.clone(),
        }
    }
}
