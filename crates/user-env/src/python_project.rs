//! Recognises a project that lists its packages in `pyproject.toml`, or in the files of uv or pixi.

use std::path::{Path, PathBuf};

use model::{Environment, Failure, Kind};
use serde::Deserialize;

use crate::user_file::UserFile;
use crate::{folders, tools};

const MAX_MANIFEST_BYTES: u64 = 4 << 20;
const PYPROJECT: &str = "pyproject.toml";
const UV_LOCK: &str = "uv.lock";
const PIXI_MANIFEST: &str = "pixi.toml";
const PIXI_LOCK: &str = "pixi.lock";
const PYLOCK: &str = "pylock.toml";
const SETUP_SCRIPT: &str = "setup.py";
/// The files of the tools that Rota doesn't run, each with the command that exports their packages.
const OTHER_TOOLS: [(&str, &str); 3] = [
    ("poetry.lock", "poetry export --output requirements.txt"),
    ("pdm.lock", "pdm export --output requirements.txt"),
    ("Pipfile", "pipenv requirements >requirements.txt"),
];

/// A project, with the way in which its packages are installed.
pub struct PythonProject {
    /// The file that says most about the packages, which is the lock file if there is one.
    pub file: PathBuf,
    pub installer: Installer,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Installer {
    /// `uv sync`. A workspace whose root is no project itself needs the packages of all its members.
    Uv { is_locked: bool, all_members: bool },
    /// `pixi install`, with this manifest.
    Pixi { is_locked: bool, manifest: PathBuf },
    /// `uv pip install`, for the standard lock file of PEP 751.
    Pylock,
    /// `pip install --editable`, for a project that can be built.
    PipEditable,
    /// `pip install` with these requirements, for a project that only lists them.
    PipRequirements(Vec<String>),
}

/// The parts of `pyproject.toml` that tell who installs the project.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Pyproject {
    project: Option<ProjectTable>,
    #[serde(rename = "build-system")]
    build_system: Option<toml::Table>,
    tool: toml::Table,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ProjectTable {
    dependencies: Vec<String>,
    dynamic: Vec<String>,
}

impl PythonProject {
    /// Returns the project that this file belongs to, or `None` if the file is a plain list of packages.
    pub fn of_file(path: &Path) -> Result<Option<Self>, Failure> {
        let name = folders::name_of(path);
        let is_pylock = name.starts_with("pylock.") && name.ends_with(".toml");
        let is_other_tools = OTHER_TOOLS.iter().any(|(file, _)| *file == name);
        let is_known = [PYPROJECT, UV_LOCK, PIXI_MANIFEST, PIXI_LOCK, SETUP_SCRIPT].contains(&name.as_str());
        if !(path.is_dir() || is_pylock || is_other_tools || is_known) {
            return Ok(None);
        }
        let path = path.canonicalize().map_err(|error| {
            Failure::new(Kind::NotFound, format!("cannot read {}: {}", path.display(), error.kind()))
        })?;
        let folder = if path.is_dir() { &path } else { path.parent().unwrap_or(&path) };
        let project = match name.as_str() {
            _ if is_pylock => Some(Self { file: path.clone(), installer: Installer::Pylock }),
            UV_LOCK => Some(Self::of_uv(folder, &Pyproject::read(folder)?)),
            PIXI_MANIFEST | PIXI_LOCK => Some(Self::of_pixi(folder)),
            _ => Self::in_folder(folder)?,
        };
        let failure = Failure::new(Kind::Input, format!("{} does not list any packages", path.display()))
            .hint("give a requirements.txt, or a pyproject.toml that has a [project] table");
        project.ok_or(failure).map(Some)
    }

    /// Returns the project in this folder if uv or pixi has locked its packages. Any plain list beside such a
    /// project is only a part or a copy.
    pub fn locked_in(folder: &Path) -> Result<Option<Self>, Failure> {
        let is_locked = [UV_LOCK, PIXI_LOCK, PIXI_MANIFEST].iter().any(|file| folder.join(file).is_file());
        if is_locked { Self::in_folder(folder) } else { Ok(None) }
    }

    /// Returns the project in this folder, or in the nearest folder above it within the repository or the
    /// home.
    pub fn around(folder: &Path) -> Result<Option<Self>, Failure> {
        let home = std::env::home_dir();
        for above in folder.ancestors() {
            let project = Self::in_folder(above)?;
            if project.is_some() || above.join(".git").exists() || Some(above) == home.as_deref() {
                return Ok(project);
            }
        }
        Ok(None)
    }

