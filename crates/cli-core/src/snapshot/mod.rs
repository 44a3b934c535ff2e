//! Implements `--snapshot`: a copy of the code for a job to run from.
//!
//! Small files that git would not ignore are copied. Everything else, such as data sets, folders of
//! checkpoints and environments, is linked, so that it is still there under the same name. What Python needs
//! beyond that is in [`imports`], [`venv`] and [`start_hook`].

mod imports;
pub mod inventory;
mod start_hook;
mod venv;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

use ignore::DirEntry;
use model::text::count;
use model::{Environment, Failure, Kind, Memory, OrFail, Submission};
use slurm_compat::pattern;

use crate::{output, project};

const MAX_FILE_BYTES: u64 = 10 << 20;
const MAX_FILES: usize = 20_000;
const MAX_BYTES: u64 = 1 << 30;
/// Above this many files, copying takes long enough to announce.
const MANY_FILES: usize = 2000;
/// The folder in a snapshot that holds Rota's own files.
const OWN_FOLDER: &str = ".rota-snapshot";
/// The file in that folder that holds the project's path.
const PROJECT_FILE: &str = "project";

/// A copy of a project that jobs run from.
pub struct CodeSnapshot {
    pub folder: PathBuf,
    /// The project that was copied. It is `None` for a snapshot of release 0.1.0, which did not record that.
    project: Option<PathBuf>,
}

impl CodeSnapshot {
    /// Returns the snapshot that a job's working folder is in, if any. Fails if the snapshot has been
    /// removed.
    pub fn around(work_dir: &str) -> Result<Option<Self>, Failure> {
        let is_snapshot = |folder: &&Path| {
            folder.parent().is_some_and(|snapshots_folder| snapshots_folder.ends_with("rota/snapshots"))
        };
        let Some(folder) = Path::new(work_dir).ancestors().find(is_snapshot) else { return Ok(None) };
        if !folder.is_dir() {
            let message = format!(
                "the job ran from the snapshot {} (a copy of your code), which has been removed",
                folder.display()
            );
            return Err(Failure::new(Kind::NotFound, message).hint("submit the job again with --snapshot"));
        }
        let project = fs::read(folder.join(OWN_FOLDER).join(PROJECT_FILE)).ok();
        Ok(Some(Self {
            folder: folder.components().collect(),
            project: project.map(|path| OsString::from_vec(path).into()),
        }))
    }

    /// Returns the folder that makes Python import the copy when it is on `PYTHONPATH`.
    pub fn python_folder(&self) -> Option<PathBuf> {
        self.project.as_ref().map(|project| imports::folder(Places { project, copy: &self.folder }))
    }

    /// Changes a job's variables so that Python imports the copy, and so that no installer points the user's
    /// venv at the copy.
    pub fn set_variables(&self, variables: &mut Environment) -> Result<(), Failure> {
        let Some(project) = &self.project else {
            // In such an old snapshot, `.venv` is a link to the user's own venv.
            if self.folder.join(".venv").is_symlink() {
                variables.insert("UV_NO_SYNC".into(), "1".into());
            }
            return Ok(());
        };
        let places = Places { project, copy: &self.folder };
        prepend(variables, "PYTHONPATH", &imports::folder(places));
        variables.insert(start_hook::VARIABLE.into(), imports::start_file(places).into_os_string().into());
        venv::set_variables(places, variables)
            .or_cannot(|| format!("create a venv in {}", self.folder.display()))
    }
}

/// The paths of a project and of its copy.
#[derive(Clone, Copy)]
struct Places<'a> {
    project: &'a Path,
    copy: &'a Path,
}

impl Places<'_> {
    fn own_folder(self) -> PathBuf {
        self.copy.join(OWN_FOLDER)
    }
}

/// Puts a folder first in a list such as `PATH`.
fn prepend(variables: &mut Environment, name: &str, folder: &Path) {
    let mut list = folder.as_os_str().to_owned();
    if let Some(rest) = variables.get(name).filter(|rest| !rest.0.is_empty()) {
        list.extend([":".as_ref(), rest.as_os_str()]);
    }
    variables.insert(name.into(), list.into());
}

