//! Finds and reads a project's `.rota.toml`.

use std::fs::File;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use clap::Parser;
use model::{Environment, Failure, Kind, OrFail, ResourceRequest, Resume, Software};
use toml::{Spanned, Value};
use user_env::user_file::UserFile;

use super::{JobFlags, RunDefaults, flag_failure};
use crate::{PROGRAM_NAME, output};

const DEFAULTS_FILE: &str = ".rota.toml";
/// The keys that the file may have. Each stands for the flag of the same name.
const KEYS: [&str; 18] = [
    "module",
    "conda",
    "venv",
    "workspace",
    "container",
    "mount",
    "gpus",
    "gpu_memory",
    "gpu_share",
    "cpus",
    "mem",
    "time",
    "partition",
    "account",
    "qos",
    "env",
    "snapshot",
    "resume",
];

/// What the project's file asks for.
#[derive(Default)]
pub(super) struct ProjectDefaults {
    pub request: ResourceRequest,
    pub software: Software,
    pub variables: Environment,
    pub run: RunDefaults,
}

/// The flags that the keys for resources and software stand for.
#[derive(Parser)]
#[command(no_binary_name = true)]
struct DefaultsFile {
    #[command(flatten)]
    job_flags: JobFlags,
}

/// Reads the file of the project around the current folder, if there is one.
pub(super) fn load() -> Result<Option<ProjectDefaults>, Failure> {
    find().map_or(Ok(None), |path| read(&path))
}

/// Looks for the project's file in the current folder and its parents, but not above a repository or the
/// home.
fn find() -> Option<PathBuf> {
    let here = std::env::current_dir().ok()?;
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    let has_file = |folder: &Path| folder.join(DEFAULTS_FILE).symlink_metadata().is_ok();
    let last = here.ancestors().find(|folder| {
        has_file(folder) || folder.join(".git").exists() || Some(*folder) == home.as_deref()
    })?;
    has_file(last).then(|| last.join(DEFAULTS_FILE))
}

/// Reads the project's file. The file chooses what runs as the user, so it is ignored with a warning unless
/// only the user can change it.
fn read(path: &Path) -> Result<Option<ProjectDefaults>, Failure> {
    // Where each user has a group of their own, files are usually writable by that group.
    let is_private = |gid: u32| {
        nix::unistd::Group::from_gid(gid.into())
            .ok()
            .flatten()
            .is_some_and(|group| group.name == crate::users::own_name() && group.mem.is_empty())
    };
    let is_closed_to_others = |found: &std::fs::Metadata| {
        found.is_symlink()
            || found.mode() & 0o002 == 0 && (found.mode() & 0o020 == 0 || is_private(found.gid()))
    };
    let is_own = |found: std::io::Result<std::fs::Metadata>| {
        found.is_ok_and(|found| found.uid() == protocol::socket::own_uid().0 && is_closed_to_others(&found))
    };
    let open = || {
        File::options()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(path)
            .or_cannot(|| format!("read {}", path.display()))
    };
    let Some(file) =
        is_own(path.symlink_metadata()).then(open).transpose()?.filter(|file| is_own(file.metadata()))
    else {
        output::warn(
            PROGRAM_NAME,
            [format!("ignoring {}, because you do not own it or other users can change it", path.display())],
        );
        return Ok(None);
    };
    let saved = UserFile::read(file, path, UserFile::MAX_SETTINGS_BYTES)?;
    let mut defaults = ProjectDefaults::default();
    let mut words = Vec::new();
    for (key, value) in saved.toml::<std::collections::BTreeMap<Spanned<String>, Value>>()? {
        let mut add = || {
            match key.get_ref().as_str() {
                "env" => defaults.variables = variables(&value)?,
                "resume" => defaults.run.resume = resume(&value)?,
                "snapshot" => {
                    let refusal = Failure::new(Kind::Input, "invalid value for `snapshot`");
                    defaults.run.snapshot =
                        value.as_bool().ok_or(refusal.hint("write true or false, without quotes"))?;
                }
                key => {
                    words.extend(flags(key, &value, path)?);
                    let file = DefaultsFile::try_parse_from(&words).map_err(|error| flag_failure(&error))?;
                    (defaults.request, defaults.software) = file.job_flags.typed();
                }
            }
            Ok(())
        };
        add().map_err(|failure| saved.locate_failure(key.span().start, failure))?;
    }
    // The values of variables are not shown, since they may be secret.
    words.extend(defaults.variables.keys().map(|name| format!("--env={name}=...")));
    words.extend(defaults.run.snapshot.then(|| "--snapshot".into()));
    words.extend(defaults.run.resume.map(|resume| format!("--resume={}", resume.max_restarts)));
    if !words.is_empty() {
        output::message(
            PROGRAM_NAME,
            format_args!("using defaults from {}: {}", path.display(), words.join(" ")),
        );
    }
    Ok(Some(defaults))
}

