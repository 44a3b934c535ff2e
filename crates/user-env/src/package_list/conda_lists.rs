//! The lists that conda writes: environment files, explicit lists, and the output of `conda list`.

use model::text::excerpt;
use model::{Failure, Kind};

use super::{Format, PackageList, entries, is_package_name, lines, pip_lists};
use crate::user_file::UserFile;

/// The packages that show on which other system an environment was exported.
const FOREIGN_PACKAGES: [(&str, &str); 5] = [
    ("vs2015_runtime", "Windows"),
    ("vc14_runtime", "Windows"),
    ("ucrt", "Windows"),
    ("pywin32", "Windows"),
    ("appnope", "macOS"),
];
/// Parts of the names of builds that only conda-forge makes.
const FORGE_BUILDS: [&str; 3] = ["conda_forge", "pyhd8ed1ab", "_cpython"];
const PORTABLE_EXPORT: &str =
    "in the original environment, run `conda env export --from-history`, and use the file that it prints";

/// Returns conda's name for this machine's kind, such as `linux-64`.
pub(super) fn own_platform() -> String {
    let machine = if std::env::consts::ARCH == "x86_64" { "64" } else { std::env::consts::ARCH };
    format!("linux-{machine}")
}

/// Fails if the line at this byte offset names another platform than this machine's.
fn check_platform(file: &UserFile, at: usize, platform: &str) -> Result<(), Failure> {
    let own = own_platform();
    if platform == own || !["linux-", "osx-", "win-"].iter().any(|system| platform.starts_with(system)) {
        return Ok(());
    }
    let message = format!(
        "this list of conda packages is for the platform {}, but this machine is {own}",
        excerpt(platform)
    );
    Err(file.locate_failure(at, Failure::new(Kind::Input, message).hint(PORTABLE_EXPORT)))
}

pub(super) fn read_explicit(file: &UserFile, list: &mut PackageList) -> Result<(), Failure> {
    list.format = Format::CondaExplicit;
    entries(file)
        .try_for_each(|(at, address)| check_platform(file, at, address.rsplit('/').nth(1).unwrap_or("")))
}

/// Returns whether the file has one of the top-level keys of an environment file, or of conda-lock's.
pub(super) fn is_environment(file: &UserFile) -> bool {
    entries(file).filter_map(|(_, entry)| entry.split_once(':')).any(|(key, value)| {
        let key = key.trim_matches(['{', '"', '\'', ' ']);
        ["name", "channels", "dependencies", "metadata"].contains(&key) && !value.starts_with(':')
    })
}

pub(super) fn read_environment(file: &UserFile, list: &mut PackageList) -> Result<(), Failure> {
    list.format = Format::CondaEnvironment;
    let items = || {
        entries(file)
            .filter_map(|(at, entry)| Some((at, entry.strip_prefix("- ")?.trim_matches([' ', '"', '\'']))))
    };
    // A channel can be a path too, and conda names one that is missing.
    pip_lists::check_paths(file, items().filter(|(_, item)| item.contains('@') || item.starts_with("-e ")))?;
    let pinned =
        || items().filter_map(|(_, item)| Package::parse(item)).filter(|package| package.build.is_some());
    let foreign = |package: Package| FOREIGN_PACKAGES.iter().find(|(name, _)| *name == package.name);
    if pinned().next().is_some() {
        let cause = match pinned().find_map(foreign) {
            Some((_, system)) => {
                format!("the list was exported on {system}, and its package builds do not exist for Linux")
            }
            None => {
                "the list names exact package builds, which exist only for the system where the list was \
                 exported"
                    .into()
            }
        };
        list.hints.push(format!("{cause}; {PORTABLE_EXPORT}"));
    }
    Ok(())
}

/// One package, as `conda list` shows it.
struct Package<'a> {
    name: &'a str,
    version: &'a str,
    build: Option<&'a str>,
    channel: Option<&'a str>,
}

