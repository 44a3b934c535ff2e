//! Turns a job back into the fields of the form, so that it can be edited and submitted as a new job.

use std::collections::BTreeMap;

use model::text::join;
use model::{
    ArrayMembership, ArrayShape, ContainerKind, Failure, GpuCountScope, Job, Program, ResourceRequest, Sweep,
    SweepAxis, TaskSet, WallClock,
};
use protocol::ArrayQuery;
use slurm_compat::SlurmTimeFormat;
use slurm_compat::job::{JobOptions, OptionContext, Script};
use slurm_compat::values::gres;
use textfile::shell::{command_line, job_command};
use views::json::JobForm;
use views::request::{ByJob, COMMANDS_PREFIX};

use crate::context::RequestContext;
use crate::response::{Json, JsonResult};

type Fields = BTreeMap<&'static str, String>;

pub(crate) fn fields(context: &mut RequestContext, request: ByJob) -> JsonResult<JobForm> {
    let target = request.job.value;
    let job = context.job_record(&target)?.job;
    let program = context.client()?.program(job.id)?;
    let mut fields = common_fields(&job);
    let task = job.task().filter(|_| target.tasks.is_some());
    match &program.sweep {
        Some(sweep) if task.is_none() => add_sweep(&mut fields, &job, &program, sweep),
        _ => add_commands(&mut fields, &job, &program, task),
    }
    if let Some(array) = job.array.as_ref().filter(|_| program.sweep.is_none()) {
        let indices = match task {
            Some(index) => Some(index.to_string()),
            None => indices_of(context, array)?,
        };
        let throttle = array.throttle.map(|max| format!("%{max}")).unwrap_or_default();
        fields.extend(indices.map(|indices| ("array", indices + &throttle)));
    }
    fields.retain(|_, value| !value.is_empty());

    let mut notes = Vec::new();
    let left_out = left_out(&job, &fields, &context.outline()?.wall);
    if !left_out.is_empty() {
        notes.push(format!(
            "The form does not have these settings of job {target}: {}. To keep them, add #SBATCH lines to \
             the script.",
            left_out.join(", ")
        ));
    }
    if !program.export.set.is_empty() {
        let names = join(program.export.set.keys(), ", ");
        notes.push(format!(
            "Job {target} had these environment variables, which the form does not set: {names}."
        ));
    }
    if !job.spec.dependencies.terms.is_empty() {
        notes.push(format!("Job {target} depended on other jobs. The new job does not."));
    }
    Ok(Json(JobForm { fields, notes }))
}

/// Returns the fields that both forms have. The resources are those that the job really got.
fn common_fields(job: &Job) -> Fields {
    let software = &job.spec.software;
    let memory = job.resources.memory;
    let mut fields = Fields::from([
        ("name", job.spec.name.clone()),
        ("folder", job.spec.work_dir.clone()),
        ("cpus", (job.resources.cpus / job.resources.tasks.max(1)).to_string()),
        ("time", job.resources.time_limit.to_string()),
        ("partition", job.spec.request.partitions.join(",")),
        ("account", job.spec.request.account.clone().unwrap_or_default()),
        ("qos", job.spec.request.qos.clone().unwrap_or_default()),
        ("module", software.modules.join(",")),
        ("conda", software.conda.clone().unwrap_or_default()),
        ("venv", software.venv.clone().unwrap_or_default()),
        ("mount", software.mounts.join(",")),
    ]);
    if memory.0 > 0 {
        // Printing an amount of memory can round it.
        fields.insert(
            "mem",
            if memory.0.is_multiple_of(1024) { memory.to_string() } else { format!("{}M", memory.0) },
        );
    }
    if let Some(container) = &software.container {
        let is_workspace = container.kind == ContainerKind::Workspace;
        fields.insert(if is_workspace { "workspace" } else { "container" }, container.name.clone());
    }
    fields
}

/// Adds the fields of the form for commands. With `task`, the commands are those of that task of a sweep.
fn add_commands(fields: &mut Fields, job: &Job, program: &Program, task: Option<u32>) {
    let arguments = command_line(&program.arguments_of(task));
    match program.script.as_ref().map(|script| script.lossy()) {
        Some(script) => {
            // The form has a box for this, which could not be cleared if the line stayed.
            fields.insert("commands", commands_of(&script).replace("\n#ROTA --resume\n", "\n"));
            fields.insert("arguments", arguments);
        }
        None => {
            fields.insert("commands", arguments);
        }
    }
    if let [gpus] = &job.spec.request.gpus[..]
        && matches!(gpus.per, GpuCountScope::Job | GpuCountScope::Node)
    {
        fields.insert("gpus", gpus.count.to_string());
        fields.insert("type", gpus.kinds.join("|"));
    }
    if job.spec.resume.is_some() {
        fields.insert("resume", "true".into());
    }
}