/// Returns the flags that one key of the project's file stands for.
fn flags(key: &str, value: &Value, file: &Path) -> Result<Vec<String>, Failure> {
    let key = match key.replace('-', "_").as_str() {
        "modules" => "module".into(),
        "mounts" => "mount".into(),
        "memory" => "mem".into(),
        key => key.to_owned(),
    };
    if !KEYS.contains(&key.as_str()) {
        return Err(Failure::new(Kind::Input, format!("unknown key `{}`", model::text::excerpt(&key)))
            .hint(model::text::suggest(&key, KEYS)));
    }
    let is_a_path = |path: &Path, text: &str| match key.as_str() {
        "conda" | "venv" => {
            text.contains('/') && !text.starts_with('~')
                || ["conda-meta", "pyvenv.cfg"].iter().any(|mark| path.join(mark).exists())
        }
        "container" => path.is_file(),
        _ => false,
    };
    let text = |value: &Value| match value {
        Value::Integer(number) => Ok(number.to_string()),
        // Paths start at the file's folder, wherever the command is typed.
        Value::String(text) if is_a_path(&file.with_file_name(text), text) => {
            Ok(file.with_file_name(text).components().collect::<PathBuf>().display().to_string())
        }
        Value::String(text) => Ok(text.clone()),
        _ => Err(Failure::new(Kind::Input, format!("invalid value for {key}"))
            .hint("write the value as you would on the command line, and put it in quotes")),
    };
    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    values.iter().map(|value| Ok(format!("--{}={}", key.replace('_', "-"), text(value)?))).collect()
}

/// Reads the table `[env]`.
fn variables(value: &Value) -> Result<Environment, Failure> {
    let refusal = |message: String| {
        Failure::new(Kind::Input, message).hint("write lines like NAME = \"value\" below [env]")
    };
    let table = value
        .as_table()
        .ok_or_else(|| refusal("env must be a section that starts with the line [env]".into()))?;
    let variable = |(name, value): (&String, &Value)| {
        let text = match value {
            Value::String(text) => text.clone(),
            Value::Integer(number) => number.to_string(),
            Value::Boolean(flag) => flag.to_string(),
            // A number such as 3.10 or 1e-3 would not reach the job as it was written.
            _ => return Err(refusal(format!("the value of {} needs quotes", model::text::excerpt(name)))),
        };
        // A setting that was written below `[env]` by mistake would silently do nothing.
        if KEYS.contains(&name.as_str()) {
            return Err(Failure::new(
                Kind::Input,
                format!(
                    "{name} is below the line [env], so it would set an environment variable and not an \
                     option"
                ),
            )
            .hint(format!("move {name} above the line [env]")));
        }
        super::variable(&format!("{name}={text}"))
    };
    table.iter().map(variable).collect()
}

/// Reads the key `resume`, which is a flag or the most restarts.
fn resume(value: &Value) -> Result<Option<Resume>, Failure> {
    match value {
        Value::Boolean(is_set) => Ok(is_set.then_some(Resume::DEFAULT)),
        Value::Integer(number) if let Ok(max_restarts) = u32::try_from(*number) => {
            Ok(Some(Resume { max_restarts }))
        }
        _ => Err(Failure::new(Kind::Input, "invalid value for `resume`")
            .hint("write true, false or the maximum number of restarts, without quotes")),
    }
}
