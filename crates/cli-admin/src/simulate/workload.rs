//! Reads a workload from a CSV file, or from the site's own history.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use model::text::{excerpt, printable};
use model::{
    Failure, GpuCountScope, GpuRequest, Job, JobSpec, Kind, Memory, MemoryRequest, Period, ResourceRequest,
    Span, Time, TimeRequest, Uid, UnixUser,
};
use protocol::{Client, JobQuery, JobScope};
use scheduler::{Arrival, BookingDraft, Workload};
use textfile::encoding;
use textfile::sheet::Sheet;

use super::sacct;

/// The time that a file's seconds count from: the start of Monday, 4 January 2027, in UTC.
pub const EPOCH: Time = Time(1_799_020_800_000);
const MAX_FILE_BYTES: usize = 64 << 20;
const MAX_SPAN: Span = Span::days(100 * 365);
const COLUMNS: [&str; 6] = ["job", "submit_s", "user", "gpus", "limit_s", "run_s"];

/// Reads a workload from a CSV file, or from `sacct`'s text. Returns it with the name of each job.
pub fn from_file(path: &Path) -> Result<(Workload, Vec<String>), Failure> {
    let saved = cli_core::input::read(path, MAX_FILE_BYTES);
    let text = saved.and_then(|saved| encoding::read_text(&saved));
    let parse =
        |text: String| match sacct::find_table(&text).filter(|_| !text.to_lowercase().contains("submit_s")) {
            Some(table) => sacct::read(&table),
            None => read(&text),
        };
    text.and_then(parse).map_err(|failure| failure.at(path.display()))
}

fn read(text: &str) -> Result<(Workload, Vec<String>), Failure> {
    let is_heading = |cells: &[String]| cells.iter().any(|cell| cell.eq_ignore_ascii_case("submit_s"));
    let sheet = Sheet::find(text, is_heading).or_else(|| Sheet::find(text, |_| true));
    let mut rows = sheet.iter().flat_map(Sheet::rows);
    let decimal_comma = sheet.as_ref().is_some_and(|sheet| sheet.separator != b',');
    let heading = rows.next().transpose()?.unwrap_or_default().1;
    let heading = Vec::from_iter(heading.iter().map(|name| name.to_lowercase()));
    if let Some(missing) = COLUMNS.iter().find(|name| !heading.iter().any(|own| own == *name)) {
        return Err(Failure::new(Kind::Input, format!("the file has no column called {missing}"))
            .hint(format!("the first line of the file should be {}", COLUMNS.join(","))));
    }
    let mut workload = Workload::default();
    let mut names = Vec::new();
    let mut lines = HashMap::new();
    let mut uids = BTreeMap::new();
    for row in rows {
        let (line, cells) = row?;
        let is_comment = cells.len() < COLUMNS.len() && cells[0].starts_with('#');
        if is_comment || cells.iter().map(|cell| cell.to_lowercase()).eq(heading.iter().cloned()) {
            continue;
        }
        let row = Row { heading: &heading, cells, decimal_comma };
        let at = |failure: Failure| failure.at(format_args!("line {line}"));
        let (name, mut arrival) = row.read().map_err(at)?;
        if let Some(earlier) = lines.insert(name.clone(), line) {
            return Err(at(Failure::new(
                Kind::Input,
                format!("job {} is also on line {earlier}", excerpt(&name)),
            )));
        }
        let next = Uid(uids.len() as u32);
        arrival.owner.uid = *uids.entry(arrival.owner.name.clone()).or_insert(next);
        workload.jobs.push(arrival);
        names.push(name);
    }
    Ok((workload, names))
}

/// One row of the CSV file.
struct Row<'a> {
    /// The names of the columns, in lower case.
    heading: &'a [String],
    cells: Vec<String>,
    /// Whether a comma in a number is a decimal separator, as it may be where cells are not separated by
    /// commas.
    decimal_comma: bool,
}

