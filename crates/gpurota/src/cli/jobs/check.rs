//! Implements `rota check`, which shows how a batch script is read.

use std::path::PathBuf;

use clap::Args;
use cli_core::submit::{self, ScriptFile, with_option_context};
use cli_core::{PROGRAM_NAME, Status, output};
use model::text::join;
use model::{Failure, GpuCountScope, Kind, MemoryRequest, ResourceRequest, Submission, TimeRequest};
use protocol::{Client, SubmitReceipt};
use slurm_compat::job::JobOptions;
use slurm_compat::options::Command;
use slurm_compat::values::{dependency, gres};
use views::words;

/// The arguments of `rota check`.
#[derive(Args)]
pub struct Check {
    /// The script, with its options in #SBATCH, #PBS or #ROTA lines. Give `-` to read the script from
    /// standard input
    script: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Check {
    pub fn run(self) -> Status {
        let mut file = ScriptFile::open(Some(self.script.as_os_str()), PROGRAM_NAME)?;
        let mut options = file.options(false).map_err(|error| error.failure)?;
        with_option_context(|option_context| options.add_variables(Command::Sbatch, option_context))
            .map_err(|error| error.failure)?;
        let mut submission = submit::from_script(&file, &mut options, Vec::new())?;
        let mut reading = reading(&submission, &options);
        let mut warnings = options.warnings.lines();

        let dry_run = Client::connect().and_then(|mut client| {
            submit::prepare(&mut client, &mut submission)?;
            client.dry_run(submission.clone()).map_err(|first| {
                let later = later_refusals(&mut client, submission, &first);
                later
                    .into_iter()
                    .fold(first, |failure, message| failure.add_hint(format!("another problem: {message}")))
            })
        });
        match &dry_run {
            Ok(SubmitReceipt { view, notes }) => {
                let start =
                    if view.reason.is_none() { "now".into() } else { words::detail(view, &output::clock()) };
                reading.extend([
                    (
                        "would get",
                        format!(
                            "{} in partition {}",
                            words::resources(&view.job),
                            view.job.resources.partition
                        ),
                    ),
                    ("would start", start),
                ]);
                warnings.extend(notes.iter().cloned());
            }
            Err(failure) if failure.kind == Kind::Unreachable => {
                reading.push(("would get", "unknown, because the Rota daemon does not answer".into()))
            }
            Err(_) => {}
        }
        output::warn(PROGRAM_NAME, &warnings);
        let refusal: Option<Failure> = dry_run.err().filter(|failure| failure.kind != Kind::Unreachable);
        if self.json {
            let reading = reading.into_iter().map(|(key, value)| (key.replace(' ', "_"), value)).collect();
            output::json(&views::json::ScriptCheck {
                reading,
                warnings,
                refusal: refusal.as_ref().map(Failure::to_string),
            });
        } else {
            output::data(output::table(
                &reading.into_iter().map(|(key, value)| vec![key.into(), value]).collect::<Vec<_>>(),
            ));
        }
        match refusal {
            Some(failure) => Err(failure),
            None => Ok(0),
        }
    }
}

/// Returns the other reasons for which the daemon would refuse a submission that it refused with `first`. The
/// daemon gives one reason at a time, so this asks again with one setting after another left out.
fn later_refusals(client: &mut Client, mut submission: Submission, first: &Failure) -> Vec<String> {
    let omissions: [fn(&mut ResourceRequest); 8] = [
        |request| request.account = None,
        |request| request.partitions.clear(),
        |request| request.qos = None,
        |request| request.nodes.clear(),
        |request| request.time = None,
        |request| request.gpus.clear(),
        |request| request.cpus_per_task = None,
        |request| request.memory = None,
    ];
    let mut refusals = vec![first.message.clone()];
    // A setting stays out only if that removes the present reason, so that no new reason is caused by leaving
    // out a correct setting.
    'next_reason: while refusals.len() <= omissions.len() {
        for omit in omissions {
            let mut trial = submission.clone();
            omit(&mut trial.spec.request);
            if trial.spec.request == submission.spec.request {
                continue;
            }
            match client.dry_run(trial.clone()) {
                Ok(_) => break 'next_reason,
                Err(failure) if refusals.contains(&failure.message) => {}
                Err(failure) => {
                    refusals.push(failure.message);
                    submission = trial;
                    continue 'next_reason;
                }
            }
        }
        break;
    }
    refusals.split_off(1)
}

