//! The lists that pip writes, and the lines in them that work only on the machine where it wrote them.

use std::path::Path;

use model::text::count;
use model::{Failure, Kind};
use percent_encoding::percent_decode_str;

use super::{PackageList, entries, is_package_name, lines};
use crate::user_file::UserFile;

/// What `pip freeze` lists on older Debian and Ubuntu, though no index has it.
const PHANTOMS: [&str; 2] = ["pkg-resources==0.0.0", "pkg_resources==0.0.0"];

/// Packages that people list for pip, though only conda can install them.
const CONDA_ONLY: [&str; 6] =
    ["python", "pytorch", "cudatoolkit", "conda", "libmambapy", "anaconda-navigator"];

/// Reads a requirements file, or the table that `pip list` prints.
pub(super) fn read(file: &UserFile, list: &mut PackageList) -> Result<(), Failure> {
    let is_heading = |entry: &str| entry.split_whitespace().take(2).eq(["Package", "Version"]);
    if entries(file).next().is_some_and(|(_, first)| is_heading(first)) {
        return read_table(file, list);
    }
    check_paths(file, entries(file))?;
    if let Some((at, _)) = entries(file).find(|(_, entry)| has_single_equals_sign(entry)) {
        let failure = Failure::new(
            Kind::Input,
            "a version after a single = is conda's syntax (as in numpy=2.1), which pip does not accept",
        )
        .hint(
            "to install with pip, write == instead of =\n\
             to install with conda, add a line such as python=3.12 (Rota then reads the file as a conda \
             list), or write an environment.yml",
        );
        return Err(file.locate_failure(at, failure));
    }
    let mut names = entries(file).filter_map(|(_, entry)| entry.split(['=', '<', '>', '~', ' ']).next());
    if let Some(name) = names.find(|name| CONDA_ONLY.contains(name)) {
        list.hints.push(format!(
            "the list contains {name}, which is a conda package and not a pip package; remove that line, or \
             write an environment.yml"
        ));
    }
    if let Some(phantom) = PHANTOMS.iter().find(|phantom| lines(file).any(|(_, line)| line == **phantom)) {
        // An empty line keeps the numbers in pip's messages right.
        list.text =
            lines(file).flat_map(|(_, line)| [if line == *phantom { "" } else { line }, "\n"]).collect();
        list.notes.push(format!(
            "skipping {phantom}: it is not a real package, and Debian's pip lists it by mistake"
        ));
    }
    Ok(())
}

fn has_single_equals_sign(entry: &str) -> bool {
    entry
        .split_once('=')
        .is_some_and(|(name, rest)| is_package_name(name.trim_end()) && !rest.starts_with('='))
}

fn read_table(file: &UserFile, list: &mut PackageList) -> Result<(), Failure> {
    list.text.clear();
    for (at, row) in entries(file).skip(1).filter(|(_, row)| !row.starts_with(['-', '['])) {
        match Vec::from_iter(row.split_whitespace())[..] {
            [name, _, .., folder] if folder.contains(['/', '\\']) => list.notes.push(source_note(name)),
            [name, version] | [name, version, _] if is_package_name(name) => {
                list.text += &format!("{name}=={version}\n");
            }
            _ => {
                let failure =
                    Failure::new(Kind::Input, "this line is not a row of the table that `pip list` prints")
                        .hint("remove the line, or create the list with `pip list --format=freeze`");
                return Err(file.locate_failure(at, failure));
            }
        }
    }
    Ok(())
}

/// Returns the note for a package that was installed from a project's own folder.
pub(super) fn source_note(name: &str) -> String {
    format!(
        "skipping {name}, because it was installed from a source folder; to add it, run `pip install -e \
         FOLDER`"
    )
}

/// Returns the absolute path from which a requirement is installed, if it has one that is sure to be needed.
fn local_path(entry: &str) -> Option<String> {
    // pip decides whether a marker applies, and what a variable holds.
    if entry.contains(';') || entry.contains("${") {
        return None;
    }
    let source = match entry.split_once('@') {
        Some((name, source)) if is_package_name(name.split('[').next()?.trim_end()) => source,
        _ => entry.strip_prefix("-e ").or(entry.strip_prefix("--editable ")).unwrap_or(entry),
    };
    let source = source.split(" --").next()?.trim().trim_end_matches([' ', '\\']);
    let path = match source.strip_prefix("file://") {
        Some(address) => percent_decode_str(address.split('#').next()?).decode_utf8_lossy(),
        None => source.into(),
    };
    let is_absolute = path.starts_with('/') || path.get(1..3) == Some(":\\");
    is_absolute.then(|| path.split('[').next().unwrap_or_default().into())
}

/// Fails if a requirement is to be installed from a path that this machine doesn't have.
pub(super) fn check_paths<'a>(
    file: &UserFile,
    entries: impl Iterator<Item = (usize, &'a str)>,
) -> Result<(), Failure> {
    let is_missing = |path: String| !Path::new(&path).exists();
    let mut missing = entries.filter(|(_, entry)| local_path(entry).is_some_and(is_missing));
    let Some((at, _)) = missing.next() else { return Ok(()) };
    let others = match missing.count() {
        0 => String::new(),
        others => format!("; the same is true of {}", count(others, "other line")),
    };
    let message = format!(
        "this path does not exist here: it comes from the machine where the package was built{others}"
    );
    let hint = "`pip freeze` writes a path instead of a version for packages that were installed by conda or \
        from a file\n\
        in the original environment, create the list with `pip list --format=freeze` or `conda env export`\n\
        or edit these lines, and keep only the package names";
    Err(file.locate_failure(at, Failure::new(Kind::Input, message).hint(hint)))
}

/// Returns a hint if the list has a version such as `2.5.1+cu121`, and names no index that could have it.
pub(super) fn hint_for_other_index(text: &str) -> Option<String> {
    let names_index = |word: &str| {
        word == "-i" || word == "-f" || word.contains("index-url") || word.contains("find-links")
    };
    if text.split_whitespace().any(names_index) {
        return None;
    }
    let has_local_version =
        |word: &&str| word.split_once("==").is_some_and(|(_, version)| version.contains('+'));
    let package = text.split_whitespace().find(has_local_version)?.trim_matches(['"', '\'']);
    Some(format!(
        "PyPI has no versions that contain a +, such as {}; add a line with --extra-index-url and the URL of \
         the index that the package came from",
        model::text::excerpt(package)
    ))
}
