//! The tasks that preview and submit a job's form. Both take the same steps, so the preview tells the truth.
//!
//! Plain commands become a script that has the form's fields as directives. A script that is pasted or named
//! is submitted as it is, and the fields override its directives as the options of `sbatch` do.

use std::path::{Path, PathBuf};

use cli_core::pipeline::PipelineFlags;
use cli_core::submit::{self, ScriptFile};
use cli_core::{PROGRAM_NAME, output, result_file};
use model::{Bytes, ClusterStatus, Failure, GpuRequest, Kind, Submission};
use protocol::Client;
use slurm_compat::job::{JobOptions, Script};
use slurm_compat::options::Command;
use views::json::Queued;
use views::request::SubmitJob;
use views::task::{PreviewJob, PreviewedJob};
use views::words;

use crate::files::{explain, resolve};
use crate::script;

/// A job that is ready for a dry run.
struct Draft {
    submission: Submission,
    options: JobOptions,
}

/// Turns a form into a job.
struct Drafter {
    client: Client,
    cluster: ClusterStatus,
    /// The text of the script, as soon as it is known.
    script: Option<String>,
}

impl Drafter {
    fn new() -> Result<Self, Failure> {
        let mut client = Client::connect()?;
        Ok(Self { cluster: client.cluster()?, client, script: None })
    }

    fn draft(&mut self, mut form: SubmitJob) -> Result<Draft, Failure> {
        if let Some(script) = form.script.take() {
            return self.draft_script(Script::parse(script.as_bytes())?, None, &SubmitJob::default());
        }
        if let Some(file) = form.file.take() {
            let path = resolve(file.trim());
            let path = explain(
                std::path::absolute(&path).and_then(|path| path.metadata().map(|_| path)),
                "read",
                &path,
            )?;
            enter(form.folder.as_deref().or(path.parent().and_then(Path::to_str)))?;
            let ScriptFile { script, path } = ScriptFile::open(Some(path.as_os_str()), PROGRAM_NAME)?;
            return self.draft_script(script, path, &form);
        }
        let commands =
            form.commands.take().ok_or_else(|| Failure::new(Kind::Input, "commands is missing"))?;
        let pasted = Script::parse(commands.as_bytes())?;
        if pasted.has_interpreter || !pasted.directives.is_empty() {
            enter(form.folder.as_deref())?;
            return self.draft_script(pasted, None, &form);
        }
        self.draft_commands(&commands, form)
    }

    /// Drafts a job of plain commands. If it asks for GPUs but not for CPUs, it gets the GPUs' share as with
    /// `rota run`. That number is written into the script, so that the script says all that the job gets.
    fn draft_commands(&mut self, commands: &str, mut form: SubmitJob) -> Result<Draft, Failure> {
        form = with_gpus_completed(&form, &[]);
        // These fields have no directive.
        let rest = SubmitJob {
            arguments: form.arguments.take(),
            after: form.after.take(),
            after_any: form.after_any.take(),
            begin: form.begin.take(),
            notify: form.notify,
            ..SubmitJob::default()
        };
        let draft = |this: &mut Self, form: &SubmitJob| {
            this.draft_script(Script::parse(script::write(form, commands)?.as_bytes())?, None, &rest)
        };
        if form.cpus.is_none() && script::gpu_count(&form).is_some() {
            let submission = draft(self, &form)?.submission;
            let mut submission = self.for_dry_run(submission);
            submission.spec.request.cpu_share = true;
            form.cpus = Some(self.client.dry_run(submission)?.view.job.resources.cpus.to_string());
        }
        if let Some(folder) = &form.folder {
            let folder = resolve(folder.trim());
            explain(folder.join(".").metadata(), "enter the folder", &folder)?;
        }
        draft(self, &form)
    }

