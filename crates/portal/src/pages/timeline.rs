//! Lays bookings and jobs out along the calendar's time axis, with a track for each GPU.

use model::text::printable;
use model::{
    Booking, ClusterStatus, ExternalReservation, Holder, JobView, Period, Span, Time, Uid, WallClock,
};
use serde::Serialize;
use views::words::capitalise;

use super::rows::job_link;
use super::{gpu_name, percent};

/// The most lanes that a track has for its bookings, and again for its jobs. More lanes would push the other
/// tracks out of sight. A job that is left out is still in the list of jobs.
const MAX_LANES: usize = 6;
/// A label needs one part in this many of the time axis. The style sheet has the same figure.
const LABELS_ACROSS: u64 = 8;

/// One row of the calendar, which belongs to one GPU.
pub(super) struct Track {
    /// The GPU's label. It is `None` on the track for CPUs and memory that are booked without a GPU.
    pub gpu: Option<String>,
    pub name: String,
    /// The words below the name, which are usually the GPU's type.
    pub kind: String,
    pub bars: Vec<Bar>,
    /// The number of lanes, which is the track's height in bars.
    pub lanes: usize,
}

/// A booking or a job on a track.
pub(super) struct Bar {
    /// The time that the bar and its label take on the axis.
    period: Period,
    /// The CSS class that gives the bar its colour.
    pub class: &'static str,
    pub label: String,
    /// The longer text that is shown when the pointer rests on the bar.
    pub title: String,
    pub link: String,
    /// The CSS that puts the bar in its place on the time axis.
    pub style: String,
    /// The booking that the bar stands for, by its position in the page's list.
    pub booking: Option<usize>,
    /// The CSS class that puts the label beside the bar, if the bar is too short for it.
    pub label_side: &'static str,
    /// The lane that the bar is in, counted from the top.
    pub lane: usize,
}

/// A span of time that a selection snaps to. The page's script reads these as JSON.
#[derive(Serialize)]
struct Slot {
    /// The position of the slot's start on the time axis, as a percentage.
    left: String,
    /// The position of the slot's end on the time axis, as a percentage.
    right: String,
    /// The start, as the form sends it. A time that comes twice in autumn has its offset from UTC.
    from: String,
    /// The end, in the same form.
    until: String,
    /// The start, in words.
    begins: String,
    /// The end, in words.
    ends: String,
}

/// The span of time that the calendar shows.
pub(super) struct Timeline<'a> {
    pub period: Period,
    pub wall: &'a WallClock,
}

