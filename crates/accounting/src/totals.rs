//! The totals of booked, allocated and used time in some periods, with their cost.
//!
//! Whole days come from the totals that are stored as attempts end. Shorter periods are worked out from the
//! job records, with the same arithmetic.

use std::collections::{BTreeMap, HashMap};

use config::{Prices, Settings};
use engine::Engines;
use model::{BookedTimes, Cycle, Failure, Job, Kind, Period, Time, UsageKey, UsageTotals};
use protocol::{MAX_PERIODS, UsageDetail, UsageTables};
use store::{History, SLOT, StoreError};
use views::usage::hours;

use crate::visibility::Visibility;

/// The limit keeps a reply small enough for one message.
const MAX_ROWS: usize = 50_000;

/// A function that passes each attempt that may have run in a period to a visitor, whether it has ended or
/// not.
pub type AttemptReader<'a> =
    &'a dyn Fn(Period, &mut dyn FnMut(&Job) -> Result<(), Failure>) -> Result<(), Failure>;

/// All that the totals are made from.
pub struct Books<'a> {
    pub settings: &'a Settings,
    pub history: &'a History,
    pub engines: &'a Engines,
    pub now: Time,
}

/// A part of one of the report's periods, in which the prices stay the same and the totals have one source.
struct Piece {
    /// The index of the period that the piece is a part of.
    index: usize,
    period: Period,
    /// Whether the jobs' time comes from their records, rather than from the stored totals.
    needs_records: bool,
    rows: HashMap<UsageKey, UsageTotals>,
}

/// The rows of a report while they are being added up.
struct Sums<'a> {
    pieces: Vec<Piece>,
    detail: UsageDetail,
    visibility: &'a Visibility,
}

impl Sums<'_> {
    /// Adds to each piece what `totals_in` returns for it.
    fn add(&mut self, mut totals_in: impl FnMut(&Piece) -> Vec<(UsageKey, UsageTotals)>) {
        for piece in &mut self.pieces {
            for (key, totals) in totals_in(piece).into_iter().filter(|(key, _)| self.visibility.shows(key)) {
                piece.rows.entry(coarsened(key, self.detail)).or_default().add(&totals);
            }
        }
    }

    fn check_size(&self) -> Result<(), Failure> {
        if self.pieces.iter().map(|piece| piece.rows.len()).sum::<usize>() > MAX_ROWS {
            let message = format!("the report would have more than {MAX_ROWS} rows");
            return Err(Failure::new(Kind::Input, message)
                .hint("choose a shorter time range, or group by a longer period"));
        }
        Ok(())
    }
}

