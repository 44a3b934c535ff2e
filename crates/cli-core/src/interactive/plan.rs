//! Works out the command, the variables and the streams of each task of a granted step.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use model::{Bytes, Environment, Failure, InheritedContext, Job, Kind, OrFail, Step};
use protocol::supervisor::{JobDescription, StepRole, StepSpec, Stream, Streams, TaskSpec};
use slurm_compat::job::{JobOptions, StepResources, programs_by_rank};
use slurm_compat::{pattern, variables};

use super::streams::Source;
use super::{AttachedJob, StepInvocation, pmi, terminal};
use crate::environment;

/// The use that this process makes of one descriptor that the supervisor sends for a task.
pub(super) enum StreamEnd {
    Terminal,
    Input,
    Output { to: File, label: Option<String>, is_error: bool },
    Pmi,
}

/// Returns what the supervisor is to launch, and for each task the uses of its descriptors, in the order in
/// which they will arrive.
pub(super) fn step_spec(
    attached: &AttachedJob,
    request: &StepInvocation,
    shape: &StepResources,
    step: &Step,
) -> Result<(StepSpec, Vec<Vec<StreamEnd>>), Failure> {
    let description = &attached.description;
    let options = request.options;
    let job = &description.job;
    if options.step.pmi && !description.supports_pmi {
        let message = format!(
            "job {} was started by an older version of Rota, so srun can't start MPI programs in this job \
             (that version does not support PMI)",
            job.id
        );
        return Err(Failure::new(Kind::Unsupported, message).hint("use mpirun, or start a new job"));
    }
    let node = job.run().map_or("", |run| &run.allocation.node);
    let work_dir = pattern::absolute(&environment::current_dir()?, &options.spec.work_dir);
    let mut router = StreamRouter { request, job, node, step, work_dir: &work_dir, opened: Vec::new() };
    let mut tasks = Vec::new();
    let mut ends = Vec::new();
    for (rank, arguments) in (0..).zip(commands(request, step.tasks)?) {
        let mut environment = match request.role {
            StepRole::Numbered => task_variables(description, options, shape, step, rank),
            StepRole::Shared | StepRole::Interactive | StepRole::Command => Environment::new(),
        };
        let (streams, mut own_ends) = router.streams(rank)?;
        if options.step.pmi {
            environment.extend(pmi::variables(job.id, step, rank));
            own_ends.push(StreamEnd::Pmi);
        }
        tasks.push(TaskSpec { arguments, environment, streams, has_pmi_socket: options.step.pmi });
        ends.push(own_ends);
    }
    Ok((StepSpec { process: process(attached, request), work_dir, tasks }, ends))
}

/// Returns the variables that `srun` sets for the task with this rank.
fn task_variables(
    description: &JobDescription,
    options: &JobOptions,
    shape: &StepResources,
    step: &Step,
    rank: u32,
) -> Environment {
    let node = description.job.run().map_or("", |run| &run.allocation.node);
    let visible_gpus = shape.bind.visible_gpus(rank, &step.gpus);
    let mut environment = variables::for_task(step, rank, &visible_gpus, &description.gpus, node);
    if options.step.preserve_env {
        environment.retain(|name, _| !variables::TASK_COUNTS.contains(&name.as_str()));
    }
    let request = &options.spec.request;
    let asked = [
        ("SLURM_CPUS_PER_TASK", request.cpus_per_task),
        ("SLURM_NTASKS_PER_NODE", request.tasks_per_node),
        ("SLURM_NTASKS_PER_GPU", request.tasks_per_gpu),
    ];
    for (name, count) in asked {
        environment.extend(count.map(|count| (name.into(), count.to_string().into())));
    }
    environment
}

/// Returns the command of each task. They are all the same, unless `--multi-prog` names a file that lists
/// them.
fn commands(request: &StepInvocation, tasks: u32) -> Result<Vec<Vec<Bytes>>, Failure> {
    let (file, extra) = match request.command.split_first() {
        Some(words) if request.options.step.multi_prog => words,
        _ => return Ok(vec![request.command.clone(); tasks as usize]),
    };
    let text = fs::read(file.as_os_str()).or_cannot(|| format!("read {}", file.lossy()))?;
    let text = textfile::encoding::read_text(&text);
    let programs =
        text.and_then(|text| programs_by_rank(&text, tasks)).map_err(|failure| failure.at(file.lossy()))?;
    Ok(programs
        .into_iter()
        .map(|words| words.into_iter().map(Bytes::from).chain(extra.iter().cloned()).collect())
        .collect())
}

