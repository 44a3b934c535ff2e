//! Tables as spreadsheets save them: with a title above the heading, with any separator, and with empty rows.

use model::text::excerpt;
use model::{Failure, Kind, OrFail};

/// The possible separators. If several give the same number of cells, the first one is taken.
const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];

/// The number of a row's line, with its cells or the reason why they can't be told apart.
pub type CheckedRow = (usize, Result<Vec<String>, Failure>);

/// A table that was found in a text.
pub struct Sheet<'a> {
    table: &'a str,
    /// The number of lines above the table.
    skipped: usize,
    pub separator: u8,
}

impl<'a> Sheet<'a> {
    /// Finds the table, which begins at the first line whose cells pass `is_first`.
    pub fn find(text: &'a str, is_first: impl Fn(&[String]) -> bool) -> Option<Self> {
        /// The number of lines that are tried. A title is never longer, and each line costs a new parser.
        const MAX_SKIPPED: usize = 100;
        let starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1));
        starts.take(MAX_SKIPPED).enumerate().find_map(|(skipped, start)| {
            let line = text[start..].lines().next()?;
            let cells = |separator| Some(Self { table: line, skipped, separator }.rows().next()?.ok()?.1);
            let width = |separator: &u8| cells(*separator).map_or(0, |cells| cells.len());
            let separator = SEPARATORS.into_iter().rev().max_by_key(width)?;
            is_first(&cells(separator)?).then(|| Self { table: &text[start..], skipped, separator })
        })
    }

    /// Takes the whole text as a table.
    pub fn whole(text: &'a str, separator: u8) -> Self {
        Self { table: text, skipped: 0, separator }
    }

    /// Returns the rows that are not blank, each after the number of its line. The first is the row that was
    /// found.
    pub fn rows(&self) -> impl Iterator<Item = Result<(usize, Vec<String>), Failure>> + use<'a> {
        self.rows_with(trim_cell)
    }

    /// Does the same as [`Self::rows`], but takes only spaces off the cells, and leaves their quotes.
    pub fn exact_rows(&self) -> impl Iterator<Item = Result<(usize, Vec<String>), Failure>> + use<'a> {
        self.rows_with(|cell| cell.trim().to_owned())
    }

    /// Does the same as [`Self::rows`], but a quote that is not closed spoils only its own line. Otherwise it
    /// would swallow the lines below, up to the next quote.
    pub fn checked_rows(&self) -> impl Iterator<Item = CheckedRow> + use<'a> {
        let Self { table, skipped, separator } = *self;
        let mut reader = self.reader();
        let mut record = csv::StringRecord::new();
        let mut next_line = skipped + 1;
        let records = std::iter::from_fn(move || {
            let start = reader.position().byte() as usize;
            // Text is valid UTF-8 and rows may have any length, so reading can't fail.
            reader.read_record(&mut record).ok().filter(|is_read| *is_read)?;
            let written = &table[start..reader.position().byte() as usize];
            let text = written.trim_start_matches('\n');
            let line = next_line + written.len() - text.len();
            next_line = line + text.matches('\n').count();
            let has_rows = |cell: &str| {
                cell.contains('\n') && cell.contains('@') && cell.contains(char::from(separator))
            };
            let is_sound = text.matches('"').count() % 2 == 0 && !record.iter().any(has_rows);
            Some(match is_sound {
                true => vec![(line, Ok(record.iter().map(trim_cell).collect()))],
                false => (line..)
                    .zip(text.lines())
                    .map(|(line, text)| (line, split_line(text, separator)))
                    .collect(),
            })
        });
        records.flatten().filter(|(_, row): &CheckedRow| !row.as_ref().is_ok_and(|cells| is_blank(cells)))
    }

    fn reader(&self) -> csv::Reader<&'a [u8]> {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(self.separator).has_headers(false).flexible(true).from_reader(self.table.as_bytes())
    }

    fn rows_with(
        &self,
        trim_cell: fn(&str) -> String,
    ) -> impl Iterator<Item = Result<(usize, Vec<String>), Failure>> + use<'a> {
        let records = self.reader().into_records();
        let skipped = self.skipped;
        let row = move |record: csv::StringRecord| {
            (
                record.position().map_or(0, |at| at.line() as usize) + skipped,
                record.iter().map(trim_cell).collect(),
            )
        };
        let rows = records.map(move |record| record.map(row).or_cannot(|| "read the file as CSV"));
        rows.filter(|row| !row.as_ref().is_ok_and(|(_, cells): &(_, Vec<String>)| is_blank(cells)))
    }
}

/// Returns the cells of a line that is a row by itself.
fn split_line(line: &str, separator: u8) -> Result<Vec<String>, Failure> {
    if !line.contains('"') {
        return Ok(line.split(char::from(separator)).map(trim_cell).collect());
    }
    // The line's end becomes part of a cell only if a quote is still open.
    let ended = format!("{line}\n");
    let record = Sheet::whole(&ended, separator).reader().into_records().flatten().next().unwrap_or_default();
    match record.iter().find(|cell| cell.ends_with('\n')) {
        Some(cell) => {
            let message = format!("a quote is not closed, at {:?}", excerpt(cell.trim_end()));
            Err(Failure::new(Kind::Input, message).hint("add the closing quote, or remove the opening quote"))
        }
        None => Ok(record.iter().map(trim_cell).collect()),
    }
}

fn trim_cell(cell: &str) -> String {
    cell.trim_matches(|c: char| c.is_whitespace() || "\u{feff}\u{200b}\"".contains(c)).to_owned()
}

/// Returns whether a row is empty, a comment, or a code fence of Markdown.
fn is_blank(cells: &[String]) -> bool {
    cells.iter().skip(1).all(String::is_empty)
        && cells.first().is_none_or(|first| first.is_empty() || first.starts_with(['#', '`']))
}
