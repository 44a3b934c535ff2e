//! Rebuilds the submission of a job that came from Slurm's own `sbatch`, from what Slurm still has of it.

use std::process::{Command, Stdio};

use model::text::excerpt;
use model::{
    Bytes, Failure, GpuCountScope, GpuRequest, Job, JobSpec, Kind, MemoryRequest, OrFail, Program,
    ResourceRequest, TimeRequest,
};
use slurm_compat::job::{JobOptions, Script};
use slurm_compat::options::{self, Source};

use crate::real_slurm;
use crate::submit::{self, ScriptFile, with_option_context};

/// Returns the spec and the program with which the job can be submitted again. `given_arguments`, if there
/// are any, are the script's.
pub fn recover(job: &Job, given_arguments: &[String]) -> Result<(JobSpec, Program), Failure> {
    let label = job.label();
    let by_hand = "submit the job again with sbatch";
    let script = script(job)?.ok_or_else(|| {
        Failure::new(
            Kind::Input,
            format!("job {label} was submitted directly to Slurm, and Slurm no longer has the job's script"),
        )
        .hint(format!(
            "{by_hand}. Slurm keeps scripts only if slurm.conf has AccountingStoreFlags=job_script"
        ))
    })?;
    let unreadable = |_| {
        Failure::new(Kind::Input, format!("cannot find the options that were used to submit job {label}"))
            .hint(by_hand)
    };
    let mut file = ScriptFile { script: Script::parse(&script)?, path: None };
    let mut options = file.options(false).map_err(unreadable)?;

    // Slurm keeps the command line with spaces between its words, and without any quotes.
    let submit_line = sacct(job, &["--noheader", "--parsable2", "--format=SubmitLine"])?.unwrap_or_default();
    let submit_line = String::from_utf8_lossy(&submit_line);
    let typed = Vec::from_iter(submit_line.split_whitespace().skip(1).map(String::from));
    let operands = if submit_line.trim().is_empty() {
        request_as_it_ran(job, &mut options.spec.request);
        Vec::from_iter(
            job.spec.command.iter().flat_map(|command| command.split_whitespace()).map(String::from),
        )
    } else {
        add_typed_options(&typed, job, &mut options)?
    };
    let recorded = operands.get(1..).unwrap_or_default();
    if given_arguments.is_empty() && recorded.len() > 1 {
        let message = format!(
            "cannot tell how to split the arguments of job {label}, because Slurm does not record the quotes \
             around arguments that contain spaces"
        );
        return Err(Failure::new(Kind::Input, message).hint(format!(
            "type the arguments again after `--`, with their quotes: rota retry {label} -- {}",
            excerpt(&recorded.join(" "))
        )));
    }
    let arguments = if given_arguments.is_empty() { recorded } else { given_arguments };
    let arguments = arguments.iter().map(|word| Bytes::from(word.as_str())).collect();
    let mut submission = submit::from_script(&file, &mut options, arguments)?;
    let spec = &mut submission.spec;
    spec.name.clone_from(&job.spec.name);
    spec.command.clone_from(&job.spec.command);
    spec.work_dir.clone_from(&job.spec.work_dir);
    spec.submit_dir.clone_from(&job.spec.work_dir);
    // These may have come from variables, or have been changed while the job waited.
    let resources = &job.resources;
    spec.request.partitions = vec![resources.partition.clone()];
    spec.request.account = Some(resources.account.clone()).filter(|name| name != model::Account::FALLBACK);
    spec.request.qos.clone_from(&resources.qos);
    if resources.time_limit < model::Span::LONGEST_JOB {
        spec.request.time = Some(TimeRequest::Limit(resources.time_limit));
    }
    Ok((submission.spec, submission.program))
}

