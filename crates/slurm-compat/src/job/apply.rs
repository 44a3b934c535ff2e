//! The effect of each option of sbatch, srun and salloc.

use model::text::excerpt;
use model::{
    Container, ContainerKind, Failure, GpuCountScope, GpuRequest, Kind, MemoryRequest, Resume, Span,
    TimeRequest,
};

use super::{GpuBind, JobOptions, OptionContext};
use crate::options::{Command, GivenOption, Support};
use crate::values::{
    self, Parsed, amount, constraint, dependency, duration, gres, hostlist, signal, unreadable,
};
use crate::{CommandError, echo};

/// The groups of options that exclude each other. Two of a group in one source are an error. Otherwise the
/// later source wins.
const MUTUALLY_EXCLUSIVE: [&[&str]; 2] =
    [&["mem", "mem-per-cpu", "mem-per-gpu"], &["cpus-per-task", "cpus-per-gpu"]];

impl JobOptions {
    pub(super) fn apply(
        &mut self,
        command: Command,
        given: &GivenOption,
        context: &OptionContext,
    ) -> Result<(), CommandError> {
        echo::keep(&mut self.spec, given.option.key(), given.text());
        if given.option.support == Support::Ignored {
            return Ok(());
        }
        let key = given.option.key();
        let group_of_key =
            MUTUALLY_EXCLUSIVE.iter().find(|group| group.contains(&key)).copied().unwrap_or_default();
        if let Some(other_key) =
            self.set_by_current_source.iter().find(|other| **other != key && group_of_key.contains(other))
        {
            let message = format!("--{other_key} and --{key} are mutually exclusive");
            return Err(Failure::new(Kind::Input, message).hint("remove one of the two options").into());
        }
        if !group_of_key.is_empty() && !self.set_by_current_source.contains(&key) {
            self.set_by_current_source.push(key);
        }
        if !self.apply_resource(given)? && !self.apply_schedule(given, context)? {
            self.apply_other(command, given)?;
        }
        Ok(())
    }

