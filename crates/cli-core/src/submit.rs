//! Turns options and a script into a submission and sends it, for every command that makes jobs.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use model::text::join;
use model::{Bytes, ClusterStatus, Export, Failure, JobMode, JobSpec, Kind, OrFail, Program, Submission};
use protocol::{Client, SubmitReceipt};
use slurm_compat::job::{DirectiveKind, JobOptions, OptionContext, Script};
use slurm_compat::{CommandError, pattern};

use crate::environment::{current_dir, file_name, variable};
use crate::{output, snapshot};

/// The most characters of a command line that a job records.
pub const MAX_SUBMIT_LINE_CHARS: usize = 1000;

/// Calls `read` with this process's time format and variables, which options are interpreted with.
pub fn with_option_context<T>(read: impl FnOnce(&OptionContext) -> T) -> T {
    read(&OptionContext { time_format: &output::time_format(), variable: &variable })
}

/// A batch script and the file that it came from.
pub struct ScriptFile {
    pub script: Script,
    /// The script's path, or `None` if it came from standard input.
    pub path: Option<PathBuf>,
}

impl ScriptFile {
    /// Reads a script from a file, or from standard input if the path is missing or `-`. It stops reading as
    /// soon as the script is too large.
    pub fn open(path: Option<&OsStr>, program_name: &str) -> Result<Self, Failure> {
        let max_bytes = Program::MAX_SCRIPT_BYTES as u64 + 1;
        let mut bytes = Vec::new();
        let path = path.filter(|path| *path != "-").map(find_script);
        match &path {
            Some(path) => File::open(path)
                .and_then(|file| file.take(max_bytes).read_to_end(&mut bytes))
                .map_err(|error| {
                    Failure::new(
                        Kind::Input,
                        format!("Unable to open file {}: {}", path.display(), error.kind()),
                    )
                }),
            None => {
                if io::stdin().is_terminal() {
                    output::message(
                        program_name,
                        "reading the script from the terminal; press Ctrl-D to finish",
                    );
                }
                io::stdin()
                    .take(max_bytes)
                    .read_to_end(&mut bytes)
                    .or_cannot(|| "read the script from standard input")
            }
        }?;
        Ok(Self { script: Script::parse(&bytes)?, path })
    }

    pub fn name(&self) -> Option<String> {
        self.path.as_ref().map(|path| file_name(path.as_os_str()))
    }

    /// Returns the options that the script's directives set. Options that are added later override them.
    pub fn options(&mut self, ignore_pbs: bool) -> Result<JobOptions, CommandError> {
        self.script.directives.retain(|directive| !(ignore_pbs && directive.kind == DirectiveKind::Pbs));
        let mut options = JobOptions::default();
        options.spec.command = self
            .path
            .as_ref()
            .and_then(|path| Some(std::path::absolute(path).ok()?.to_string_lossy().into()));
        let name = self.name().unwrap_or("the script".into());
        with_option_context(|option_context| options.add_script(&self.script, &name, option_context))?;
        Ok(options)
    }
}

/// Returns the path of a script. Like Slurm, it looks on `PATH` for a bare name that is not in the current
/// folder.
fn find_script(name: &OsStr) -> PathBuf {
    let is_bare = Path::new(name).components().count() == 1 && !Path::new(name).exists();
    if !is_bare {
        return name.into();
    }
    let folders = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&folders)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
        .unwrap_or(name.into())
}

/// Builds a submission from the options and from this process's folder, variables and limits. `name` is used
/// if the options give none.
pub fn submission(
    options: &JobOptions,
    name: &str,
    script: Option<Vec<u8>>,
    arguments: Vec<Bytes>,
) -> Result<Submission, Failure> {
    let mut spec = options.spec.clone();
    if spec.name.is_empty() {
        spec.name = name.into();
    }
    spec.submit_dir = current_dir()?;
    spec.work_dir = pattern::absolute(&spec.submit_dir, &spec.work_dir);
    let words = std::env::args_os()
        .enumerate()
        .map(|(at, word)| if at == 0 { file_name(&word) } else { word.to_string_lossy().into() })
        .map(|word| without_values(word, &options.export));
    spec.submit_line = join(words, " ").chars().take(MAX_SUBMIT_LINE_CHARS).collect();
    let mut process = protocol::inherited_process_settings(&options.export, options.propagate.as_deref());
    process.umask = options.umask.unwrap_or(process.umask);
    let program = Program {
        script: script.map(Bytes),
        arguments,
        export: options.export.clone(),
        ..Program::default()
    };
    Ok(Submission { spec, array: options.array.clone(), hold: options.hold, program, process })
}

/// Cuts a word of the command line off before the first value that it exports. Values may be secret, and the
/// command line is stored for good.
fn without_values(word: String, export: &Export) -> String {
    let value_starts =
        export.set.keys().filter_map(|name| Some(word.find(&format!("{name}="))? + name.len() + 1));
    match value_starts.min() {
        Some(start) => format!("{}...", &word[..start]),
        None => word,
    }
}

