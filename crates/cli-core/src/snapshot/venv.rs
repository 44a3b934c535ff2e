//! Gives a snapshot its own venv, as a layer over the user's.
//!
//! `uv run`, `uv sync` and `pip install -e .` install the project that they are run in. In a snapshot they
//! would point the user's venv at the copy, and the user's later edits would be ignored. So the job gets a
//! venv that sees all of the user's packages, and that receives whatever is installed.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use model::Environment;
use user_env::environments::site_packages;
use user_env::folders::{entries, name_of};

use super::{Places, imports, prepend};

const VENV_CONFIG: &str = "pyvenv.cfg";
/// The size of the largest script. A larger file in `bin` is a compiled program, and doesn't name its venv.
const MAX_SCRIPT_BYTES: u64 = 64 << 10;

/// Returns whether `path` is a venv that has the project installed, or that is the usual place to install it.
pub(super) fn could_be_repointed(path: &Path, project: &Path) -> bool {
    let is_beside_a_package = || path.starts_with(project) && path.parent().is_some_and(is_package);
    path.join(VENV_CONFIG).exists() && (is_beside_a_package() || has_installed(path, project))
}

/// Returns whether pip could install the folder.
pub(super) fn is_package(folder: &Path) -> bool {
    ["pyproject.toml", "setup.py"].iter().any(|name| folder.join(name).exists())
}

/// Returns whether a package in the venv or the conda environment refers to the project's folder.
pub(super) fn has_installed(venv: &Path, project: &Path) -> bool {
    let project = project.to_string_lossy();
    let names_project = |file: &Path| fs::read_to_string(file).is_ok_and(|text| text.contains(&*project));
    site_packages(venv).iter().flat_map(|folder| entries(folder)).any(|entry| {
        match entry.extension().and_then(|ending| ending.to_str()) {
            Some("dist-info") => names_project(&entry.join("direct_url.json")),
            Some("pth" | "egg-link") => names_project(&entry),
            _ => false,
        }
    })
}

/// Replaces each venv in the variables that the job could point at the copy with its layer.
pub(super) fn set_variables(places: Places, variables: &mut Environment) -> io::Result<()> {
    let folder_in = |variables: &Environment, name: &str| {
        variables
            .get(name)
            .map(|value| PathBuf::from(value.as_os_str()))
            .filter(|folder| folder.is_absolute())
    };
    if let Some(venv) = folder_in(variables, "UV_PROJECT_ENVIRONMENT") {
        variables.insert("UV_PROJECT_ENVIRONMENT".into(), layer_for(places, &venv)?.into_os_string().into());
    }
    let active = folder_in(variables, "VIRTUAL_ENV");
    if let Some(venv) = active.filter(|venv| could_be_repointed(&resolve_parent(venv), places.project)) {
        let layer = layer_for(places, &venv)?;
        prepend(variables, "PATH", &layer.join("bin"));
        variables.insert("VIRTUAL_ENV".into(), layer.into_os_string().into());
    }
    Ok(())
}

/// Resolves the links in the venv's parent folders, as they are resolved in the project's path. The venv
/// itself may be a link, which is kept.
fn resolve_parent(venv: &Path) -> PathBuf {
    let parent = venv.parent().and_then(|parent| parent.canonicalize().ok());
    parent.zip(venv.file_name()).map_or(venv.into(), |(parent, name)| parent.join(name))
}

/// Returns the venv's layer: the one in the venv's place in the copy, or else one among Rota's files, which
/// is made if necessary.
fn layer_for(places: Places, venv: &Path) -> io::Result<PathBuf> {
    let real = resolve_parent(venv);
    let real_copy = places.copy.canonicalize()?;
    if let Ok(below) = real.strip_prefix(places.project)
        && places.copy.join(below).canonicalize().is_ok_and(|layer| layer.starts_with(&real_copy))
    {
        return Ok(places.copy.join(below));
    }
    let layer =
        places.own_folder().join("venvs").join(real.to_string_lossy().trim_matches('/').replace('/', "-"));
    if !layer.exists() && venv.join(VENV_CONFIG).exists() {
        make_layer(places, venv, &layer).inspect_err(|_| drop(fs::remove_dir_all(&layer)))?;
    }
    Ok(layer)
}

