//! Builds the submission of `rota run` from its flags, a script's directives and the project's defaults.

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use cli_core::app::{Definition, HOST_VERB, Launch, ServedCommand};
use cli_core::submit::{self, ScriptFile};
use cli_core::sweep::{self, SweepFlags};
use cli_core::{PROGRAM_NAME, environment, git, input, result_file, slips};
use model::{
    ArrayRequest, Bytes, ClusterStatus, Failure, JobSpec, JobView, Kind, OrFail, Purpose, Resume, Submission,
    Sweep, WarningSignal,
};
use protocol::Client;
use slurm_compat::job::JobOptions;
use slurm_compat::pattern;

use super::Run;
use super::booking::NewBooking;

/// What a job gets as its standard input.
pub(super) enum JobInput {
    None,
    /// All of this process's standard input.
    Standard,
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only the portal sends text"))]
    Text(String),
}

/// A job that has been checked. Nothing has been copied or read for it yet.
pub(super) struct PreparedJob {
    pub submission: Submission,
    pub options: JobOptions,
    /// The folder for the job's result and input.
    folder: PathBuf,
    /// This is set if the command is to be served, with the port that the user has named, if any.
    serve: Option<Option<NonZeroU16>>,
}

/// A job that only has to be submitted.
pub(super) struct ReadyJob {
    submission: Submission,
    saved_input: Option<PathBuf>,
    /// The booking that was made for this job, if one was.
    pub booking: Option<NewBooking>,
}

impl Run {
    /// Checks the command and its flags. `submit_line` is recorded in place of this process's command line.
    /// `before` has the words that were typed before the command, which hints repeat.
    pub(super) fn prepare(
        self,
        client: &mut Client,
        before: &[Bytes],
        submit_line: Option<String>,
    ) -> Result<PreparedJob, Failure> {
        let cluster = client.cluster()?;
        let mut sweep = self.sweep.read(cluster.site.max_array_size)?;
        let mut command: Vec<Bytes> = self.command.iter().cloned().map(Bytes::from).collect();
        let default_name = match (&self.sweep.commands, command.first()) {
            (None, Some(program)) => environment::file_name(program.as_os_str()),
            _ => "commands".into(),
        };
        if self.sweep.commands.is_some() {
            command = SweepFlags::command_for_lines();
        }
        let program = Path::new(command[0].as_os_str());
        let mut file = script_with_directives(program);
        let mut options = match &mut file {
            Some(file) => file.options(false).map_err(|error| error.failure)?,
            None => JobOptions::default(),
        };
        options.spec.command.get_or_insert(program.to_string_lossy().into());
        self.apply_flags(&mut options, client, &cluster)?;
        match &mut sweep {
            Some(sweep) => self.apply_sweep(sweep, &command, &mut options)?,
            None if self.serve.is_none() => sweep::check_plain_command(&command)?,
            None => {}
        }
        self.limit_running_tasks(&mut options)?;
        choose_log(&mut options, &cluster);
        let request = &options.spec.request;
        if request.gpus.is_empty() && request.gpu_share.is_none() && request.gpu_memory.is_none() {
            options.warnings.warnings.extend(slips::gpus_for_program(&command));
        }

        // A served script runs as a program, since the app's host is what the job starts.
        let script = file
            .filter(|_| self.serve.is_none())
            .map(|file| file.script.body(options.torque.shell.as_deref()));
        let arguments = command.split_off(usize::from(script.is_some()));
        let mut submission = submit::submission(&options, &default_name, script, arguments)?;
        if let Some(line) = submit_line {
            submission.spec.submit_line = line;
        }
        submission.program.sweep = sweep;
        submission.program.git = git::state(&submission.spec.work_dir);
        submit::unbuffer(&mut submission);
        submit::prepare_for_cluster(client, &mut submission, &options)?;
        // A container has programs of its own.
        if submission.program.script.is_none() && submission.spec.software.container.is_none() {
            let words = submission.program.arguments_of(Some(0));
            slips::check_program(before, &words, &submission.process.environment)?;
            // Another machine may have files of its own.
            if submission.spec.request.nodes.is_empty() {
                options.warnings.warnings.extend(slips::missing_script(&words));
            }
            if submission.spec.software == model::Software::default() {
                options
                    .warnings
                    .warnings
                    .extend(slips::missing_python(&words, &submission.process.environment));
            }
        }
        Ok(PreparedJob { submission, options, folder: submit::private_folder(&cluster), serve: self.serve })
    }

