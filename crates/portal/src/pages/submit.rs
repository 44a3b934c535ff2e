//! The page with the form for a job, and the examples that fill the form in.

use askama::Template;
use model::{JobRef, Site};
use serde::Deserialize;
use views::request::Parsed;

use super::{Layout, PageResult, render};
use crate::context::RequestContext;

/// The ways in which the form says what to run.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Commands,
    File,
    Sweep,
}

/// The values that the form starts with, for one kind of job.
#[derive(Clone, Copy)]
struct Example {
    /// The value of `template` in the address that chooses this example.
    key: &'static str,
    title: &'static str,
    source: Source,
    name: &'static str,
    commands: &'static str,
    parameters: &'static str,
    gpus: &'static str,
    time: &'static str,
    resume: bool,
}

const BLANK: Example = Example {
    key: "",
    title: "",
    source: Source::Commands,
    name: "",
    commands: "",
    parameters: "",
    gpus: "",
    time: "",
    resume: false,
};
const SCRIPT_FILE: Example = Example { key: "file", title: "Script file", source: Source::File, ..BLANK };
const EXAMPLES: [Example; 5] = [
    Example {
        key: "first",
        title: "First job",
        name: "hello",
        commands: "echo \"Hello from job $SLURM_JOB_ID\"\n\
            for step in 1 2 3 4 5; do\n  echo \"step $step\"\n  sleep 1\ndone",
        gpus: "1",
        time: "10m",
        ..BLANK
    },
    Example {
        key: "train",
        title: "Training",
        name: "train",
        commands: "source .venv/bin/activate\npython train.py",
        gpus: "1",
        time: "4h",
        ..BLANK
    },
    Example {
        key: "long",
        title: "Long job",
        name: "long-run",
        commands: "# Before the time limit, the job gets a signal and is then requeued.\n\
            # Your program must save a checkpoint, and load it when it starts again.\n\
            source .venv/bin/activate\nexec python train.py --checkpoint last.pt",
        gpus: "1",
        time: "12h",
        resume: true,
        ..BLANK
    },
    Example {
        key: "sweep",
        title: "Parameter sweep",
        source: Source::Sweep,
        name: "sweep",
        commands: "python3 train.py --lr {lr} --seed {seed}",
        parameters: "lr=0.1,0.01\nseed=1..3",
        gpus: "1",
        time: "1h",
        ..BLANK
    },
    SCRIPT_FILE,
];

#[derive(Template)]
#[template(path = "submit.html")]
struct SubmitPage<'a> {
    layout: Layout,
    site: &'a Site,
    chosen: Example,
    /// The job whose values the page's script puts into the form.
    like: Option<JobRef>,
    file: String,
    after: String,
    /// The visitor's accounts, if there is a choice.
    accounts: Vec<&'a str>,
}

/// The fields of the form's address.
#[derive(Deserialize)]
pub(crate) struct SubmitQuery {
    /// The key of the example that fills the form in.
    template: Option<String>,
    /// The job that fills the form in instead.
    like: Option<Parsed<JobRef>>,
    /// The script that is submitted.
    file: Option<String>,
    /// The jobs that must succeed first.
    after: Option<String>,
}

pub(crate) fn page(context: &mut RequestContext, query: SubmitQuery) -> PageResult {
    let snapshot = context.outline()?;
    let site = &snapshot.cluster.site;
    let like = query.like.map(|like| like.value);
    let named = EXAMPLES.into_iter().find(|example| query.template.as_deref() == Some(example.key));
    let chosen = match &like {
        Some(job) if job.tasks.is_none() && context.job_record(job)?.job.spec.is_sweep => {
            Example { source: Source::Sweep, ..BLANK }
        }
        Some(_) => BLANK,
        None if query.file.is_some() => SCRIPT_FILE,
        None => named.unwrap_or(EXAMPLES[0]),
    };
    let layout = Layout::new(context, &snapshot, "Jobs")?;
    let user = layout.user.clone();
    let accounts: Vec<&str> = site.accounts_of(&user).collect();
    render(SubmitPage {
        layout,
        site,
        chosen,
        like,
        file: query.file.unwrap_or_default(),
        after: query.after.unwrap_or_default(),
        accounts: if accounts.len() > 1 { accounts } else { Vec::new() },
    })
}