    fn in_folder(folder: &Path) -> Result<Option<Self>, Failure> {
        let has = |file: &str| folder.join(file).is_file();
        let pyproject = Pyproject::read(folder)?;
        if has(PIXI_LOCK) || has(PIXI_MANIFEST) || pyproject.tool.contains_key("pixi") {
            return Ok(Some(Self::of_pixi(folder)));
        }
        let is_in_uv_workspace =
            has(PYPROJECT) && folder.ancestors().any(|above| above.join(UV_LOCK).is_file());
        if is_in_uv_workspace || pyproject.tool.contains_key("uv") {
            return Ok(Some(Self::of_uv(folder, &pyproject)));
        }
        if has(PYLOCK) {
            return Ok(Some(Self { file: folder.join(PYLOCK), installer: Installer::Pylock }));
        }
        if let Some((file, export)) = OTHER_TOOLS.iter().find(|(file, _)| has(file)) {
            return Err(Failure::new(
                Kind::Unsupported,
                format!("Rota can't install from {}", folder.join(file).display()),
            )
            .hint(format!("first run `{export}`, and then run this command again")));
        }
        let can_be_built = pyproject.build_system.is_some() || has(SETUP_SCRIPT);
        let installer = match pyproject.project {
            _ if can_be_built => Installer::PipEditable,
            Some(project) if project.dynamic.iter().any(|field| field == "dependencies") => {
                Installer::PipEditable
            }
            Some(project) => Installer::PipRequirements(project.dependencies),
            None => return Ok(None),
        };
        Ok(Some(Self { file: folder.join(if has(PYPROJECT) { PYPROJECT } else { SETUP_SCRIPT }), installer }))
    }

    fn of_uv(folder: &Path, pyproject: &Pyproject) -> Self {
        let is_locked = folder.ancestors().any(|above| above.join(UV_LOCK).is_file());
        let file = Some(folder.join(UV_LOCK)).filter(|lock| lock.is_file()).unwrap_or(folder.join(PYPROJECT));
        Self { file, installer: Installer::Uv { is_locked, all_members: pyproject.project.is_none() } }
    }

    fn of_pixi(folder: &Path) -> Self {
        let manifest =
            Some(folder.join(PIXI_MANIFEST)).filter(|own| own.is_file()).unwrap_or(folder.join(PYPROJECT));
        let lock = Some(folder.join(PIXI_LOCK)).filter(|lock| lock.is_file());
        let installer = Installer::Pixi { is_locked: lock.is_some(), manifest: manifest.clone() };
        Self { file: lock.unwrap_or(manifest), installer }
    }

    pub fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    /// Returns whether the project's own tool makes the whole environment, so that it can't build on another.
    pub fn makes_own_environment(&self) -> bool {
        matches!(self.installer, Installer::Uv { .. } | Installer::Pixi { .. })
    }
}

impl Pyproject {
    /// Reads the folder's `pyproject.toml`. A missing one counts as empty.
    fn read(folder: &Path) -> Result<Self, Failure> {
        let path = folder.join(PYPROJECT);
        if path.is_file() { UserFile::open(&path, MAX_MANIFEST_BYTES)?.toml() } else { Ok(Self::default()) }
    }
}

/// Looks for uv or pixi on the `PATH`, and where their own installers put them.
pub fn find_tool(name: &str, environment: &Environment) -> Option<PathBuf> {
    let home = std::env::home_dir().unwrap_or_default();
    tools::find_on_path(
        name,
        environment,
        [".local/bin", ".pixi/bin", ".cargo/bin"].map(|folder| home.join(folder)),
    )
}

/// Finds the tool that a project needs, or fails with the way to get it.
pub(crate) fn require_tool(
    name: &str,
    project: &PythonProject,
    environment: &Environment,
) -> Result<PathBuf, Failure> {
    find_tool(name, environment).ok_or_else(|| {
        let installer =
            if name == "uv" { "`pipx install uv`" } else { "`conda install -c conda-forge pixi`" };
        Failure::new(
            Kind::Unsupported,
            format!("{} needs {name}, which is not on your PATH", project.file.display()),
        )
        .hint(format!("install {name}, for example with {installer}, or load its module with --module"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn installer(files: &[(&str, &str)]) -> Result<Option<Installer>, Failure> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(folder.path().join(".git")).unwrap();
        std::fs::create_dir_all(folder.path().join("src")).unwrap();
        for (name, text) in files {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        Ok(PythonProject::around(&folder.path().join("src"))?.map(|project| project.installer))
    }

    #[test]
    fn each_kind_of_project_gets_its_own_tool() {
        let listed = (PYPROJECT, "[project]\nname = 'p'\ndependencies = ['six']");
        let found = |files: &[(&str, &str)]| installer(files).unwrap();
        assert_eq!(
            found(&[listed, (UV_LOCK, "")]),
            Some(Installer::Uv { is_locked: true, all_members: false })
        );
        assert!(matches!(
            found(&[(PYPROJECT, "[tool.pixi.workspace]")]),
            Some(Installer::Pixi { is_locked: false, .. })
        ));
        assert_eq!(found(&[listed, (PYLOCK, "")]), Some(Installer::Pylock));
        assert_eq!(found(&[listed]), Some(Installer::PipRequirements(vec!["six".into()])));
        assert_eq!(found(&[(SETUP_SCRIPT, "")]), Some(Installer::PipEditable));
        assert_eq!(found(&[(PYPROJECT, "[tool.ruff]")]), None);
        assert!(installer(&[listed, ("poetry.lock", "")]).is_err());
    }
}
