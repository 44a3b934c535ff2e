//! The description of the lab, as `lab.toml` has it.

use model::{Affiliation, Cycle, Failure, Kind, Period, Span, WallClock};
use serde::Deserialize;

/// The name by which the scenario means whoever runs the demo.
pub const VISITOR: &str = "you";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    /// How long the lab has been in use.
    pub history: Length,
    pub gpus: Vec<GpuModel>,
    pub people: Vec<Person>,
    pub work: Vec<Work>,
    pub running: Vec<Running>,
    pub waiting: Vec<Waiting>,
    pub stray: StrayProcess,
    pub bookings: Vec<PlannedBooking>,
    pub sweep: SweepPlan,
}

/// A length of time, written like `1h30m`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Length(pub Span);

impl TryFrom<String> for Length {
    type Error = Failure;

    fn try_from(text: String) -> Result<Self, Failure> {
        text.parse().map(Self)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GpuModel {
    #[serde(rename = "type")]
    pub kind: String,
    pub count: usize,
    pub gib: u64,
    /// The power that one GPU draws at full load.
    pub watts: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Person {
    pub user: String,
    #[serde(rename = "as")]
    pub affiliation: Affiliation,
    pub account: String,
    /// Whether the person manages that account.
    #[serde(default)]
    pub manages: bool,
    pub sponsor: Option<String>,
    /// The time until the person's access ends.
    pub ends_in: Option<Length>,
    /// The purpose in the person's request for access, if that request still waits for approval.
    pub asks: Option<String>,
}

/// A program that one person runs again and again.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Work {
    pub name: String,
    pub user: String,
    pub command: String,
    #[serde(rename = "type")]
    pub gpu_kind: String,
    #[serde(default = "one")]
    pub gpus: u32,
    pub limit: Length,
    /// How busy the program keeps its GPUs, in percent.
    pub busy: u32,
    /// How much of each GPU's memory the program uses, in percent.
    pub memory: u32,
    /// How often the work occurs in the history, compared with other work on the same type of GPU.
    #[serde(default)]
    pub often: usize,
    /// Whether the program runs from an SSH login during a booking, and not as a job.
    #[serde(default)]
    pub booked: bool,
    /// Whether its owner keeps submitting the job while the demo runs.
    #[serde(default)]
    pub repeats: bool,
}

fn one() -> u32 {
    1
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Running {
    pub work: String,
    pub gpus: Vec<usize>,
    pub since: Length,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Waiting {
    pub work: String,
    pub since: Length,
    /// The running work that must succeed first.
    pub after: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StrayProcess {
    pub work: String,
    pub gpu: usize,
    pub since: Length,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PlannedBooking {
    /// The booking's owner. A booking without one is maintenance.
    pub user: Option<String>,
    pub gpus: Vec<usize>,
    pub since: Option<Length>,
    #[serde(default)]
    pub day: i64,
    #[serde(default)]
    pub hour: u64,
    pub length: Length,
    pub note: String,
    /// What the owner runs from an SSH login during the booking.
    pub work: Option<String>,
}

impl PlannedBooking {
    /// Returns the booking's period in a demo that started at `start.now`.
    pub fn period(&self, start: &WallClock) -> Period {
        let from = match self.since {
            Some(Length(since)) => whole_hour(start, start.now - since),
            None => start.midnight(start.today(), self.day) + Span::hours(self.hour),
        };
        Period { from, until: from + self.length.0 }
    }
}

/// Returns the last full hour on the site's clock that is not after `time`.
pub fn whole_hour(clock: &WallClock, time: model::Time) -> model::Time {
    time - Span(time.since(clock.cycle(Cycle::Day, time).from).0 % Span::hours(1).0)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SweepPlan {
    pub work: String,
    /// The GPU on which the tasks have run so far.
    pub gpu: usize,
    /// How many tasks have ended when the demo starts. The next one is running.
    pub finished: u32,
    pub seeds: u32,
    pub rates: Vec<LearningRate>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LearningRate {
    pub lr: String,
    pub accuracy: Option<f64>,
}

impl Scenario {
    pub fn load() -> Result<Self, Failure> {
        toml::from_str(include_str!("lab.toml")).map_err(|error| mistake(error.to_string()))
    }

    pub fn work(&self, name: &str) -> Result<&Work, Failure> {
        self.work
            .iter()
            .find(|work| work.name == name)
            .ok_or_else(|| mistake(format!("no work is called {name}")))
    }
}

/// Returns the failure for a mistake in `lab.toml`.
pub fn mistake(problem: String) -> Failure {
    Failure::new(Kind::System, format!("the description of the demo has a mistake: {problem}"))
}