    /// Drafts a job as `sbatch` does, except that it gets a result file, and a private log unless it names
    /// one.
    fn draft_script(
        &mut self,
        script: Script,
        path: Option<PathBuf>,
        form: &SubmitJob,
    ) -> Result<Draft, Failure> {
        self.script = Some(String::from_utf8_lossy(&script.body(None)).into());
        let mut file = ScriptFile { script, path };
        let mut options = file.options(false).map_err(|error| error.failure)?;
        // Slurm has several options for each of these, which would otherwise add up or exclude each other.
        let request = &mut options.spec.request;
        let form = &with_gpus_completed(form, &request.gpus);
        if form.gpus.is_some() {
            request.gpus.clear();
        }
        request.memory = request.memory.filter(|_| form.mem.is_none());
        request.cpus_per_gpu = request.cpus_per_gpu.filter(|_| form.cpus.is_none());
        // The form's folder is the current one already.
        let folder = form.folder.as_ref().map(|_| ".".into());
        let overrides = Script::parse(script::header(&SubmitJob { folder, ..form.clone() })?.as_bytes())?;
        submit::with_option_context(|context| {
            options.add_variables(Command::Sbatch, context)?;
            options.add_script(&overrides, "the form", context)
        })
        .map_err(|error| error.failure)?;

        let pipeline = PipelineFlags::new(
            form.after.as_deref(),
            form.after_any.as_deref(),
            form.begin.clone(),
            form.notify,
        )?;
        let warnings = pipeline.apply(&mut options.spec, &mut self.client, &self.cluster)?;
        options.warnings.warnings.extend(warnings);
        let arguments = cli_core::input::split_words(form.arguments.as_deref().unwrap_or_default())?;
        let mut submission =
            submit::from_script(&file, &mut options, arguments.into_iter().map(Bytes::from).collect())?;
        if submission.spec.stdout.is_none() {
            submit::set_private_log(&mut submission.spec, &self.cluster, submission.array.is_some());
        }
        submit::unbuffer(&mut submission);
        Ok(Draft { submission, options })
    }

    /// Gives a container the site's default image. Finding its real image could mean fetching that.
    fn for_dry_run(&self, mut submission: Submission) -> Submission {
        if let Some(container) = &mut submission.spec.software.container {
            container.image = self.cluster.site.software.default_image().into();
        }
        submission
    }

    /// Checks the job, and says when it would start and what it would get.
    fn summarise(&mut self, form: SubmitJob, warnings: &mut Vec<String>) -> Result<String, Failure> {
        let Draft { mut submission, options } = self.draft(form)?;
        warnings.extend(options.warnings.warnings);
        let container = submission.spec.software.container.as_ref();
        if container.is_none_or(|container| container.kind == model::ContainerKind::Workspace) {
            submit::prepare(&mut self.client, &mut submission)?;
        } else {
            submission = self.for_dry_run(submission);
        }
        let Submission { spec, program, process, .. } = &submission;
        let mut missing = user_env::environments::missing(spec, program, &process.environment);
        if !Path::new(&spec.work_dir).is_dir() {
            missing.insert(0, spec.work_dir.clone().into());
        }
        let subject = if submission.array.is_some() { "Each task" } else { "It" };
        let receipt = self.client.dry_run(submission)?;
        warnings.extend(receipt.notes);
        if let Some(folder) = missing.first() {
            // This is no refusal, since the folder may be made while the job waits.
            warnings.insert(
                0,
                format!("The job would fail, because {} does not exist.", output::abbreviate_home(folder)),
            );
            return Ok(String::new());
        }
        let start = match receipt.view.reason {
            None => "The job would start now.".into(),
            Some(_) => format!("The job would wait: {}.", words::detail(&receipt.view, &output::clock())),
        };
        Ok(format!("{start} {subject} gets {}.", words::resources(&receipt.view.job)))
    }
}

/// Returns the form with both a number and a type of GPUs, if it has only one of them. The other comes from
/// the script's own request.
fn with_gpus_completed(form: &SubmitJob, in_script: &[GpuRequest]) -> SubmitJob {
    let mut form = form.clone();
    match (form.gpus, &form.r#type, in_script) {
        (None, Some(_), _) => form.gpus = Some(in_script.iter().map(|gpus| gpus.count).sum::<u32>().max(1)),
        (Some(_), None, [gpus]) if !gpus.kinds.is_empty() => form.r#type = Some(gpus.kinds.join("|")),
        _ => {}
    }
    form
}

/// Makes a folder the current one, from which the job is then submitted.
fn enter(folder: Option<&str>) -> Result<(), Failure> {
    let Some(folder) = folder.map(|folder| resolve(folder.trim())) else { return Ok(()) };
    explain(std::env::set_current_dir(&folder), "enter the folder", &folder)
}

pub fn preview_job(PreviewJob(form): PreviewJob) -> Result<PreviewedJob, Failure> {
    let mut drafter = Drafter::new()?;
    let mut warnings = Vec::new();
    let outcome = drafter.summarise(form, &mut warnings);
    Ok(PreviewedJob { script: drafter.script, outcome, warnings })
}

pub fn submit_job(form: SubmitJob) -> Result<Queued, Failure> {
    let mut drafter = Drafter::new()?;
    let Draft { mut submission, options } = drafter.draft(form)?;
    result_file::assign(&mut submission.spec, &submit::private_folder(&drafter.cluster));
    Ok(Queued::from(&submit::send(&mut drafter.client, submission, &options, PROGRAM_NAME)?.view))
}
