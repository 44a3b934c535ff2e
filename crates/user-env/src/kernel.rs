//! Offering any Python as a Jupyter kernel, without installing anything into it.

use std::fs;
use std::path::{Path, PathBuf};

use model::{Failure, OrFail};
use serde::{Deserialize, Serialize};

use crate::folders;

/// A Jupyter kernel: its name, and the content of its `kernel.json`.
#[derive(Serialize, Deserialize)]
pub struct Kernel {
    name: String,
    spec: serde_json::Value,
}

impl Kernel {
    /// The name of the kernel that a new notebook gets.
    pub const DEFAULT: &str = "python3";

    /// Describes a kernel. `python` is the command that starts its Python, and `jupyter_python` is the Python
    /// to borrow ipykernel from. Returns `None` if the user has no data folder with a UTF-8 path.
    pub fn new(name: &str, label: &str, python: &[&str], jupyter_python: &str) -> Option<Self> {
        let packages = folders::data()?.join("kernels");
        let words = [
            python,
            &[
                "{resource_dir}/start-kernel.py",
                jupyter_python,
                packages.to_str()?,
                "-f",
                "{connection_file}",
            ],
        ]
        .concat();
        let spec = serde_json::json!({
            "argv": words,
            "display_name": label,
            "language": "python",
            "metadata": { "debugger": true },
        });
        Some(Self { name: name.into(), spec })
    }

    /// Returns the folder in which every Jupyter of the user's keeps its data.
    pub fn data_folder() -> Option<PathBuf> {
        std::env::var_os("JUPYTER_DATA_DIR")
            .map(PathBuf::from)
            .or_else(|| Some(folders::data()?.with_file_name("jupyter")))
    }

    /// Returns the folder of the registered kernel with this name.
    pub fn folder(name: &str) -> Option<PathBuf> {
        Some(Self::data_folder()?.join("kernels").join(name))
    }

    /// Returns the kernel's files with their contents. The paths are relative to a folder on `JUPYTER_PATH`.
    pub fn files(&self) -> [(PathBuf, String); 2] {
        let folder = Path::new("kernels").join(&self.name);
        [
            (folder.join("kernel.json"), self.spec.to_string()),
            (folder.join("start-kernel.py"), include_str!("kernel.py").into()),
        ]
    }

    /// Writes the kernel's files where every Jupyter of the user's finds them.
    pub(crate) fn register(&self) -> Result<(), Failure> {
        let folder = Self::folder(&self.name).ok_or_else(folders::no_home_failure)?;
        let write = |(path, text): (PathBuf, String)| fs::write(folder.join(folders::name_of(&path)), text);
        fs::create_dir_all(&folder)
            .and_then(|()| self.files().into_iter().try_for_each(write))
            .or_cannot(|| format!("write the Jupyter kernel {}", folder.display()))
    }
}