/// Returns the indices that an array was submitted with. Returns `None` if they are too many to be listed.
fn indices_of(context: &mut RequestContext, array: &ArrayMembership) -> Result<Option<String>, Failure> {
    let ArrayShape { count, min, max, step } = array.shape;
    if (max - min) / step.max(1) + 1 == count {
        return Ok(Some(if step > 1 { format!("{min}-{max}:{step}") } else { format!("{min}-{max}") }));
    }
    let query = ArrayQuery { with_retries: false, ..ArrayQuery::first(array.id, ArrayQuery::MAX_TASKS) };
    let page = context.client()?.array_page(query)?.filter(|page| page.next.is_none());
    Ok(page.map(|page| TaskSet::from_iter(page.tasks.into_iter().map(|(index, _)| index)).to_string()))
}

/// Names the job's settings that neither the fields nor the directives of its script have.
fn left_out(job: &Job, fields: &Fields, wall: &WallClock) -> Vec<String> {
    let mut options = JobOptions::default();
    if let Some(Ok(script)) = fields.get("commands").map(|text| Script::parse(text.as_bytes())) {
        let context = OptionContext { time_format: &SlurmTimeFormat::from(wall), variable: &|_| None };
        // What can't be read is then named as left out.
        let _ = options.add_script(&script, "the script", &context);
    }
    let (old, new) = (&job.spec, &options.spec);
    let in_form = ResourceRequest {
        gpus: if fields.contains_key("gpus") { &old.request } else { &new.request }.gpus.clone(),
        cpus_per_task: old.request.cpus_per_task,
        cpus_per_gpu: old.request.cpus_per_gpu,
        cpu_share: old.request.cpu_share,
        memory: old.request.memory,
        time: old.request.time,
        partitions: old.request.partitions.clone(),
        account: old.request.account.clone(),
        qos: old.request.qos.clone(),
        ..new.request.clone()
    };
    let (had, has) = (views::json::to_value(&old.request), views::json::to_value(&in_form));
    let differing =
        had.as_object().into_iter().flatten().filter(|(name, value)| has[name.as_str()] != **value);
    let others = [
        (
            "array",
            job.array.is_some() && !old.is_sweep && !fields.contains_key("array") && options.array.is_none(),
        ),
        ("output", !old.has_private_log && old.stdout.is_some() && old.stdout != new.stdout),
        ("error", old.stderr.is_some() && old.stderr != new.stderr),
        ("input", old.stdin.is_some() && old.stdin != new.stdin),
    ];
    let others = others.into_iter().filter(|(_, is_left_out)| *is_left_out).map(|(name, _)| name.into());
    differing.map(|(name, _)| name.replace('_', " ")).chain(others).collect()
}

/// Returns the commands of a script that the form has written. Any other script is returned whole.
fn commands_of(script: &str) -> &str {
    let is_directive =
        |line: &str| ["#!/bin/bash", "#SBATCH --", "#ROTA --"].iter().any(|start| line.starts_with(start));
    match script.split_once(COMMANDS_PREFIX) {
        Some((header, commands)) if header.lines().all(is_directive) => commands,
        _ => script,
    }
}

fn add_sweep(fields: &mut Fields, job: &Job, program: &Program, sweep: &Sweep) {
    let gpus = gres::format_counts(&job.spec.request.gpus, GpuCountScope::Job);
    fields.insert("gpus", gpus.unwrap_or_default().replace('|', ","));
    fields.extend(
        job.array.as_ref().and_then(|array| array.throttle).map(|max| ("max_running", max.to_string())),
    );
    let command = job_command(&job.spec, program, None);
    if let [axis] = &sweep.axes[..]
        && axis.names == ["command"]
        && command.starts_with("bash -c ")
    {
        fields.insert("commands", join(axis.rows.iter().flatten(), "\n"));
        return;
    }
    fields.insert("command_line", command);
    let (tables, lists): (Vec<_>, Vec<_>) = sweep.axes.iter().partition(|axis| needs_table(axis));
    fields.insert("param", join(lists.into_iter().map(as_list), "\n"));
    fields.extend(
        tables.first().map(|table| ("params", as_csv([&table.names].into_iter().chain(&table.rows)))),
    );
}

/// Returns whether an axis has values that can't be typed as a list. Only one that came from a table can.
fn needs_table(axis: &SweepAxis) -> bool {
    let is_special = |value: &String| {
        let looks_like_range =
            value.contains("..") && value.chars().all(|c| c.is_ascii_digit() || ".-".contains(c));
        value.is_empty() || value.contains([',', '\n']) || looks_like_range
    };
    axis.names.len() > 1 || axis.rows.iter().flatten().any(is_special)
}

/// Writes one parameter as it is typed, such as `lr=0.1,0.01`.
fn as_list(axis: &SweepAxis) -> String {
    format!("{}={}", axis.names.concat(), join(axis.rows.iter().flatten(), ","))
}

fn as_csv<'a>(rows: impl Iterator<Item = &'a Vec<String>>) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in rows {
        // Writing to memory cannot fail.
        let _ = writer.write_record(row);
    }
    String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into()
}