impl Books<'_> {
    /// Returns one list of rows for each period. `read_attempts` is called only for a report by job, or for a
    /// part of a day.
    pub fn totals(
        &self,
        periods: &[Period],
        detail: UsageDetail,
        visibility: &Visibility,
        read_attempts: AttemptReader,
    ) -> Result<UsageTables, Failure> {
        let (Some(first), Some(last)) = (periods.first(), periods.last()) else {
            return Ok(UsageTables::default());
        };
        if periods.len() > MAX_PERIODS || !periods.is_sorted_by(|a, b| a.until <= b.from) {
            return Err(Failure::new(
                Kind::Input,
                format!(
                    "a report can have at most {MAX_PERIODS} periods (such as days or weeks), and they must \
                     be in order"
                ),
            )
            .hint("choose a shorter time range, or group by a longer period"));
        }
        let whole = Period { from: first.from, until: last.until };
        let mut sums = Sums { pieces: self.pieces(periods, detail)?, detail, visibility };

        let bookings = self.history.bookings(whole).map_err(StoreError::failure)?;
        for booking in &bookings {
            sums.add(|piece| {
                booking.usage_totals(Period { until: piece.period.until.min(self.now), ..piece.period })
            });
        }
        let booked = BookedTimes::new(&bookings);
        let add_job = |sums: &mut Sums, job: &Job, is_record: bool| {
            sums.add(|piece| match piece.needs_records == is_record {
                true => job.usage_totals(&self.settings.site.node, &booked, piece.period, self.now),
                false => Vec::new(),
            });
        };
        let StoredAndRunning { stored, running } = self.stored_and_running(&sums.pieces, whole, detail)?;
        let mut stored = stored.into_iter();
        sums.add(|_| stored.next().unwrap_or_default());
        running.iter().for_each(|job| add_job(&mut sums, job, false));
        sums.check_size()?;

        let from_records = sums.pieces.iter().filter(|piece| piece.needs_records).map(|piece| piece.period);
        if let Some(period) = from_records.reduce(|first, last| Period { until: last.until, ..first }) {
            read_attempts(period, &mut |job| {
                add_job(&mut sums, job, true);
                sums.check_size()
            })?;
        }
        Ok(UsageTables {
            visible_accounts: visibility.whole_accounts(),
            ..self.priced(sums.pieces, periods.len())
        })
    }

    /// Cuts the periods wherever the prices changed, and where the removed records end.
    fn pieces(&self, periods: &[Period], detail: UsageDetail) -> Result<Vec<Piece>, Failure> {
        let clock = self.settings.wall_clock(self.now);
        let pruned_until = self.history.pruned_until().map_err(StoreError::failure)?;
        let is_midnight = |at: Time| at > self.now || clock.cycle(Cycle::Day, at).from == at;
        let mut cuts = Vec::from_iter(self.settings.price_history.changes().chain([pruned_until]));
        cuts.sort();
        cuts.dedup();
        let mut pieces = Vec::new();
        for (index, period) in periods.iter().enumerate() {
            if [period.from, period.until].into_iter().any(|edge| edge < pruned_until && !is_midnight(edge)) {
                let message = format!(
                    "for the time before {}, only daily totals are stored",
                    clock.format_time(pruned_until)
                );
                return Err(Failure::new(Kind::Input, message).hint("give dates without a time of day"));
            }
            let inner = cuts.iter().copied().filter(|cut| period.from < *cut && *cut < period.until);
            let mut from = period.from;
            for until in inner.chain([period.until]) {
                let needs_records =
                    from >= pruned_until && (detail.by_job || !is_midnight(from) || !is_midnight(until));
                pieces.push(Piece {
                    index,
                    period: Period { from, until },
                    needs_records,
                    rows: HashMap::new(),
                });
                from = until;
            }
        }
        Ok(pieces)
    }

    /// Reads the stored totals and the running jobs. A job moves from one to the other when it ends, so the
    /// reading is repeated if one did so meanwhile. On a very busy queue the last reading is taken as it is.
    fn stored_and_running(
        &self,
        pieces: &[Piece],
        whole: Period,
        detail: UsageDetail,
    ) -> Result<StoredAndRunning, Failure> {
        const MAX_READINGS: usize = 3;
        let read_running = || {
            let mut running = Vec::new();
            self.engines.visit_running(|job| {
                if job.started_at().is_some_and(|start| start < whole.until) {
                    running.push(job.clone());
                }
            });
            running
        };
        let attempts = |jobs: &[Job]| {
            std::collections::HashSet::<_>::from_iter(jobs.iter().map(|job| (job.id, job.restarts)))
        };
        let mut before = attempts(&read_running());
        let mut readings = 0;
        loop {
            let stored =
                pieces.iter().map(|piece| self.stored(piece, whole, detail)).collect::<Result<_, _>>();
            let stored = stored.map_err(StoreError::failure)?;
            let running = read_running();
            let after = attempts(&running);
            readings += 1;
            if before.is_subset(&after) || readings == MAX_READINGS {
                return Ok(StoredAndRunning { stored, running });
            }
            before = after;
        }
    }

    /// Returns what the store has for one piece.
    fn stored(&self, piece: &Piece, whole: Period, detail: UsageDetail) -> Result<Rows, StoreError> {
        // A stored slot of time can't be divided, so all of it goes to the first period that it touches.
        let from = if piece.period.from == whole.from { whole.from.floor(SLOT) } else { piece.period.from };
        let slots = Period { from, ..piece.period };
        let mut stored = self.history.usage_totals(false, slots)?;
        if !piece.needs_records {
            return Ok(stored);
        }
        if detail.by_job {
            stored.retain(|(key, _)| key.partition.is_empty());
            stored.extend(
                self.history.usage_totals(true, slots)?.into_iter().filter(|(key, _)| key.job.is_some()),
            );
        }
        // Only what was sampled is taken from the store. The rest comes from the records.
        stored.retain(|(_, totals)| totals.used.is_some() || totals.joules.is_some());
        for (_, totals) in &mut stored {
            *totals = UsageTotals { used: totals.used, joules: totals.joules, ..UsageTotals::default() };
        }
        Ok(stored)
    }

    /// Gives each piece's rows their cost and their carbon, and joins the pieces of each period.
    fn priced(&self, pieces: Vec<Piece>, period_count: usize) -> UsageTables {
        let prices_of = |piece: &Piece| self.settings.price_history.at(piece.period.from);
        let mut currencies =
            Vec::from_iter(pieces.iter().filter_map(|piece| prices_of(piece)?.currency.clone()));
        currencies.dedup();
        let mut tables = vec![BTreeMap::<UsageKey, UsageTotals>::new(); period_count];
        for piece in pieces {
            let prices = prices_of(&piece);
            for (key, mut totals) in piece.rows {
                if let Some(prices) = prices {
                    totals.cost = cost(&key, &totals, prices).filter(|_| currencies.len() == 1);
                    totals.co2_kg =
                        totals.kilowatt_hours().zip(prices.kg_co2_per_kwh).map(|(kwh, kg)| kwh * kg);
                }
                tables[piece.index].entry(key).or_default().add(&totals);
            }
        }
        UsageTables {
            tables: tables.into_iter().map(Vec::from_iter).collect(),
            currencies,
            visible_accounts: None,
        }
    }
}

type Rows = Vec<(UsageKey, UsageTotals)>;

/// The stored totals of each piece, and the jobs that are not in them yet.
struct StoredAndRunning {
    stored: Vec<Rows>,
    running: Vec<Job>,
}

fn cost(key: &UsageKey, totals: &UsageTotals, prices: &Prices) -> Option<f64> {
    let (_, kind) = key.gpu.as_ref()?;
    Some(hours(totals.charged()) * prices.of(kind)?)
}

/// Returns the key without the parts that the report doesn't tell apart. The GPU's type always stays.
fn coarsened(mut key: UsageKey, detail: UsageDetail) -> UsageKey {
    key.booking = None;
    if !detail.by_job {
        key.job = None;
    }
    if !detail.by_gpu {
        key.gpu = key.gpu.map(|(_, kind)| (0, kind));
        key.node = None;
    }
    key
}
