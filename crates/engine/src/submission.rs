//! The checks that every submission must pass, whichever engine takes it.

use model::{ArrayRequest, Failure, JobMode, JobSpec, Kind, Program, Resume, Submission, Sweep};

const MAX_NAME_BYTES: usize = 1024;
const MAX_TEXT_BYTES: usize = 4096;
/// The maximum size of a job's spec as JSON. It leaves room for two thousand dependencies, and is limited
/// because every listing includes the spec.
const MAX_SPEC_BYTES: usize = 128 << 10;
const MAX_DEPENDENCIES: usize = 3000;
/// The size that a job's description may have beyond [`MAX_SPEC_BYTES`] for each of its dependencies.
const BYTES_PER_DEPENDENCY: usize = 128;
const MAX_ENVIRONMENT_BYTES: usize = 4 << 20;

/// Refuses a submission that is too large, or whose options contradict each other.
pub fn check(submission: &Submission) -> Result<(), Failure> {
    check_program(submission)?;
    check_spec(&submission.spec)
}

fn too_large(what: &str, limit: usize) -> Failure {
    let limit = if limit >= 1 << 20 { format!("{} MB", limit >> 20) } else { format!("{limit} bytes") };
    Failure::new(Kind::Input, format!("{what} is larger than the limit of {limit}"))
}

/// Refuses an environment or a script that is too large, and options that the job's mode doesn't allow.
fn check_program(Submission { spec, array, program, process, .. }: &Submission) -> Result<(), Failure> {
    let variables =
        process.environment.iter().chain(&program.export.set).map(|(name, value)| name.len() + value.0.len());
    let arguments = program.arguments.iter().map(|argument| argument.0.len() + 1);
    let mut growth = 0;
    if let Some(sweep) = &program.sweep {
        check_sweep(sweep, array.as_ref())?;
        let filled = process.environment.iter().filter(|(name, _)| sweep.variables.contains(name));
        growth = sweep.max_growth(program.arguments.iter().chain(filled.map(|(_, value)| value)));
    }
    if variables.chain(arguments).fold(growth, usize::saturating_add) > MAX_ENVIRONMENT_BYTES {
        return Err(too_large(
            "the total size of the environment variables and the arguments",
            MAX_ENVIRONMENT_BYTES,
        ));
    }
    // A script of the largest size may have been given a #! line since it was read.
    if program
        .script
        .as_ref()
        .is_some_and(|script| script.0.len() > Program::MAX_SCRIPT_BYTES + MAX_TEXT_BYTES)
    {
        return Err(too_large("the script", Program::MAX_SCRIPT_BYTES));
    }
    match (spec.mode, program.script.is_none() && program.arguments.is_empty()) {
        (JobMode::Batch, true) => {
            Err(Failure::new(Kind::Input, "the job has neither a script nor a command"))
        }
        (JobMode::Interactive | JobMode::Allocation, _) if array.is_some() || spec.resume.is_some() => Err(
            Failure::new(Kind::Input, "an interactive job, such as a shell, can't use --array or --resume")
                .hint("submit it as a batch job, with `rota run` or sbatch"),
        ),
        _ if array.is_some() && spec.purpose.is_some() => {
            Err(Failure::new(Kind::Input, "an app can't be a job array"))
        }
        _ => Ok(()),
    }
}

/// Refuses a sweep that is malformed, or that lacks a setting for a task of its array.
fn check_sweep(sweep: &Sweep, array: Option<&ArrayRequest>) -> Result<(), Failure> {
    sweep.check()?;
    if sweep.variables.len() > Sweep::MAX_PARAMETERS {
        let message = format!(
            "at most {} environment variables can get their values from the sweep's parameters (--param)",
            Sweep::MAX_PARAMETERS
        );
        return Err(Failure::new(Kind::Input, message)
            .hint("use placeholders in fewer variables, or pass the values in the command's arguments"));
    }
    match array.and_then(|array| array.tasks.last()) {
        Some(last) if u64::from(last) < sweep.task_count() => Ok(()),
        _ => Err(Failure::new(
            Kind::Array,
            "the array's indices don't match the parameters: each task needs its own combination of \
             parameter values",
        )
        .hint(
            "give indices that are lower than the number of combinations; for example, 6 combinations have \
            the indices 0-5",
        )),
    }
}

/// Refuses a spec that is too large or contradicts itself. It is called when a job is submitted and when it
/// is edited.
pub fn check_spec(spec: &JobSpec) -> Result<(), Failure> {
    let input = |message: String| Err(Failure::new(Kind::Input, message));
    let optional = [
        &spec.stdin,
        &spec.stdout,
        &spec.stderr,
        &spec.comment,
        &spec.admin_comment,
        &spec.wckey,
        &spec.command,
        &spec.result_stem,
        &spec.mail.user,
        &spec.request.account,
        &spec.request.reservation,
    ];
    let mut texts = optional.into_iter().flatten().chain([
        &spec.name,
        &spec.work_dir,
        &spec.submit_dir,
        &spec.submit_line,
    ]);
    let dependencies = spec.dependencies.terms.len();
    let max_bytes = MAX_SPEC_BYTES + dependencies * BYTES_PER_DEPENDENCY;
    if spec.name.len() > MAX_NAME_BYTES {
        Err(too_large("the job's name", MAX_NAME_BYTES))
    } else if let Some(text) = texts.find(|text| text.len() > MAX_TEXT_BYTES) {
        Err(too_large(&format!("'{}'", model::text::excerpt(text)), MAX_TEXT_BYTES))
    } else if dependencies > MAX_DEPENDENCIES {
        let message = format!("the job depends on {dependencies} jobs, but the limit is {MAX_DEPENDENCIES}");
        Err(Failure::new(Kind::Dependency, message)
            .hint("submit those jobs as one array, and make this job depend on the array"))
    } else if serde_json::to_vec(spec).is_ok_and(|json| json.len() > max_bytes) {
        Err(too_large("the job's description", MAX_SPEC_BYTES))
    } else if !spec.work_dir.starts_with('/') {
        input(format!("the working folder '{}' is not an absolute path", spec.work_dir))
    } else if spec.resume.is_some() && spec.requeue == Some(false) {
        input("a job with --resume must be allowed to go back to the queue".into())
    } else if spec.mode == JobMode::Batch && spec.purpose.is_some() && spec.requeue != Some(false) {
        input("an app can't be requeued".into())
    } else if spec.resume.is_some_and(|resume| resume.max_restarts > Resume::MAX_RESTARTS) {
        input(format!("a job can resume at most {} times", Resume::MAX_RESTARTS))
    } else {
        Ok(())
    }
}

/// Returns the refusal for a job on a node, once the range of ids for such jobs is used up.
pub fn no_ids_left() -> Failure {
    let message = "there are no job ids left for the machines where all jobs need a booking";
    Failure::new(Kind::Limit, message).hint("ask an administrator to report this to Rota's developers")
}