    /// Applies an option about resources. Returns false if the option is of another kind.
    fn apply_resource(&mut self, given: &GivenOption) -> Result<bool, CommandError> {
        let text = given.text();
        let request = &mut self.spec.request;
        let invalid_value = |failure| invalid(given, failure);
        if given.option.key().starts_with("ntasks") {
            request.tasks_are_cpus = false;
        }
        match given.option.key() {
            "account" => request.account = Some(text.into()).filter(|name: &String| !name.is_empty()),
            "partition" => request.partitions = values::split_list(text),
            "nodes" => {
                request.min_nodes = Some(positive_number(given, text.split('-').next().unwrap_or(text))?)
            }
            "nodelist" => request.nodes = hostlist::expand(text)?,
            "exclude" => request.excluded_nodes = hostlist::expand(text)?,
            "ntasks" => request.tasks = Some(positive_number(given, text)?),
            "ntasks-per-node" => request.tasks_per_node = Some(positive_number(given, text)?),
            "ntasks-per-gpu" => request.tasks_per_gpu = Some(positive_number(given, text)?),
            "cpus-per-task" => {
                request.cpus_per_task = Some(positive_number(given, text)?);
                request.cpus_per_gpu = None;
            }
            "cpus-per-gpu" => {
                request.cpus_per_gpu = Some(positive_number(given, text)?);
                request.cpus_per_task = None;
            }
            "mincpus" => request.min_cpus = Some(positive_number(given, text)?),
            "overcommit" => request.overcommit = true,
            "exclusive" => {
                request.exclusive = true;
                self.step.exact = true;
            }
            "constraint" => request.constraint = constraint::parse(text)?,
            "gpu-memory" => request.gpu_memory = Some(text.parse().map_err(invalid_value)?),
            "gpu-share" => request.gpu_share = Some(text.parse().map_err(invalid_value)?),
            key @ ("mem" | "mem-per-cpu" | "mem-per-gpu") => {
                let memory = self.accept(given, amount::parse_memory(text).map_err(invalid_value)?);
                self.spec.request.memory = Some(match key {
                    "mem" => MemoryRequest::Total(memory),
                    "mem-per-cpu" => MemoryRequest::PerCpu(memory),
                    _ => MemoryRequest::PerGpu(memory),
                });
            }
            "gres" => {
                request.gpus_per_node = false;
                self.set_gpus(given, gres::parse_gres(text)?);
            }
            "gpus-per-node" => {
                request.gpus_per_node = true;
                self.set_gpus(given, gres::parse_gpus(text, GpuCountScope::Node)?);
            }
            "gpus" => self.set_gpus(given, gres::parse_gpus(text, GpuCountScope::Job)?),
            "gpus-per-socket" => self.set_gpus(given, gres::parse_gpus(text, GpuCountScope::Socket)?),
            "gpus-per-task" => self.set_gpus(given, gres::parse_gpus(text, GpuCountScope::Task)?),
            "tres-per-task" => {
                for item in values::split_list(text).iter().map(|item| item.replace('=', ":")) {
                    match (item.strip_prefix("cpu:"), item.strip_prefix("gres/gpu:")) {
                        (Some(cpus), _) => {
                            self.spec.request.cpus_per_task = Some(positive_number(given, cpus)?)
                        }
                        (_, Some(gpus)) => self.set_gpus(given, gres::parse_gpus(gpus, GpuCountScope::Task)?),
                        _ => {
                            return Err(invalid_value(unreadable(
                                &item,
                                "a resource",
                                "write cpu=N or gres/gpu=N",
                            )));
                        }
                    }
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Applies an option about when and where the job runs. Returns false if the option is of another kind.
    fn apply_schedule(&mut self, given: &GivenOption, context: &OptionContext) -> Result<bool, CommandError> {
        let text = given.text();
        let spec = &mut self.spec;
        let invalid_value = |failure| invalid(given, failure);
        let parse_time = || {
            let hint = "write it like 16:00, now+2hours, tomorrow or 2027-01-31T09:00";
            context
                .time_format
                .parse_future(text)
                .ok_or_else(|| invalid_value(unreadable(text, "a time", hint)))
        };
        match given.option.key() {
            "time" => {
                self.spec.request.time =
                    Some(self.accept(given, duration::parse_limit(text).map_err(invalid_value)?))
            }
            "time-min" => match self.accept(given, duration::parse_limit(text).map_err(invalid_value)?) {
                TimeRequest::Limit(min_time) => self.spec.request.time_min = Some(min_time),
                TimeRequest::Unlimited => self.spec.request.time_min = None,
            },
            "begin" => spec.begin = Some(parse_time()?),
            "deadline" => spec.deadline = Some(parse_time()?),
            "hold" => self.hold = true,
            "nice" if given.value.is_none() => spec.nice = 100,
            "nice" => spec.nice = text.parse().map_err(|_| not_a_number(given))?,
            "array" => self.array = Some(values::parse_array(text)?),
            "dependency" => {
                let cancel_if_never = spec.dependencies.cancel_if_never;
                spec.dependencies = model::Dependencies { cancel_if_never, ..dependency::parse(text)? };
            }
            "kill-on-invalid-dep" => {
                spec.dependencies.cancel_if_never = values::yes_or_no(text).map_err(invalid_value)?
            }
            "requeue" => spec.requeue = Some(true),
            "no-requeue" => spec.requeue = Some(false),
            "resume" if given.value.is_none() => spec.resume = Some(Resume::DEFAULT),
            "resume" => spec.resume = Some(Resume { max_restarts: positive_number(given, text)? }),
            "signal" => spec.warning = Some(signal::parse_warning(text).map_err(invalid_value)?),
            "immediate" if given.value.is_none() => self.immediate = Some(Span::ZERO),
            "immediate" => self.immediate = Some(seconds(given)?),
            "reservation" => spec.request.reservation = Some(text.to_owned()).filter(|name| !name.is_empty()),
            "qos" => spec.request.qos = Some(text.to_ascii_lowercase()).filter(|name| !name.is_empty()),
            "clusters" => self.clusters = values::split_list(text),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn apply_other(&mut self, command: Command, given: &GivenOption) -> Result<(), CommandError> {
        let text = given.text();
        let spec = &mut self.spec;
        let step = &mut self.step;
        let invalid_value = |failure| invalid(given, failure);
        let non_empty = || Some(text.to_owned()).filter(|text| !text.is_empty());
        let file = || {
            non_empty().map(|path| if path.eq_ignore_ascii_case("none") { "/dev/null".into() } else { path })
        };
        match given.option.key() {
            "job-name" => spec.name = text.into(),
            "comment" => spec.comment = non_empty(),
            "wckey" => spec.wckey = non_empty(),
            "mail-user" => spec.mail.user = non_empty(),
            "mail-type" => {
                spec.mail.events = values::mail_events(text, &spec.mail.events).map_err(invalid_value)?
            }
            "chdir" => spec.work_dir = text.into(),
            "input" => spec.stdin = file(),
            "output" => spec.stdout = file(),
            "error" => spec.stderr = file(),
            "open-mode" => match text.to_ascii_lowercase().chars().next() {
                Some(mode @ ('a' | 't')) => spec.append = Some(mode == 'a'),
                _ => return Err(invalid_value(unreadable(text, "a mode", "write append or truncate"))),
            },
            "export" => self.export = values::parse_export(text),
            "propagate" => {
                let limits = values::split_list(&text.to_ascii_uppercase());
                self.propagate = Some(if limits.is_empty() { vec!["ALL".into()] } else { limits });
            }
            "wrap" => self.wrap = Some(text.into()),
            "parsable" => self.parsable = true,
            "quiet" => self.quiet = true,
            "test-only" => self.test_only = true,
            "no-pause" => spec.no_pause = true,
            "snapshot" => self.snapshot = true,
            "module" => spec.software.modules.extend(values::split_list(text)),
            "conda" => spec.software.conda = non_empty(),
            "venv" => spec.software.venv = non_empty(),
            "workspace" => spec.software.container = Some(Container::named(ContainerKind::Workspace, text)),
            "container" => spec.software.container = Some(Container::named(ContainerKind::Image, text)),
            "mount" => spec.software.mounts.extend(values::split_list(text)),
            "no-shell" => self.no_shell = true,
            "wait" if command == Command::Srun => {
                step.wait = Some(seconds(given)?).filter(|wait| *wait > Span::ZERO)
            }
            "wait" => self.wait = true,
            "jobid" => step.job = Some(text.parse()?),
            "label" => step.label = true,
            "pty" => step.pty = true,
            "overlap" => step.overlap = true,
            "exact" => step.exact = true,
            "kill-on-bad-exit" => step.kill_on_bad_exit = text != "0",
            "multi-prog" => step.multi_prog = true,
            "preserve-env" => step.preserve_env = true,
            "gpu-bind" => {
                step.gpu_bind = Some(GpuBind::parse(text).map_err(invalid_value)?);
                // As in Slurm, the job's steps inherit it through this variable.
                if command != Command::Srun {
                    self.export.set.insert("SLURM_GPU_BIND".into(), text.into());
                }
            }
            "mpi" if ["none", "pmi2"].contains(&text) => step.pmi = text == "pmi2",
            "mpi" => {
                let message = format!("--mpi={} is not supported", excerpt(text));
                return Err(Failure::new(Kind::Unsupported, message)
                    .hint("use --mpi=pmi2, or start the program with mpirun")
                    .into());
            }
            // The commands act on these options before they gather the others.
            "ignore-pbs" | "help" | "usage" | "version" => {}
            key => {
                return Err(
                    Failure::new(Kind::Unsupported, format!("--{key} is listed but does nothing")).into()
                );
            }
        }
        Ok(())
    }

    /// Returns the parsed value, and records a remark if Slurm would need it written differently.
    fn accept<T>(&mut self, given: &GivenOption, parsed: Parsed<T>) -> T {
        if let Some(portable) = parsed.portable {
            let flag = given.option.flag();
            self.warnings.add_correction(&format!("{flag}={}", given.text()), &format!("{flag}={portable}"));
        }
        parsed.value
    }

    /// Replaces the GPUs that an earlier use of the same option asked for.
    fn set_gpus(&mut self, given: &GivenOption, parsed: Parsed<Vec<GpuRequest>>) {
        let gpu_requests = self.accept(given, parsed);
        // GPUs per node and shards both come from `--gres`, so a later `--gres` replaces either.
        let option =
            |gpus: &GpuRequest| if gpus.per == GpuCountScope::Shard { GpuCountScope::Node } else { gpus.per };
        self.spec.request.gpus.retain(|old| gpu_requests.iter().all(|new| option(new) != option(old)));
        self.spec.request.gpus.extend(gpu_requests);
    }
}

fn invalid(given: &GivenOption, failure: Failure) -> CommandError {
    CommandError::malformed(failure.at(format_args!("Invalid {} specification", given.option.flag())))
}

fn not_a_number(given: &GivenOption) -> CommandError {
    let message = format!("Invalid numeric value \"{}\" for {}", excerpt(given.text()), given.option.flag());
    Failure::new(Kind::Input, message).hint("write a whole number, 1 or more").into()
}

fn positive_number(given: &GivenOption, text: &str) -> Result<u32, CommandError> {
    text.trim().parse().ok().filter(|number| *number > 0).ok_or_else(|| not_a_number(given))
}

fn seconds(given: &GivenOption) -> Result<Span, CommandError> {
    given.text().parse().map(Span::seconds).map_err(|_| not_a_number(given))
}