/// Returns the variables and limits that the step inherits. Inside the job, this process's variables win, so
/// that the script's changes are kept. From outside, the job's own variables win.
fn process(attached: &AttachedJob, request: &StepInvocation) -> InheritedContext {
    let options = request.options;
    let mut process = protocol::inherited_process_settings(&options.export, options.propagate.as_deref());
    let mut job_variables = attached.description.variables.clone();
    if attached.from_inside {
        job_variables.retain(|name, _| !process.environment.contains_key(name));
    } else {
        variables::remove_stale(&mut process.environment, |_| false);
    }
    process.environment.extend(job_variables);
    if request.is_session {
        // The caller may be a task that sees only some of the job's GPUs.
        let gpus = &attached.description.gpus;
        let all = Vec::from_iter(gpus.gpus.iter().map(|gpu| gpu.index));
        process
            .environment
            .extend(gpus.variables(&all).into_iter().map(|(name, value)| (name.into(), value.into())));
        variables::remove_task_variables(&mut process.environment);
    }
    process
}

/// Decides where the standard streams of each task go.
struct StreamRouter<'a> {
    request: &'a StepInvocation<'a>,
    job: &'a Job,
    node: &'a str,
    step: &'a Step,
    work_dir: &'a str,
    /// The files that have been emptied already, since several tasks may share one.
    opened: Vec<String>,
}

impl StreamRouter<'_> {
    /// Returns the streams of one task, and the uses of the descriptors that will come back for them.
    fn streams(&mut self, rank: u32) -> Result<(Streams, Vec<StreamEnd>), Failure> {
        if self.request.terminal {
            let (rows, columns) = terminal::size();
            let silent = (Streams::Separate([Stream::Null, Stream::Null, Stream::Null]), Vec::new());
            return Ok(if rank == 0 {
                (Streams::Terminal { rows, columns }, vec![StreamEnd::Terminal])
            } else {
                silent
            });
        }
        let spec = &self.request.options.spec;
        let input = self.route(spec.stdin.as_deref(), rank);
        let output = self.route(spec.stdout.as_deref(), rank);
        let error = self.route(spec.stderr.as_deref().or(spec.stdout.as_deref()), rank);
        let mut ends = Vec::from_iter((input == Stream::Pipe).then_some(StreamEnd::Input));
        let own = [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()];
        let [own_output, own_error] =
            own.map(|stream| stream.map(File::from).or_cannot(|| "use this command's output"));
        let output = self.output_stream(output, own_output?, Source { rank, is_error: false }, &mut ends)?;
        let error = self.output_stream(error, own_error?, Source { rank, is_error: true }, &mut ends)?;
        Ok((Streams::Separate([input, output, error]), ends))
    }

    /// Interprets the value of `--input`, `--output` or `--error` for one task. The value is `all`, a rank,
    /// or a file name pattern.
    fn route(&self, asked: Option<&str>, rank: u32) -> Stream {
        match asked.filter(|asked| *asked != "all").map(|asked| (asked, asked.parse::<u32>())) {
            None => Stream::Pipe,
            Some((_, Ok(only))) if only < self.step.tasks => {
                if only == rank {
                    Stream::Pipe
                } else {
                    Stream::Null
                }
            }
            Some((name, _)) => {
                let path = pattern::absolute(
                    self.work_dir,
                    &pattern::expand(name, self.job, self.node, self.step.id, rank),
                );
                Stream::File { path, truncate: false }
            }
        }
    }

    /// Sets up one output stream. A task writes straight to its file, unless its lines need labels. Other
    /// output comes through a pipe to this process, which `ends` then records.
    fn output_stream(
        &mut self,
        stream: Stream,
        own: File,
        Source { rank, is_error }: Source,
        ends: &mut Vec<StreamEnd>,
    ) -> Result<Stream, Failure> {
        let width = (self.step.tasks - 1).to_string().len();
        let label = self.request.options.step.label.then(|| format!("{rank:>width$}: "));
        let to = match &stream {
            Stream::File { path, .. } => self.open_log(path)?,
            Stream::Pipe => own,
            Stream::Null | Stream::Merged => return Ok(stream),
        };
        if stream != Stream::Pipe && label.is_none() {
            return Ok(stream);
        }
        ends.push(StreamEnd::Output {
            to,
            label: label.or((self.step.tasks > 1).then(String::new)),
            is_error,
        });
        Ok(Stream::Pipe)
    }

    /// Opens a log for appending. The first task to use the log empties it, unless the job appends to its
    /// logs.
    fn open_log(&mut self, path: &str) -> Result<File, Failure> {
        let appends = self.request.options.spec.append.unwrap_or(self.job.appends_to_logs());
        let open = || {
            if let Some(parent) = Path::new(path).parent() {
                fs::create_dir_all(parent)?;
            }
            if !appends && !self.opened.iter().any(|opened| opened == path) {
                File::create(path)?;
            }
            File::options().append(true).create(true).open(path)
        };
        let file = open().or_cannot(|| format!("write the log {path}"))?;
        self.opened.push(path.into());
        Ok(file)
    }
}