impl Row<'_> {
    fn text(&self, column: &str) -> Option<String> {
        self.cells
            .get(self.heading.iter().position(|name| name == column)?)
            .filter(|cell| !cell.is_empty())
            .cloned()
    }

    fn required(&self, column: &str) -> Result<String, Failure> {
        self.text(column)
            .ok_or_else(|| Failure::new(Kind::Input, format!("the value of {column} is missing")))
    }

    /// Reads a cell as a number from 0 to `max`.
    fn number(&self, column: &str, max: f64) -> Result<f64, Failure> {
        let text = self.required(column)?;
        // Where commas may be decimal, "1,200" and "1.200" could each be either of two numbers.
        let is_ambiguous = self.decimal_comma
            && text
                .split_once([',', '.'])
                .is_some_and(|(before, after)| before.len() <= 3 && after.len() == 3);
        let plain = if self.decimal_comma { text.replacen(',', ".", 1) } else { text.clone() };
        plain.parse().ok().filter(|number| !is_ambiguous && (0.0..=max).contains(number)).ok_or_else(|| {
            Failure::new(
                Kind::Input,
                format!(
                    "the value of {column}, '{}', is not a number from 0 to {max}",
                    printable(&excerpt(&text))
                ),
            )
            .hint("write plain digits, without units or thousands separators")
        })
    }

    fn span(&self, column: &str, max: Span) -> Result<Span, Failure> {
        self.number(column, max.whole_seconds() as f64).map(|seconds| Span((seconds * 1000.0).ceil() as u64))
    }

    fn count(&self, column: &str) -> Result<u32, Failure> {
        let number = self.number(column, u16::MAX.into())?;
        if number.fract() == 0.0 {
            Ok(number as u32)
        } else {
            Err(Failure::new(Kind::Input, format!("the value of {column}, {number}, is not a whole number")))
        }
    }

    /// Returns the job that this row describes, with its name.
    fn read(&self) -> Result<(String, Arrival), Failure> {
        if self.cells.iter().skip(self.heading.len()).any(|cell| !cell.is_empty()) {
            return Err(Failure::new(Kind::Input, "the line has more columns than the header")
                .hint("if a value contains a comma, put the value in double quotes"));
        }
        let request = ResourceRequest {
            gpus: vec![GpuRequest {
                per: GpuCountScope::Job,
                count: self.count("gpus")?,
                kinds: Vec::from_iter(self.text("type")),
            }],
            time: Some(TimeRequest::Limit(self.span("limit_s", Span::LONGEST_JOB)?.max(Span::SECOND))),
            cpus_per_task: self
                .text("cpus")
                .map(|_| self.count("cpus"))
                .transpose()?
                .filter(|cpus| *cpus > 0),
            memory: Some(MemoryRequest::Total(Memory(1))),
            partitions: Vec::from_iter(self.text("partition")),
            account: self.text("account"),
            qos: self.text("qos").map(|name| name.to_lowercase()),
            ..ResourceRequest::default()
        };
        let arrival = Arrival {
            at: EPOCH + self.span("submit_s", MAX_SPAN)?,
            owner: UnixUser { name: self.required("user")?, ..UnixUser::default() },
            spec: JobSpec { request, ..JobSpec::default() },
            length: self.span("run_s", MAX_SPAN)?,
        };
        Ok((self.required("job")?, arrival))
    }
}

/// Returns the workload of a past period, and the jobs that it was made from. It has the bookings, and the
/// jobs that were submitted in the period and ran. Each job arrives when it could first have started.
pub fn from_history(client: &mut Client, period: Period) -> Result<(Workload, Vec<Job>), Failure> {
    let site = client.cluster()?.site;
    let is_on_the_server = |name: &str| site.node_named(name).name == site.node.name;
    let views = client
        .jobs(JobQuery { scope: JobScope::Between(period.from, period.until), ..JobQuery::default() })?;
    let mut jobs: Vec<Job> = views.into_iter().map(|view| view.job).collect();
    jobs.retain(|job| job.ending().is_some() && job.run().is_some() && period.contains(job.submitted_at));
    // The other machines have no queue to replay.
    jobs.retain(|job| job.nodes().all(is_on_the_server));
    let arrival = |job: &Job| {
        let request = ResourceRequest { reservation: None, ..job.spec.request.clone() };
        Arrival {
            at: job.eligible_at().unwrap_or(job.submitted_at).min(job.started_at().unwrap_or(Time::NEVER)),
            owner: job.owner.clone(),
            spec: JobSpec {
                request,
                mode: job.spec.mode,
                purpose: job.spec.purpose,
                nice: job.spec.nice,
                requeue: job.spec.requeue,
                no_pause: job.spec.no_pause,
                ..JobSpec::default()
            },
            length: job.elapsed(period.until),
        }
    };
    let bookings = client
        .bookings(period)?
        .into_iter()
        .filter(|booking| booking.is_confirmed() && is_on_the_server(&booking.node))
        .map(|booking| {
            let force = booking.exemption == Some(model::Exemption::Granted);
            let draft = BookingDraft {
                account: None,
                holder: booking.holder,
                created_by: booking.created_by,
                period: booking.period,
                request: booking.request,
                name: None,
                note: String::new(),
                origin: None,
                repeats: None,
                preferred_node: None,
                wait: false,
                force,
            };
            (booking.created_at.min(booking.period.from), draft)
        });
    Ok((
        Workload {
            jobs: jobs.iter().map(arrival).collect(),
            bookings: bookings.collect(),
            swappable_gpus: 0,
        },
        jobs,
    ))
}
