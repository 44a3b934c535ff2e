//! Reads the files of `--params` and `--commands`.

use model::text::{count, excerpt};
use model::{Failure, Kind, Sweep, SweepAxis};
use textfile::sheet::Sheet;

use super::COMMAND_PARAMETER;
use crate::input::Source;
use crate::{PROGRAM_NAME, output};

/// Reads a table whose first row names the parameters.
pub(super) fn table(source: &Source) -> Result<SweepAxis, Failure> {
    let read = || parse_table(&source.read_text(Sweep::MAX_BYTES)?);
    let (axis, warning) = read().map_err(|failure| failure.at(source))?;
    output::warn(PROGRAM_NAME, warning.map(|warning| format!("{source}: {warning}")));
    Ok(axis)
}

/// Reads a file with one command on each line.
pub(super) fn commands(source: &Source) -> Result<SweepAxis, Failure> {
    let read = || parse_commands(&source.read_text(Sweep::MAX_BYTES)?);
    read().map_err(|failure| failure.at(source))
}

/// Returns the table's axis, and a warning if its numbers seem to have decimal commas.
fn parse_table(text: &str) -> Result<(SweepAxis, Option<String>), Failure> {
    let no_rows = || {
        Failure::new(Kind::Input, "the file contains no parameter values").hint(
            "write the parameter names in the first row, such as lr,seed, and the values for one task in \
             each row below",
        )
    };
    // Excel can save a line such as `sep=;` above the heading.
    let is_heading = |cells: &[String]| !cells.first().is_some_and(|first| first.starts_with("sep="));
    let is_comment = |cells: &[String]| cells.first().is_some_and(|first| first.starts_with(['#', '`']));
    let sheet = Sheet::find(text, |cells| is_heading(cells) && !is_comment(cells)).ok_or_else(no_rows)?;
    let mut rows = sheet.exact_rows();
    let (_, heading) = rows.next().ok_or_else(no_rows)??;
    // A spreadsheet adds empty columns at the end, and pandas adds its index, with no name, at the start.
    let start = usize::from(heading.first().is_some_and(String::is_empty));
    let end = heading.iter().rposition(|name| !name.is_empty()).map_or(start, |last| last + 1);
    let names = heading[start..end].to_vec();
    names
        .iter()
        .try_for_each(|name| super::check_name(name).map_err(|failure| failure.at("the first row")))?;

    let mut axis = SweepAxis { names, rows: Vec::new() };
    for row in rows {
        let (line, cells) = row?;
        if cells.iter().all(String::is_empty) {
            continue;
        }
        if cells.len() < end || cells[end..].iter().any(|cell| !cell.is_empty()) {
            let message = format!(
                "line {line} has {}, but the first row names {}",
                count(cells.len().saturating_sub(start), "value"),
                count(axis.names.len(), "parameter")
            );
            return Err(Failure::new(Kind::Input, message)
                .hint("if a value contains a comma, put the value in double quotes"));
        }
        axis.rows.push(cells[start..end].to_vec());
    }
    if axis.rows.is_empty() {
        return Err(no_rows());
    }
    let has_decimal_comma = |value: &&String| {
        sheet.separator == b';' && value.contains(',') && value.replace(',', ".").parse::<f64>().is_ok()
    };
    let warning = axis.rows.iter().flatten().find(has_decimal_comma).map(|value| {
        format!(
            "values such as {} have a decimal comma; your program will get the comma, not a decimal point",
            excerpt(value)
        )
    });
    Ok((axis, warning))
}

/// Leaves out empty lines and comments. A line that ends with a backslash goes on in the next.
fn parse_commands(text: &str) -> Result<SweepAxis, Failure> {
    let mut rows = Vec::new();
    let mut command = String::new();
    for line in text.lines().map(str::trim_end).chain([""]) {
        if command.is_empty() && line.trim_start().starts_with('#') {
            continue;
        }
        command += line;
        let backslashes = line.len() - line.trim_end_matches('\\').len();
        if backslashes % 2 == 1 {
            command.pop();
        } else if !command.trim().is_empty() {
            rows.push(vec![std::mem::take(&mut command).trim().to_owned()]);
        }
    }
    if rows.is_empty() {
        return Err(
            Failure::new(Kind::Input, "the file contains no commands").hint("write one command on each line")
        );
    }
    Ok(SweepAxis { names: vec![COMMAND_PARAMETER.into()], rows })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_reads_the_same_however_it_was_saved() {
        for text in [
            "lr,text\n0.1,\"a, \"\"b\"\"\"\n",
            "sep=;\nlr;text;;\n0.1;\"a, \"\"b\"\"\";;\n;;;\n",
            "# the first try\n\nlr\ttext\n0.1\t\"a, \"\"b\"\"\"",
            ",lr,text\n0,0.1,\"a, \"\"b\"\"\"\n",
        ] {
            let (axis, warning) = parse_table(text).unwrap();
            assert_eq!([axis.names, axis.rows.concat()], [["lr", "text"], ["0.1", "a, \"b\""]], "{text}");
            assert_eq!(warning, None);
        }
        assert!(parse_table("lr;seed\n0,1;2\n").unwrap().1.is_some());
    }

    #[test]
    fn a_table_that_could_be_misread_is_refused() {
        for text in ["", "lr,seed\n", "0.1,1\n0.2,2\n", "lr,seed\n0.1\n", "lr\n0,1\n", "lr,,seed\n1,2,3\n"] {
            assert!(parse_table(text).is_err(), "{text}");
        }
    }

    #[test]
    fn commands_skip_comments_and_go_on_after_a_backslash() {
        let axis = parse_commands("#!/bin/bash\n\n a | b # c\n# old \\\nd \\ \n  --e\nf \\").unwrap();
        assert_eq!(axis.rows.concat(), ["a | b # c", "d   --e", "f"]);
    }
}