impl<'a> Package<'a> {
    /// Reads `name=version=build` or `name=version`, or a row of a table with those and the channel.
    fn parse(entry: &'a str) -> Option<Self> {
        let parts = match entry.contains('=') {
            true => Vec::from_iter(entry.split('=')),
            false => Vec::from_iter(entry.split_whitespace()),
        };
        let [name, version, ref rest @ ..] = parts[..] else { return None };
        let is_version = version.starts_with(|c: char| c.is_ascii_alphanumeric())
            && !version.contains([' ', ';', '<', '>']);
        let is_sound = is_package_name(name) && is_version && rest.len() <= 2 && !rest.contains(&"");
        is_sound.then(|| Self { name, version, build: rest.first().copied(), channel: rest.get(1).copied() })
    }
}

fn is_table_heading(line: &str) -> bool {
    line.trim_start_matches('#').split_whitespace().take(3).eq(["Name", "Version", "Build"])
}

/// Returns whether this is one of the lines above the packages, which mamba doesn't mark as comments.
fn is_preamble(entry: &str) -> bool {
    entry.starts_with("List of packages in environment") || entry.starts_with('─') || is_table_heading(entry)
}

/// Returns whether the file has a sign that `conda list` wrote it, or that it was written for conda.
pub(super) fn is_export(file: &UserFile) -> bool {
    let is_table = lines(file).any(|(_, line)| is_table_heading(line));
    // People rewrite such a list for pip and keep its comments, so an entry must show it too.
    entries(file).any(|(_, entry)| {
        let is_own = |package: Package| match entry.contains('=') {
            true => package.build.is_some() || package.name == "python",
            false => is_table,
        };
        Package::parse(entry).is_some_and(is_own)
            || entry.split_once("::").is_some_and(|(channel, _)| channel.split('/').all(is_package_name))
    })
}

/// Turns the output of `conda list` into an environment file. conda can't read that output back itself if pip
/// installed some of the packages.
pub(super) fn read_export(file: &UserFile, list: &mut PackageList) -> Result<(), Failure> {
    for (at, line) in lines(file) {
        check_platform(file, at, line.strip_prefix("# platform:").unwrap_or_default().trim())?;
    }
    let (mut channels, mut for_conda, mut for_pip) = (Vec::new(), Vec::new(), Vec::new());
    for (_, entry) in entries(file).filter(|(_, entry)| !is_preamble(entry)) {
        match Package::parse(entry) {
            Some(Package { name, build: Some("dev_0" | "<develop>"), .. }) => {
                list.notes.push(pip_lists::source_note(name));
            }
            Some(Package { name, version, build: Some("pypi_0" | "<pip>"), .. }) => {
                for_pip.push(format!("{name}=={version}"));
            }
            Some(Package { name, version, build: Some(build), channel }) => {
                let is_from_forge = FORGE_BUILDS.iter().any(|part| build.contains(part));
                channels.extend(channel.or(is_from_forge.then_some("conda-forge")));
                for_conda.push(format!("{name}={version}={build}"));
            }
            _ => for_conda.push(entry.into()),
        }
    }
    channels.sort_unstable();
    channels.dedup();
    // JSON's strings and lists are YAML's too.
    let item = |indent: &str, text: &String| format!("{indent}- {}\n", serde_json::json!(text));
    list.text = if channels.is_empty() {
        String::new()
    } else {
        format!("channels: {}\n", serde_json::json!(channels))
    };
    list.text += "dependencies:\n";
    list.text.extend(for_conda.iter().map(|package| item("  ", package)));
    if !for_pip.is_empty() {
        list.text += "  - pip\n  - pip:\n";
        list.text.extend(for_pip.iter().map(|package| item("      ", package)));
    }
    list.format = Format::CondaEnvironment;
    list.hints.push(format!(
        "this list was written by conda, and such lists often do not say which channels the packages come \
         from; {PORTABLE_EXPORT}"
    ));
    Ok(())
}