    /// Applies the flags over a script's directives, and fills in the project's defaults.
    fn apply_flags(
        &self,
        options: &mut JobOptions,
        client: &mut Client,
        cluster: &ClusterStatus,
    ) -> Result<(), Failure> {
        let defaults = self.job_flags.clone().apply(options, true)?;
        options.snapshot |= self.snapshot || defaults.snapshot;
        options.array = self.array.clone().or(options.array.take());
        let spec = &mut options.spec;
        options.warnings.warnings.extend(self.pipeline.apply(spec, client, cluster)?);
        spec.request.cpu_share = true;
        spec.from_flags = true;
        spec.no_pause |= self.no_pause;
        spec.name = self.name.clone().unwrap_or(std::mem::take(&mut spec.name));
        spec.stdout = self.output.clone().or(spec.stdout.take());
        let typed_resume =
            self.resume.map(|max| max.map_or(Resume::DEFAULT, |max_restarts| Resume { max_restarts }));
        spec.resume = typed_resume.or(spec.resume).or(defaults.resume);
        if self.serve.is_some() {
            make_servable(spec)?;
        }
        // The command is the job's script, so that is where a signal has to go.
        let to_batch = spec.resume.is_none();
        let typed_warning =
            self.signal.map(|warning| WarningSignal { to_batch: warning.to_batch || to_batch, ..warning });
        spec.warning = typed_warning.or(spec.warning);
        Ok(())
    }

    /// Makes the job an array with one task for each setting of the sweep.
    fn apply_sweep(
        &self,
        sweep: &mut Sweep,
        command: &[Bytes],
        options: &mut JobOptions,
    ) -> Result<(), Failure> {
        if options.array.is_some() {
            return Err(Failure::new(
                Kind::Input,
                "the script sets --array, which cannot be combined with a sweep",
            )
            .hint("remove --array from the script"));
        }
        if self.sweep.commands.is_none() {
            sweep::refuse_placeholder_in("--name", self.name.as_deref(), sweep)?;
            sweep::refuse_placeholder_in("--output", options.spec.stdout.as_deref(), sweep)?;
            sweep::check_placeholders(sweep, command, &options.export)?;
        }
        let tasks = format!("0-{}", sweep.task_count() - 1).parse()?;
        options.array = Some(ArrayRequest { tasks, throttle: None, shape: None });
        options.spec.is_sweep = true;
        Ok(())
    }

    fn limit_running_tasks(&self, options: &mut JobOptions) -> Result<(), Failure> {
        match (self.max_running, &mut options.array) {
            (Some(max), Some(array)) => array.throttle = Some(max),
            (Some(_), None) => {
                return Err(Failure::new(
                    Kind::Input,
                    "--max-running needs a sweep or an array, but this is a single job",
                )
                .hint("remove --max-running, or add --param or --array"));
            }
            (None, _) => {}
        }
        Ok(())
    }
}

/// Opens the file if it is a script with directives. Any other file is left to run as a command.
fn script_with_directives(path: &Path) -> Option<ScriptFile> {
    let file = path.is_file().then(|| ScriptFile::open(Some(path.as_os_str()), PROGRAM_NAME).ok())??;
    (!file.script.directives.is_empty()).then_some(file)
}

/// Gives the job a private log unless it names one. Tasks that share a log add to it, since each would
/// otherwise empty it as it starts.
fn choose_log(options: &mut JobOptions, cluster: &ClusterStatus) {
    let spec = &mut options.spec;
    if spec.stdout.is_none() {
        submit::set_private_log(spec, cluster, options.array.is_some());
    }
    let is_shared = |log: &&String| {
        options.array.is_some() && pattern::is_shared_by_tasks(log) && !log.starts_with("/dev/")
    };
    if let Some(shared) = spec.stdout.iter().chain(&spec.stderr).find(is_shared) {
        let warning = format!(
            "all tasks append their output to {shared}; put %a in the file name to give each task its own \
             file"
        );
        options.warnings.warnings.push(warning);
        spec.append = Some(true);
    }
}