/// Makes a layer over `venv`. No folder in the layer is a link, so nothing that an installer removes or adds
/// there reaches `venv`.
pub(super) fn make_layer(places: Places, venv: &Path, layer: &Path) -> io::Result<()> {
    let settings = fs::read(venv.join(VENV_CONFIG))?;
    fs::create_dir_all(layer)?;
    fs::write(layer.join(VENV_CONFIG), &settings)?;
    fs::write(layer.join(".gitignore"), "*\n")?;
    link_programs(venv, layer)?;
    for name in ["etc", "share"].into_iter().filter(|name| venv.join(name).is_dir()) {
        link_files(&venv.join(name), &layer.join(name))?;
    }
    if venv.join("lib64").is_symlink() {
        symlink("lib", layer.join("lib64"))?;
    }
    let is_made_by_uv = String::from_utf8_lossy(&settings).lines().any(|line| line.starts_with("uv ="));
    for below in site_packages(venv) {
        let own = layer.join(below.strip_prefix(venv).map_err(io::Error::other)?);
        fs::create_dir_all(&own)?;
        fs::write(own.join("rota-snapshot.pth"), imports::layer_file(places, &own, &below))?;
        if is_made_by_uv {
            copy_records(&below, &own)?;
        }
    }
    Ok(())
}

/// Fills the layer's `bin`. Scripts name their venv, in their first line or to activate it, so they are
/// copied and changed to name the layer. Other programs are linked.
fn link_programs(venv: &Path, layer: &Path) -> io::Result<()> {
    let real = venv.canonicalize()?;
    let new = layer.to_string_lossy();
    let old_names = [venv.to_string_lossy(), real.to_string_lossy()];
    fs::create_dir(layer.join("bin"))?;
    for program in entries(&venv.join("bin")).into_iter().filter(|program| !program.is_dir()) {
        let target = layer.join("bin").join(name_of(&program));
        let found = program.symlink_metadata()?;
        let script =
            (found.is_file() && found.len() <= MAX_SCRIPT_BYTES).then(|| fs::read_to_string(&program).ok());
        let Some(script) = script.flatten() else {
            symlink(&program, target)?;
            continue;
        };
        let old = old_names.iter().find(|old| script.contains(&***old));
        fs::write(&target, old.map_or(script.clone(), |old| script.replace(&**old, &new)))?;
        fs::set_permissions(target, found.permissions())?;
    }
    Ok(())
}

/// Recreates a tree of folders, with a link for each file. Links to folders are left out.
fn link_files(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    for entry in entries(from) {
        let target = to.join(entry.file_name().unwrap_or_default());
        if !entry.is_dir() {
            symlink(&entry, target)?;
        } else if !entry.is_symlink() {
            link_files(&entry, &target)?;
        }
    }
    Ok(())
}

/// Copies the `.dist-info` records. Unlike pip, uv looks only in a venv's own folder to see what is
/// installed, and without the records it would install every package again for each snapshot.
fn copy_records(from: &Path, to: &Path) -> io::Result<()> {
    for record in entries(from).into_iter().filter(|entry| name_of(entry).ends_with(".dist-info")) {
        let name = name_of(&record);
        fs::create_dir(to.join(&name))?;
        for file in entries(&record).into_iter().filter(|file| file.is_file()) {
            let target = to.join(&name).join(name_of(&file));
            if file.ends_with("RECORD") {
                // This lists what uninstalling removes. Only the records and the programs are in the layer.
                let list = fs::read_to_string(&file)?;
                let kept = list
                    .split_inclusive('\n')
                    .filter(|line| line.starts_with(&name) || line.starts_with("../"));
                fs::write(target, kept.collect::<String>())?;
            } else {
                fs::copy(&file, target)?;
            }
        }
    }
    Ok(())
}