/// Returns the folder that holds the user's snapshots.
fn snapshots_folder() -> Result<PathBuf, Failure> {
    let folder = protocol::socket::user_state().map(|state| state.join("snapshots"));
    folder.ok_or_else(|| {
        Failure::new(Kind::System, "cannot store a snapshot, because you have no home folder")
            .hint("set the environment variable HOME")
    })
}

/// Copies the project around the job's working folder, and points the submission at the copy.
pub fn take(submission: &mut Submission, program_name: &str) -> Result<(), Failure> {
    let asked = submission.spec.work_dir.clone();
    let work_dir = fs::canonicalize(&asked).or_cannot(|| format!("copy {asked}"))?;
    let root = project::root(&work_dir);
    let snapshots_folder = snapshots_folder()?;
    let kept = select_files(root, &work_dir, &snapshots_folder)?;
    refuse_strict_install(submission, root, &kept)?;
    let active_venv =
        submission.process.environment.get("VIRTUAL_ENV").map(|venv| PathBuf::from(venv.as_os_str()));
    if kept.len() > MANY_FILES {
        output::message(
            program_name,
            format_args!("copying {} from {}", count(kept.len(), "file"), root.display()),
        );
    }

    let suffix: String = std::iter::repeat_with(fastrand::lowercase).take(6).collect();
    let clock = output::clock();
    let copy = snapshots_folder.join(format!("{}-{suffix}", clock.strftime("%Y%m%d-%H%M%S", clock.now)));
    let snapshot = CodeSnapshot { folder: copy.clone(), project: Some(root.into()) };
    let mut make = || {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&copy)
            .or_cannot(|| format!("create {}", copy.display()))?;
        populate(root, &copy, &kept)?;
        snapshot.set_variables(&mut submission.process.environment)
    };
    if let Err(failure) = make() {
        let _ = fs::remove_dir_all(&copy);
        return Err(failure);
    }

    let inside = |path: &Path| Some(copy.join(path.strip_prefix(root).ok()?));
    let copied_work_dir =
        pattern::absolute("/", &inside(&work_dir).unwrap_or(copy.clone()).to_string_lossy());
    output::message(
        program_name,
        format_args!(
            "the job runs from a copy of your code in {copied_work_dir}; new files that the job writes will \
             be there too"
        ),
    );
    for argument in &mut submission.program.arguments {
        let path = Path::new(argument.as_os_str());
        if let Some(copied) = inside(path)
            && kept.contains(path)
            && path.is_file()
        {
            *argument = copied.into_os_string().into();
        }
    }
    // The snapshot's links lead back to the project, so a container must see the project too.
    let contains_home = std::env::home_dir().is_some_and(|home| home.starts_with(root));
    if let Some(container) = &mut submission.spec.software.container
        && !contains_home
    {
        container.shared_folders.push(root.display().to_string());
    }
    // The logs stay where they would have been.
    let spec = &mut submission.spec;
    spec.stdout.get_or_insert(pattern::default_output(submission.array.is_some()).into());
    for path in [&mut spec.stdout, &mut spec.stderr].into_iter().flatten() {
        *path = pattern::absolute(&pattern::literal(&asked), path);
    }
    // Many scripts begin by going back to the folder that they were submitted from.
    spec.submit_dir = inside(Path::new(&spec.submit_dir))
        .map_or(spec.submit_dir.clone(), |path| pattern::absolute("/", &path.to_string_lossy()));
    spec.work_dir = copied_work_dir;
    start_hook::install(submission, Places { project: root, copy: &copy }, active_venv.as_deref())
}

/// Returns the folders of the environments that the job is known to use, and that of `pip install --user`.
fn environments_of(Submission { spec, program, process, .. }: &Submission) -> Vec<PathBuf> {
    let used = user_env::environments::used(spec, program, &process.environment);
    let used = used.into_iter().map(|environment| PathBuf::from(environment.folder));
    used.chain(std::env::home_dir().map(|home| home.join(".local"))).collect()
}