/// Makes the job an app, or refuses software in which its ports could not be kept private.
fn make_servable(spec: &mut JobSpec) -> Result<(), Failure> {
    if spec.software.needs_wrapper() {
        let message = "--serve can't keep a port private (hidden from other users) if the job uses \
            --container, --workspace or --mount";
        return Err(Failure::new(Kind::Unsupported, message).hint(
            "remove --container, --workspace and --mount, and use --venv or --conda for your software; if \
             one of them comes from the project's .rota.toml, add --no-defaults",
        ));
    }
    spec.purpose = Some(Purpose::App { own_network: false });
    spec.requeue = Some(false);
    spec.resume = None;
    Ok(())
}

impl PreparedJob {
    /// Takes the snapshot, saves the job's input, and gives the job its result file.
    pub fn make_ready(self, client: &mut Client, input: JobInput) -> Result<ReadyJob, Failure> {
        let Self { mut submission, options, folder, serve } = self;
        let saved_input = match input {
            JobInput::None => None,
            JobInput::Standard => Some(input::save_for_job(None, &folder)?),
            JobInput::Text(text) => Some(input::save_for_job(Some(&text), &folder)?),
        };
        if let Some(path) = &saved_input {
            submission.spec.stdin = Some(pattern::literal(&path.to_string_lossy()));
            // The daemon may have restarted while the input came.
            *client = Client::connect()?;
        }
        let mut ready = ReadyJob { submission, saved_input, booking: None };
        submit::copy_code(client, &mut ready.submission, &options, PROGRAM_NAME)?;
        result_file::assign(&mut ready.submission.spec, &folder);
        if let Some(port) = serve {
            host_as_app(&mut ready.submission, port)?;
        }
        Ok(ready)
    }
}

/// Puts the host of apps before the job's command.
fn host_as_app(submission: &mut Submission, port: Option<NonZeroU16>) -> Result<(), Failure> {
    let as_text =
        |word: &Bytes| String::from_utf8(word.0.clone()).or_cannot(|| "serve a command that is not UTF-8");
    let mut words = submission.program.arguments.iter().map(as_text).collect::<Result<Vec<_>, _>>()?;
    let launch = Launch {
        definition: Definition::of_command(words.remove(0), words),
        kernels: Vec::new(),
        software: submission.spec.software.clone(),
        served: Some(ServedCommand { port: port.map(NonZeroU16::get) }),
    };
    let launch = serde_json::to_vec(&launch).or_cannot(|| "describe the app")?;
    submission.program.arguments =
        vec![protocol::current_program()?.into_os_string().into(), HOST_VERB.into(), Bytes(launch)];
    Ok(())
}

impl ReadyJob {
    /// Returns the present length of the log that all the job's tasks add to, if they share one.
    pub fn earlier_log_bytes(&self) -> u64 {
        let spec = &self.submission.spec;
        let log = spec.stdout.as_ref().filter(|_| spec.append == Some(true));
        log.and_then(|log| Path::new(&spec.work_dir).join(log).metadata().ok()).map_or(0, |found| found.len())
    }

    pub fn submit(mut self, client: &mut Client) -> Result<JobView, Failure> {
        let receipt = submit::submit_prepared(client, std::mem::take(&mut self.submission), PROGRAM_NAME);
        let is_refused = receipt.as_ref().is_err_and(|failure| failure.kind != Kind::OutcomeUnknown);
        if !is_refused {
            self.saved_input = None;
            self.booking.take().into_iter().for_each(NewBooking::keep);
        }
        Ok(receipt?.view)
    }
}

impl Drop for ReadyJob {
    /// Removes the input of a job that was not queued.
    fn drop(&mut self) {
        if let Some(path) = &self.saved_input {
            let _ = std::fs::remove_file(path);
        }
    }
}