/// Finds the job's software, or fails if it is missing, and activates its modules and environments in the
/// job's variables.
pub fn prepare(
    client: &mut Client,
    Submission { spec, program, process, .. }: &mut Submission,
) -> Result<(), Failure> {
    if !spec.software.is_empty() {
        user_env::prepare(&mut spec.software, &mut process.environment, &client.outline()?.site)?;
        // The daemon may have restarted while an image was fetched.
        *client = Client::connect()?;
    }
    if spec.mode == JobMode::Batch && spec.software.container.is_none() {
        user_env::shell::add_stand_ins(&mut process.environment, &protocol::current_program()?);
    }
    spec.environments = user_env::environments::used(spec, program, &process.environment);
    if spec.mode == JobMode::Batch {
        program.variables = Some(user_env::variables::hash(&process.environment));
        // The job has the secrets in its environment, which is erased when it ends.
        program.export.forget_values(user_env::variables::is_secret);
    }
    Ok(())
}

/// Prepares and submits a job, on whichever cluster the options name.
pub fn send(
    client: &mut Client,
    mut submission: Submission,
    options: &JobOptions,
    program_name: &str,
) -> Result<SubmitReceipt, Failure> {
    make_ready(client, &mut submission, options, program_name)?;
    submit_prepared(client, submission, program_name)
}

/// Does the part of [`send`] that may take long, and queues nothing.
pub fn make_ready(
    client: &mut Client,
    submission: &mut Submission,
    options: &JobOptions,
    program_name: &str,
) -> Result<(), Failure> {
    prepare_for_cluster(client, submission, options)?;
    copy_code(client, submission, options, program_name)
}

/// Does what [`prepare`] does. If the options name another cluster, it runs the command there and exits.
pub fn prepare_for_cluster(
    client: &mut Client,
    submission: &mut Submission,
    options: &JobOptions,
) -> Result<(), Failure> {
    // A script or a variable can name a cluster too, which is known only now.
    if let Some(status) = crate::remote::clusters::run_elsewhere(
        &options.clusters,
        None,
        submission.spec.mode != JobMode::Batch,
    )? {
        std::process::exit(status.into());
    }
    prepare(client, submission)
}

/// Takes the snapshot, if the options ask for one, and submits a job that [`prepare`] has already handled.
pub fn queue(
    client: &mut Client,
    mut submission: Submission,
    options: &JobOptions,
    program_name: &str,
) -> Result<SubmitReceipt, Failure> {
    copy_code(client, &mut submission, options, program_name)?;
    submit_prepared(client, submission, program_name)
}

/// Makes the job run from a copy of the code, if the options ask for that.
pub fn copy_code(
    client: &mut Client,
    submission: &mut Submission,
    options: &JobOptions,
    program_name: &str,
) -> Result<(), Failure> {
    if options.snapshot {
        // A request that will be refused isn't worth a copy.
        client.dry_run(submission.clone())?;
        snapshot::take(submission, program_name)?;
    }
    Ok(())
}

/// Submits a job that is ready, and shows the daemon's notes as warnings.
pub fn submit_prepared(
    client: &mut Client,
    mut submission: Submission,
    program_name: &str,
) -> Result<SubmitReceipt, Failure> {
    // This comes last, so that it follows a snapshot's change to PYTHONPATH and is not among the hashed
    // variables.
    crate::lightning::add_lightning_support(&mut submission);
    let Submission { spec, program, process, .. } = &submission;
    let missing = user_env::environments::missing(spec, program, &process.environment);
    let receipt = client.submit(submission)?;
    let warn_of = |folder: &PathBuf| {
        format!(
            "the job activates the environment {}, which does not exist on this machine; without it, the job \
             would use another Python",
            folder.display()
        )
    };
    output::warn(program_name, missing.iter().map(warn_of));
    output::warn(program_name, &receipt.notes);
    Ok(receipt)
}

/// Builds the submission that sbatch makes of a script.
pub fn from_script(
    file: &ScriptFile,
    options: &mut JobOptions,
    arguments: Vec<Bytes>,
) -> Result<Submission, Failure> {
    if !file.script.has_interpreter {
        options.warnings.unportable.push("a script with no #! line".into());
    }
    if options.spec.torque {
        options.name_torque_logs(false, |path| Path::new(path).is_dir());
    }
    let script = file.script.body(options.torque.shell.as_deref());
    submission(options, &file.name().unwrap_or("sbatch".into()), Some(script), arguments)
}

/// Returns the folder for a job's log, its result and its input, which only the user can enter.
pub fn private_folder(cluster: &ClusterStatus) -> PathBuf {
    match &cluster.demo_folder {
        Some(folder) => folder.clone(),
        None => user_env::logs::private_folder(cluster.abilities.spans_machines),
    }
}

/// Gives the job a log that only its owner can read.
pub fn set_private_log(spec: &mut JobSpec, cluster: &ClusterStatus, is_array: bool) {
    let folder = pattern::literal(&private_folder(cluster).to_string_lossy());
    let job = if is_array { "%A_%a" } else { "%j" };
    spec.stdout = Some(format!("{folder}/{}-{job}.log", cluster.site.name));
    spec.has_private_log = true;
}

/// Turns off Python's buffering. Otherwise Python holds back what it writes to a file, and the output comes
/// only at the end.
pub fn unbuffer(submission: &mut Submission) {
    submission.process.environment.entry("PYTHONUNBUFFERED".into()).or_insert("1".into());
}
