//! Makes Python import the snapshot's copy of a project that is installed with `pip install -e` or by uv.
//!
//! Such an install names the project by its absolute path. Each Python of the job runs a small module as it
//! starts, which changes those paths to the copy's. So Rota need not know which environment the job will
//! activate.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::Places;

const MODULE: &str = include_str!("rota_snapshot.py");

/// Returns the folder to put on `PYTHONPATH`.
pub(super) fn folder(places: Places) -> PathBuf {
    places.own_folder().join("python")
}

/// Returns the file that [`super::start_hook`] runs.
pub(super) fn start_file(places: Places) -> PathBuf {
    places.own_folder().join("start.py")
}

/// Writes the Python module into the snapshot, with a `sitecustomize.py` and a start file that run it.
pub(super) fn install(places: Places) -> io::Result<()> {
    let folder = folder(places);
    fs::create_dir_all(&folder)?;
    fs::write(folder.join("rota_snapshot.py"), MODULE)?;
    let calls = format!("{}\n{}\n", call("redirect", places), call("keep_installs_on_project", places));
    fs::write(start_file(places), format!("{}\n{calls}", import_by_path(places)))?;
    let start = format!("import rota_snapshot\n\n{calls}rota_snapshot.run_next_sitecustomize(__file__)\n");
    fs::write(folder.join("sitecustomize.py"), start)
}

/// Returns the text of a `.pth` file for the site-packages folder `own`, which adds the packages in `below`.
/// The file works without `PYTHONPATH`.
pub(super) fn layer_file(places: Places, own: &Path, below: &Path) -> String {
    format!(
        "{}; rota_snapshot.add_layer({}, {}); {}\n",
        import_by_path(places),
        literal(own),
        literal(below),
        call("redirect", places)
    )
}

/// Returns one line of Python that imports the module without the help of `PYTHONPATH`.
fn import_by_path(places: Places) -> String {
    let folder = literal(&folder(places));
    format!("import os, sys; sys.path.append(os.fsdecode({folder})); import rota_snapshot; sys.path.pop()")
}

/// Returns Python code that calls a function of the module with the paths of the project and its copy.
fn call(function: &str, places: Places) -> String {
    format!("rota_snapshot.{function}({}, {})", literal(places.project), literal(places.copy))
}

/// Formats a path as a Python literal of bytes, in ASCII.
fn literal(path: &Path) -> String {
    format!("b'{}'", path.as_os_str().as_encoded_bytes().escape_ascii())
}