/// Returns the name and the value of each setting that the script makes.
fn reading(
    Submission { spec, array, hold, program, .. }: &Submission,
    options: &JobOptions,
) -> Vec<(&'static str, String)> {
    let request = &spec.request;
    let time_format = output::time_format();
    let text = |value: Option<u32>| value.map(|number| number.to_string());
    let list = |items: &[String]| Some(items.join(", ")).filter(|list| !list.is_empty());
    let flag = |set: bool| set.then(|| "yes".to_owned());
    let script = program.script.as_ref().map(|script| script.lossy().into_owned()).unwrap_or_default();
    let gpus = [
        (GpuCountScope::Job, ""),
        (GpuCountScope::Node, ""),
        (GpuCountScope::Socket, " per socket"),
        (GpuCountScope::Task, " per task"),
    ];
    let gpus: Vec<String> = gpus
        .iter()
        .filter_map(|(per, words)| Some(gres::format_counts(&request.gpus, *per)? + words))
        .collect();
    let exported = program
        .export
        .only
        .as_ref()
        .map_or(vec!["everything".into()], Vec::clone)
        .into_iter()
        .chain(program.export.set.keys().cloned());
    let entries = [
        ("name", Some(spec.name.clone())),
        ("runs with", script.lines().next().map(|line| line.trim_start_matches("#!").trim().into())),
        ("partition", list(&request.partitions)),
        ("account", request.account.clone()),
        (
            "time",
            request.time.map(|time| {
                if let TimeRequest::Limit(limit) = time { limit.to_string() } else { "unlimited".into() }
            }),
        ),
        ("minimum time", request.time_min.map(|min| min.to_string())),
        ("nodes", text(request.min_nodes)),
        ("node list", list(&request.nodes)),
        ("tasks", text(request.tasks.or(request.tasks_per_node))),
        ("tasks per gpu", text(request.tasks_per_gpu)),
        ("cpus per task", text(request.cpus_per_task)),
        ("cpus per gpu", text(request.cpus_per_gpu)),
        ("minimum cpus", text(request.min_cpus)),
        ("gpus", list(&gpus)),
        ("gpu memory", request.gpu_memory.map(|min| format!("at least {min}"))),
        (
            "memory",
            request.memory.map(|memory| match memory {
                MemoryRequest::Total(total) => total.to_string(),
                MemoryRequest::PerCpu(each) => format!("{each} per CPU"),
                MemoryRequest::PerGpu(each) => format!("{each} per GPU"),
            }),
        ),
        ("constraint", request.constraint.as_ref().map(|constraint| constraint.text.clone())),
        ("booking", request.reservation.clone()),
        ("QOS", request.qos.clone()),
        ("whole machine", flag(request.exclusive)),
        (
            "array",
            array.as_ref().map(|array| {
                format!("{}{}", array.tasks, join(array.throttle.map(|max| format!(", {max} at a time")), ""))
            }),
        ),
        ("held", flag(*hold)),
        ("nice", (spec.nice != 0).then(|| spec.nice.to_string())),
        ("begin", spec.begin.map(|at| time_format.format(at))),
        ("deadline", spec.deadline.map(|at| time_format.format(at))),
        (
            "dependency",
            dependency::format_unmet(&spec.dependencies).map(|terms| terms.replace("(unfulfilled)", "")),
        ),
        ("requeue", spec.requeue.map(|asked| if asked { "yes" } else { "no" }.into())),
        ("resume", spec.resume.map(|resume| format!("up to {} times", resume.max_restarts))),
        (
            "signal",
            spec.warning.map(|warning| format!("{}, {} before the time limit", warning.signal, warning.lead)),
        ),
        ("snapshot", flag(options.snapshot)),
        ("software", list(&spec.software.flags())),
        ("folder", Some(spec.work_dir.clone())),
        ("input", spec.stdin.clone()),
        (
            "output",
            Some(
                spec.stdout.clone().unwrap_or(slurm_compat::pattern::default_output(array.is_some()).into()),
            ),
        ),
        ("error", spec.stderr.clone()),
        ("append", flag(spec.append == Some(true))),
        (
            "exports",
            (program.export != model::Export::default())
                .then(|| list(&exported.collect::<Vec<_>>()).unwrap_or("nothing".into())),
        ),
        ("mail", list(&spec.mail.events)),
        ("comment", spec.comment.clone()),
    ];
    entries.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}
