//! Implements `rota change`.

use clap::{ArgGroup, Args};
use cli_core::records::{TypedJob, print_json, records};
use cli_core::resources::{self, Gpus};
use cli_core::{PROGRAM_NAME, Status, output};
use model::{
    Dependencies, Failure, GpuCountScope, GpuRequest, JobEdit, JobRef, Memory, MemoryRequest, Span,
    TimeRequest,
};
use protocol::{Client, JobAction};
use views::words;

/// The arguments of `rota change`.
#[derive(Args)]
#[command(group(ArgGroup::new("change").required(true).multiple(true)))]
pub struct Change {
    /// The job id, or @ for your latest job
    job: TypedJob,
    /// The number of GPUs, with an optional type, such as "2" or "a100:2"
    #[arg(long, short = 'g', group = "change", value_name = "[TYPE:]N", value_parser = resources::gpus)]
    gpus: Option<Gpus>,
    /// The number of CPUs, such as 8. If the job was submitted with `sbatch --ntasks`, each of its parallel
    /// processes gets this many
    #[arg(long, short = 'c', group = "change", value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    cpus: Option<u32>,
    /// The amount of main memory (RAM), such as 32G
    #[arg(long, group = "change", value_name = "SIZE", value_parser = resources::memory)]
    mem: Option<Memory>,
    /// The job's time limit, such as 30m or 4h. To give a running job more time, use `rota extend`
    #[arg(long, short = 't', group = "change", value_parser = resources::time)]
    time: Option<Span>,
    /// Move the job to this partition (queue)
    #[arg(long, short = 'p', group = "change")]
    partition: Option<String>,
    /// Run the job on the machine with this name
    #[arg(long, short = 'w', group = "change", value_name = "NAME")]
    node: Option<String>,
    /// Use this QOS (quality of service), a type of job that has its own limits. The QOS called "spare"
    /// allows the job to borrow a GPU that someone has booked but is not using
    #[arg(long, short = 'q', group = "change", value_name = "NAME")]
    qos: Option<String>,
    /// Lower the job's priority by this many points, such as 100. Use --nice 0 to restore the normal priority
    #[arg(long, group = "change", value_name = "N", allow_negative_numbers = true)]
    nice: Option<i32>,
    /// Let the job start without waiting for the jobs that it depends on
    #[arg(long, group = "change")]
    no_dependency: bool,
    /// Put the job on hold: it stays in the queue, and does not start until you use --release
    #[arg(long, group = "change")]
    hold: bool,
    /// Let a job that is on hold start
    #[arg(long, group = "change", conflicts_with = "hold")]
    release: bool,
    /// Print the job as JSON
    #[arg(long)]
    json: bool,
}

impl Change {
    pub fn run(self) -> Status {
        let mut client = Client::connect()?;
        let job = self.job.resolve(&mut client)?;
        let edits = self.edits();
        let has_edits = !edits.is_empty();
        // The edit comes before the release, so that the job can't start as it was.
        let actions = [
            self.hold.then_some(JobAction::Hold { releasable: false }),
            has_edits.then_some(JobAction::Edit(edits)),
            self.release.then_some(JobAction::Release),
        ];
        for action in actions.into_iter().flatten() {
            if let Some((_, failure)) = client.control(vec![job.clone()], action)?.pop() {
                return Err(failure.at(format!("cannot change job {job}")));
            }
        }
        report(&mut client, &job, has_edits)?;
        if self.json {
            print_json(&mut client, vec![job])?;
        }
        Ok(0)
    }

    fn edits(&self) -> Vec<JobEdit> {
        let on_each_machine = |Gpus(requests): &Gpus| {
            let requests = requests.iter().cloned();
            requests.map(|request| GpuRequest { per: GpuCountScope::Node, ..request }).collect()
        };
        let edits = [
            self.partition.as_deref().map(slurm_compat::values::split_list).map(JobEdit::Partitions),
            self.qos.as_ref().map(|name| JobEdit::Qos(Some(name.to_lowercase()))),
            self.gpus.as_ref().map(on_each_machine).map(JobEdit::Gpus),
            self.node.clone().map(|name| JobEdit::NodeList(vec![name])),
            self.cpus.map(JobEdit::CpusPerTask),
            self.mem.map(MemoryRequest::Total).map(JobEdit::Memory),
            self.time.map(TimeRequest::Limit).map(JobEdit::TimeLimit),
            self.nice.map(JobEdit::Nice),
            self.no_dependency.then(|| JobEdit::Dependencies(Dependencies::default())),
        ];
        edits.into_iter().flatten().collect()
    }
}

/// Says what the job asks for after its edits, and how it stands. For an array, it speaks of a task that is
/// still waiting.
fn report(client: &mut Client, job: &JobRef, has_edits: bool) -> Result<(), Failure> {
    let views = records(client, job)?;
    let Some(view) = views.iter().max_by_key(|view| view.job.is_pending()) else { return Ok(()) };
    if has_edits {
        let resources = words::resources(&view.job);
        output::message(PROGRAM_NAME, format_args!("changed job {job}, which now asks for {resources}"));
    }
    output::message(PROGRAM_NAME, words::sentence(view, &output::clock()));
    Ok(())
}