/// Refuses a project that setuptools has installed as a tree of links in a `build` folder that is not copied.
/// Those links would lead the job to the original code.
fn refuse_strict_install(
    submission: &Submission,
    root: &Path,
    kept: &BTreeSet<PathBuf>,
) -> Result<(), Failure> {
    let links = root.join("build/__editable__.");
    let mut environments = environments_of(submission).into_iter().chain([root.join(".venv")]);
    match environments.find(|environment| venv::has_installed(environment, &links)) {
        Some(environment) if !kept.contains(&root.join("build")) => {
            let message = format!(
                "--snapshot can't be used with this project, because pip installed the project in {} with \
                 the setting editable_mode=strict",
                environment.display()
            );
            Err(Failure::new(Kind::Unsupported, message).hint(
                "run `pip install -e .` without that setting; otherwise the job would import your \
                    original files, and not their copy",
            ))
        }
        _ => Ok(()),
    }
}

/// Returns the folders and files to copy, including `root`. Fails if there are too many.
fn select_files(root: &Path, work_dir: &Path, snapshots_folder: &Path) -> Result<BTreeSet<PathBuf>, Failure> {
    let snapshots_folder = snapshots_folder.to_owned();
    let is_wanted = move |entry: &DirEntry| match entry.metadata() {
        Ok(found) if found.is_dir() => entry.path() != snapshots_folder,
        found => found.is_ok_and(|found| found.is_file() && found.len() <= MAX_FILE_BYTES),
    };
    let mut kept = BTreeSet::new();
    let mut bytes = 0;
    for entry in project::walk(root, is_wanted).flatten() {
        bytes += entry.metadata().map_or(0, |found| found.len());
        kept.insert(entry.into_path());
        if kept.len() > MAX_FILES || bytes > MAX_BYTES {
            let message = format!(
                "{} is too large for a snapshot: the limit is {MAX_FILES} files and {}",
                root.display(),
                Memory::from_bytes(MAX_BYTES)
            );
            return Err(Failure::new(Kind::Input, message).hint(
                "--snapshot copies your project; add your data folders to .gitignore, and the snapshot then \
                 links to them instead of copying them",
            ));
        }
    }
    if !kept.contains(work_dir) {
        let message = format!(
            "git ignores {}, the job's working folder, so a snapshot would not copy it",
            work_dir.display()
        );
        return Err(Failure::new(Kind::Input, message).hint(
            "submit the job from a folder that git does not ignore, such as the project's top folder",
        ));
    }
    Ok(kept)
}

/// Copies the entries in `kept`, links everything else, and adds Rota's own files.
fn populate(root: &Path, copy: &Path, kept: &BTreeSet<PathBuf>) -> Result<(), Failure> {
    let places = Places { project: root, copy };
    let path_in_copy =
        |path: &Path| path.strip_prefix(root).map_or(path.to_owned(), |below| copy.join(below));
    let add_entry = |path: &Path| -> io::Result<()> {
        if path.starts_with(root.join(OWN_FOLDER)) {
            // The project is itself a snapshot, whose own files are left out.
            return Ok(());
        }
        if kept.contains(path) {
            return if path.is_dir() {
                fs::create_dir(path_in_copy(path))
            } else {
                fs::copy(path, path_in_copy(path)).map(drop)
            };
        }
        if venv::could_be_repointed(path, root) {
            return venv::make_layer(places, path, &path_in_copy(path));
        }
        match fs::canonicalize(path) {
            // A link to code must lead to the copy of that code.
            Ok(real) if kept.contains(&real) => symlink(path_in_copy(&real), path_in_copy(path)),
            _ => symlink(path, path_in_copy(path)),
        }
    };
    // In this order a folder comes before everything in it.
    for folder in kept.iter().filter(|path| path.is_dir()) {
        for entry in fs::read_dir(folder).or_cannot(|| format!("read {}", folder.display()))?.flatten() {
            add_entry(&entry.path()).or_cannot(|| format!("copy {}", entry.path().display()))?;
        }
    }
    let add_own_files = || {
        imports::install(places)?;
        fs::write(places.own_folder().join(PROJECT_FILE), root.as_os_str().as_encoded_bytes())?;
        // The copy shares the project's repository, which must not take these files for new ones.
        fs::write(places.own_folder().join(".gitignore"), "*\n")
    };
    add_own_files().or_cannot(|| format!("write {}", places.own_folder().display()))
}