/// Adds the options that were typed after `sbatch`. Returns the script's path and its arguments.
fn add_typed_options(
    typed: &[String],
    job: &Job,
    job_options: &mut JobOptions,
) -> Result<Vec<String>, Failure> {
    let unreadable = || {
        Failure::new(
            Kind::Input,
            format!("cannot find the options that were used to submit job {}", job.label()),
        )
        .hint(
            "Slurm records the options without their quotes, so Rota can't read an option that contains a \
             space; submit the job again with sbatch",
        )
    };
    // What follows `--wrap` may be the wrapped command's own flags, and must not be read as options.
    let wrap_at = typed.iter().position(|word| word.starts_with("--wr"));
    let typed = &typed[..wrap_at.unwrap_or(typed.len())];
    let sbatch = options::Command::Sbatch;
    let parsed = options::parse_args(sbatch, typed, Source::CommandLine).map_err(|_| unreadable())?;
    with_option_context(|context| job_options.add_command_line(sbatch, &parsed, context))
        .map_err(|_| unreadable())?;
    if wrap_at.is_some() {
        request_as_it_ran(job, &mut job_options.spec.request);
        return Ok(Vec::new());
    }
    // A space in an option's value makes the rest of that value look like the script's path.
    let file_name = |path: &str| path.rsplit('/').next().unwrap_or_default().to_string();
    let is_the_script = |path: &String| match (&job.spec.command, job_options.spec.name.as_str()) {
        (Some(command), _) => file_name(command.split(' ').next().unwrap_or_default()) == file_name(path),
        (None, "") => job.spec.name == file_name(path),
        (None, given_name) => job.spec.name == given_name,
    };
    if parsed.operands.first().is_none_or(is_the_script) { Ok(parsed.operands) } else { Err(unreadable()) }
}

/// Requests the GPUs, CPUs and memory that the job had, if it had one task on one node.
fn request_as_it_ran(job: &Job, request: &mut ResourceRequest) {
    let resources = &job.resources;
    if resources.tasks > 1 || job.nodes().count() > 1 {
        return;
    }
    let on_the_node = |need: &model::GpuRequirement| GpuRequest {
        per: GpuCountScope::Node,
        count: need.count,
        kinds: need.kinds.clone(),
    };
    if !resources.gpus.is_empty() {
        request.gpus = resources.gpus.iter().map(on_the_node).collect();
    }
    request.cpus_per_task = Some(resources.cpus).filter(|cpus| *cpus > 0 && request.cpus_per_gpu.is_none());
    request.memory =
        request.memory.or((resources.memory.0 > 0).then_some(MemoryRequest::Total(resources.memory)));
}

/// Returns the job's script from the controller, which has it for some minutes, or else from the accounting.
fn script(job: &Job) -> Result<Option<Vec<u8>>, Failure> {
    let listed = ask("scontrol", &["write", "batch_script", &job.id.to_string(), "-"])?;
    if let Some(script) = listed.filter(|script| script.starts_with(b"#!")) {
        return Ok(Some(script));
    }
    // A heading and a line of dashes come before the script.
    let stored = sacct(job, &["--batch-script"])?.unwrap_or_default();
    Ok(stored
        .splitn(3, |byte| *byte == b'\n')
        .nth(2)
        .filter(|script| script.starts_with(b"#!"))
        .map(Vec::from))
}

fn sacct(job: &Job, options: &[&str]) -> Result<Option<Vec<u8>>, Failure> {
    ask("sacct", &[&["--allocations", &format!("--jobs={}", job.reference())], options].concat())
}

/// Runs one of Slurm's commands, and returns its output if it succeeds.
fn ask(name: &str, arguments: &[&str]) -> Result<Option<Vec<u8>>, Failure> {
    let path = real_slurm::find(name).ok_or_else(|| {
        Failure::new(
            Kind::Unsupported,
            format!(
                "the job was submitted directly to Slurm, and Slurm's {name} is not installed on this \
                 machine"
            ),
        )
        .hint("retry the job on a machine that has Slurm's commands")
    })?;
    let output = Command::new(path)
        .args(arguments)
        .stdin(Stdio::null())
        .output()
        .or_cannot(|| format!("run {name}"))?;
    Ok(output.status.success().then_some(output.stdout))
}