impl Timeline<'_> {
    /// Returns the position of a time on the axis, as a percentage.
    pub fn position(&self, time: Time) -> String {
        percent(time.since(self.period.from).0 as f64, self.period.length().0 as f64)
    }

    /// Returns the CSS that makes an element cover `period` on the axis.
    pub fn style(&self, period: Period) -> String {
        format!("--from:{};--until:{}", self.position(period.from), self.position(period.until))
    }

    /// Returns every hour that is shown.
    pub fn hours(&self) -> impl Iterator<Item = Period> {
        let starts = std::iter::successors(Some(self.period.from), |from| Some(*from + Span::hours(1)));
        starts
            .take_while(|from| *from < self.period.until)
            .map(|from| Period { from, until: from + Span::hours(1) })
    }

    /// Returns the slots as JSON. They are what is still to come of the `blocks`, or without blocks of the
    /// hours.
    pub fn slots(&self, blocks: Vec<Period>) -> String {
        let wall = self.wall;
        let periods = if blocks.is_empty() { self.hours().collect() } else { blocks };
        let slots: Vec<Slot> = periods
            .into_iter()
            .map(|period| period.remaining_from(wall.now))
            .filter(|period| period.overlaps(self.period))
            .map(|Period { from, until }| Slot {
                left: self.position(from),
                right: self.position(until),
                from: if from == wall.now { "now".into() } else { wall.format_iso(from) },
                until: wall.format_iso(until),
                begins: wall.format_time(from.floor(Span::minutes(1))),
                ends: wall.format_time(until),
            })
            .collect();
        views::json::to_value(&slots).to_string()
    }

    /// Returns a track for each GPU of the machines in `shown`. A last track has the bookings without a GPU,
    /// if there are any, or if there is no GPU to show.
    pub fn tracks(
        &self,
        cluster: &ClusterStatus,
        shown: &[ClusterStatus],
        bookings: &[Booking],
        jobs: &[JobView],
        visitor: Uid,
    ) -> Vec<Track> {
        let site = &cluster.site;
        let booking_bars = |belongs: &dyn Fn(&Booking) -> bool| -> Vec<Bar> {
            let chosen =
                bookings.iter().enumerate().filter(|(_, booking)| booking.is_confirmed() && belongs(booking));
            chosen
                .map(|(position, booking)| Bar {
                    booking: Some(position),
                    ..self.booking_bar(booking, visitor)
                })
                .collect()
        };
        let mut tracks = Vec::new();
        for (machine, gpu) in views::machines::gpus(shown) {
            let is_on_gpu = |view: &&JobView| {
                view.job.has_gpu(&gpu.id) || (gpu.node.is_none() && view.planned_gpus.contains(&gpu.index))
            };
            let kind = if cluster.outage(gpu).is_some() { "out of service".into() } else { gpu.kind.clone() };
            let mut track = Track::new(Some(site.gpu_label(gpu)), gpu_name(site, gpu), kind);
            let mut bars = booking_bars(&|booking| booking.has_gpu(&gpu.id));
            bars.extend(self.reservation_bars(site.full_reservations_on(&machine.site.node.name)));
            track.add_lanes(bars, self.period);
            track.add_lanes(self.job_bars(jobs.iter().filter(is_on_gpu)), self.period);
            tracks.push(track);
        }
        let without_gpus = booking_bars(&|booking| booking.gpus.is_empty());
        if tracks.is_empty() || !without_gpus.is_empty() {
            let node = site.largest_node();
            let mut track = Track::new(
                None,
                "CPUs".into(),
                format!("{}, {}", model::text::count(node.cpus, "CPU"), node.memory),
            );
            track.add_lanes(without_gpus, self.period);
            // Jobs are shown here only on a site that has no GPUs.
            track.add_lanes(if node.gpus.is_empty() { self.job_bars(jobs) } else { Vec::new() }, self.period);
            tracks.push(track);
        }
        tracks
    }

    fn bar(&self, period: Period, class: &'static str, label: &str, title: &str, link: String) -> Bar {
        let title = printable(&format!("{title}, {}", self.wall.format_period(period))).into();
        let style = self.style(period);
        let visible =
            Period { from: period.from.max(self.period.from), until: period.until.min(self.period.until) };
        let label_length = Span(self.period.length().0 / LABELS_ACROSS);
        let (label_side, period) =
            if !period.overlaps(self.period) || visible.length().0 >= label_length.0 * 2 / 3 {
                ("", period)
            } else if visible.until + label_length <= self.period.until {
                ("label-after", Period { until: period.until + label_length, ..period })
            } else {
                ("label-before", Period { from: period.from - label_length, ..period })
            };
        Bar {
            period,
            class,
            label: printable(label).into(),
            title,
            link,
            style,
            booking: None,
            label_side,
            lane: 0,
        }
    }

    fn booking_bar(&self, booking: &Booking, visitor: Uid) -> Bar {
        let class = match &booking.holder {
            Holder::Maintenance => "maintenance",
            holder if holder.includes(visitor) => "mine",
            _ => "theirs",
        };
        let label = if booking.note.is_empty() {
            booking.holder.to_string()
        } else {
            format!("{} · {}", booking.holder, booking.note)
        };
        self.bar(booking.period, class, &label, &label, format!("#booking-{}", booking.id))
    }

    /// Returns a bar for each time of these reservations.
    fn reservation_bars<'a>(&self, reservations: impl Iterator<Item = &'a ExternalReservation>) -> Vec<Bar> {
        let mut bars = Vec::new();
        for reservation in reservations {
            let title = capitalise(&reservation.title());
            for period in reservation.periods_in(self.period, self.wall) {
                bars.push(self.bar(period, "maintenance", &title, &title, "#reservations".into()));
            }
        }
        bars
    }

    /// Returns a bar for each job that has started, or that has an expected start.
    fn job_bars<'a>(&self, jobs: impl IntoIterator<Item = &'a JobView>) -> Vec<Bar> {
        let mut bars = Vec::new();
        for JobView { job, expected_start, .. } in jobs {
            let Some(from) = job.started_at().or(*expected_start) else { continue };
            let period = Period { from, until: from + job.resources.time_limit };
            let class = if job.is_running() { "running" } else { "planned" };
            let label = format!("{} · {}", job.owner.name, job.spec.name);
            let title = format!("Job {}, {class}: {label}", job.label());
            bars.push(self.bar(period, class, &label, &title, job_link(job)));
        }
        bars
    }
}

impl Track {
    fn new(gpu: Option<String>, name: String, kind: String) -> Self {
        Self { gpu, name, kind, bars: Vec::new(), lanes: 0 }
    }

    /// Adds at least one lane below the others, and puts each visible bar in the first new lane with room for
    /// it.
    fn add_lanes(&mut self, bars: Vec<Bar>, visible: Period) {
        let first_lane = self.lanes;
        self.lanes += 1;
        for bar in bars.into_iter().filter(|bar| bar.period.overlaps(visible)) {
            let has_room = |lane: &usize| {
                self.bars.iter().all(|other| other.lane != *lane || !other.period.overlaps(bar.period))
            };
            if let Some(lane) = (first_lane..first_lane + MAX_LANES).find(has_room) {
                self.lanes = self.lanes.max(lane + 1);
                self.bars.push(Bar { lane, ..bar });
            }
        }
    }
}
