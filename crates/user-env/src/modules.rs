//! Listing and loading software modules, with Lmod or Environment Modules.

use std::path::{Path, PathBuf};

use model::text::join;
use model::{Environment, Failure};
use textfile::shell::{MODULE, quote};

use crate::{bash, folders, tools};

/// The files that define the function `module`. Those that a login reads come first, because they also set
/// the site's `MODULEPATH`.
const INIT_FILES: [&str; 6] = [
    "/etc/profile.d/z00_lmod.sh",
    "/etc/profile.d/lmod.sh",
    "/etc/profile.d/modules.sh",
    "/usr/share/lmod/lmod/init/sh",
    "/usr/share/modules/init/sh",
    "/usr/share/Modules/init/sh",
];

fn init_files(environment: &Environment) -> impl Iterator<Item = PathBuf> {
    let of_login = environment.get("MODULESHOME").map(|home| Path::new(home.as_os_str()).join("init/sh"));
    of_login.into_iter().chain(INIT_FILES.map(PathBuf::from)).filter(|file| file.is_file())
}

pub fn is_installed(environment: &Environment) -> bool {
    init_files(environment).next().is_some()
}

/// Returns shell code that defines the function `module`.
pub(crate) fn hook(environment: &Environment) -> Result<String, Failure> {
    let files = Vec::from_iter(init_files(environment));
    let line =
        |file: &PathBuf| format!("command -v module >/dev/null || . {}", quote(&file.to_string_lossy()));
    if files.is_empty() {
        Err(tools::missing("Lmod or Environment Modules", "lmod"))
    } else {
        Ok(join(files.iter().map(line), "\n"))
    }
}

/// Returns the shell code to run before calling `module`. It is empty if the login has exported a real
/// function, which may be the site's own.
fn preamble(environment: &Environment) -> Result<String, Failure> {
    match environment.get(&textfile::shell::function_variable(MODULE)) {
        Some(function) if !function.lossy().contains(textfile::shell::HOOK_VERB) => Ok(String::new()),
        _ => Ok(bash::replace_stand_in(MODULE, &hook(environment)?)),
    }
}

/// Returns the modules that can be loaded now, such as `cuda/12.4`. The list is empty on a machine without
/// modules.
pub fn available(environment: &Environment) -> Result<Vec<String>, Failure> {
    let Ok(preamble) = preamble(environment) else { return Ok(Vec::new()) };
    let mut bash = tools::command(tools::require("bash", "bash")?, environment);
    let listing = tools::capture_output(
        bash.args(["-c", &format!("{preamble}\nmodule -t avail 2>&1; true")]),
        "list the modules",
    )?;
    Ok(read_listing(&listing))
}

fn read_listing(listing: &str) -> Vec<String> {
    let name = |line: &str| {
        let name = line.split(['(', '<']).next()?.trim();
        (!name.is_empty() && !name.ends_with([':', '/']) && !name.contains(' ')).then(|| name.to_owned())
    };
    let mut names: Vec<String> = listing.lines().filter_map(name).collect();
    names.sort_by_key(|name| (name.to_lowercase(), name.clone()));
    names.dedup();
    names
}

/// Loads the modules, by changing `environment`.
pub(crate) fn load(environment: &mut Environment, names: &[String]) -> Result<(), Failure> {
    // They are loaded one at a time, because in a hierarchy each module makes more of them available.
    for name in names {
        // To Lmod, a leading dash means to unload.
        if name.starts_with('-')
            && let Some(failure) = unknown(name, environment)
        {
            return Err(failure);
        }
        let lines = format!("{}\nmodule load {}", preamble(environment)?, quote(name));
        bash::apply(environment, &lines, &format!("load the module {name}")).map_err(|failure| {
            // This message of Lmod's says what must be loaded first, which is better advice than Rota has.
            if failure.message.contains("cannot be loaded as requested") {
                return failure;
            }
            unknown(name, environment).unwrap_or(failure)
        })?;
    }
    Ok(())
}

/// Returns the failure for a module that does not exist, or `None` if it does.
fn unknown(name: &str, environment: &Environment) -> Option<Failure> {
    let all = available(environment).unwrap_or_default();
    let base_name = |name: &str| name.split('/').next().unwrap_or(name).to_owned();
    if all.iter().any(|known| known == name || base_name(known) == name) {
        return None;
    }
    let versions: Vec<String> =
        all.iter().filter(|known| base_name(known).eq_ignore_ascii_case(&base_name(name))).cloned().collect();
    let mut known = if versions.is_empty() { all } else { versions };
    if !name.contains('/') {
        known = known.iter().map(|known| base_name(known)).collect();
        known.dedup();
    }
    Some(folders::unknown_name_failure(
        "module",
        name,
        &known,
        "run `rota software WORD` to search the modules",
    ))
}

#[cfg(test)]
mod tests {
    #[test]
    fn both_tools_terse_listings_are_read() {
        let listing = "/opt/modules:\nCUDA/\nCUDA/12.4\nbwa/0.7(default) <L>\n\n\
                       /more modules:\nCUDA/12.4\nNo module(s) found\n";
        assert_eq!(super::read_listing(listing), ["bwa/0.7", "CUDA/12.4"]);
    }
}
