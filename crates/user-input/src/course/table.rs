//! Finding the heading and the rows of a course list.

use std::cmp::Reverse;

use model::{Failure, Kind};
use textfile::sheet::{CheckedRow, Sheet};

use super::columns::is_address;
use super::headings;

pub(super) struct Table {
    /// The title of each column. All are empty if the list has no heading.
    pub titles: Vec<String>,
    pub rows: Vec<CheckedRow>,
}

impl Table {
    pub fn find(text: &str) -> Option<Self> {
        let mut table = Self::under_known_heading(text).or_else(|| Self::around_addresses(text))?;
        let Self { titles, rows } = &mut table;
        // Lists that were pasted together have their heading several times.
        rows.retain(|(_, row)| !row.as_ref().is_ok_and(|cells| is_same_heading(cells, titles)));
        for (_, row) in rows {
            if row.as_ref().is_ok_and(|cells| cells.iter().skip(titles.len()).any(|cell| !cell.is_empty())) {
                *row = Err(Failure::new(Kind::Input, "the line has more columns than the header")
                    .hint("if a name contains a comma, put the name in double quotes"));
            }
        }
        Some(table)
    }

    fn under_known_heading(text: &str) -> Option<Self> {
        let mut rows = Sheet::find(text, headings::is_known)?.checked_rows();
        Some(Self { titles: rows.next()?.1.ok()?, rows: rows.collect() })
    }

    /// Finds a table by its addresses. Its heading, in whatever language, is the fullest row above them.
    fn around_addresses(text: &str) -> Option<Self> {
        let separator = Sheet::find(text, |cells| cells.iter().any(|cell| is_address(cell)))?.separator;
        let mut rows = Vec::from_iter(Sheet::whole(text, separator).checked_rows());
        let sound = || rows.iter().enumerate().filter_map(|(at, (_, row))| Some((at, row.as_ref().ok()?)));
        let with_address = sound().filter(|(_, cells)| cells.iter().any(|cell| is_address(cell)));
        // The middle row shows the table's shape, whatever a title above it or a total below it holds.
        let with_address = Vec::from_iter(with_address);
        let (_, typical) = *with_address.get(with_address.len() / 2)?;
        let place = typical.iter().position(|cell| is_address(cell))?;
        let has_address = |cells: &[String]| cells.get(place).is_some_and(|cell| cell.contains('@'));
        let (first, _) = sound().find(|(_, cells)| has_address(cells))?;
        let filled = |cells: &[String]| cells.iter().filter(|cell| !cell.is_empty()).count();
        let above = sound().take_while(|(at, _)| *at < first);
        let heading = above
            .filter(|(_, cells)| cells.get(place).is_some_and(|cell| !cell.is_empty()))
            .max_by_key(|(at, cells)| (filled(cells), Reverse(*at)));
        let (start, titles) = match heading {
            Some((at, cells)) if typical.len() > 1 => (at + 1, cells.clone()),
            // In a single column, a title can't be told from the heading.
            Some((_, cells)) => (first, cells[..1].to_vec()),
            None => (0, vec![String::new(); typical.len()]),
        };
        Some(Self { titles, rows: rows.split_off(start) })
    }
}

fn is_same_heading(cells: &[String], titles: &[String]) -> bool {
    let is_same = |(cell, title): (&String, &String)| cell.to_lowercase() == title.to_lowercase();
    cells.len() == titles.len() && cells.iter().zip(titles).all(is_same)
}
