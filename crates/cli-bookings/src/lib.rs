//! The commands for booking GPUs. This file implements `rota bookings` and its subcommands.

mod book;
mod env;
mod event_request;
mod flags;
pub mod format;
mod import;
pub mod week;

use clap::{Args, Subcommand};
use cli_core::context::CliContext;
use cli_core::{PROGRAM_NAME, Status, output};
use model::text::{count, join};
use model::{Booking, BookingId, Failure, GpuRef, Job, Kind, Period, Span};
use protocol::BookingChange;

pub use self::book::{Book, Maintenance};
pub use self::flags::find_gpus;
use self::flags::{PeriodFlags, ResourceFlags};

/// Finds a booking by its number or its name. With neither, it takes the caller's booking that is under way,
/// or their only one.
fn find(context: &mut CliContext, named: Option<&str>) -> Result<Booking, Failure> {
    let mut found = context.coming()?;
    let now = context.wall.now;
    let is_own = |booking: &Booking| booking.holder.includes(protocol::socket::own_uid());
    found.retain(|booking| named.map_or(is_own(booking), |name| booking.is_named_by(name)));
    if named.is_some() && found.iter().any(is_own) {
        found.retain(is_own);
    }
    if found.iter().any(|booking| booking.is_active(now)) {
        found.retain(|booking| booking.is_active(now));
    }
    let refuse = |message: String| {
        Err(Failure::new(Kind::NoSuchBooking, message).hint("run `rota bookings` to list the bookings"))
    };
    match (&found[..], named) {
        ([], None) => refuse("you have no current or upcoming booking".into()),
        ([], Some(name)) => {
            refuse(format!("there is no current or upcoming booking {}", model::text::excerpt(name)))
        }
        ([_, _, ..], None) => refuse(format!(
            "you have several bookings, so give the id of one: {}",
            join(found.iter().map(|booking| booking.id), ", ")
        )),
        ([first, ..], _) => Ok(first.clone()),
    }
}

/// Says that the chosen booking is over already, which is what releasing it asks for. If it is not among the
/// recent bookings, this fails with `not_found`.
fn report_over(context: &mut CliContext, which: &BookingChoice, not_found: Failure) -> Status {
    let now = context.wall.now;
    let recent = context.client.bookings(Period::onwards(now - scheduler::BookingCalendar::HISTORY))?;
    let is_chosen =
        |booking: &&Booking| which.booking.as_deref().is_some_and(|name| booking.is_named_by(name));
    let booking =
        recent.iter().rev().find(is_chosen).filter(|booking| booking.is_over(now)).ok_or(not_found)?;
    output::message(
        PROGRAM_NAME,
        format_args!("booking {} has already ended or been released, so nothing was changed", booking.id),
    );
    if which.json {
        output::json(&[format::json(booking, context)]);
    }
    Ok(0)
}

/// Says what was released, and what follows from that. The `released` bookings are of one series.
fn report_release(released: &[Booking], context: &mut CliContext) -> Result<(), Failure> {
    let Some((first, repeats)) = released.split_first() else { return Ok(()) };
    let what = match first.holder {
        model::Holder::Maintenance => format!("booking {} (the maintenance on {})", first.id, first.node),
        _ => format!("booking {}", first.id),
    };
    let later = (!repeats.is_empty()).then(|| format!(" and {}", count(repeats.len(), "later repeat")));
    output::message(PROGRAM_NAME, format_args!("released {what}{}", later.unwrap_or_default()));
    if context.cluster.is_unreachable(&first.node) {
        output::message(PROGRAM_NAME, format::shortfall(first, &context.cluster));
    }

    let displaced = Vec::from_iter(released.iter().flat_map(|booking| &booking.displaced));
    if displaced.is_empty() {
        return Ok(());
    }
    let was_displaced = |booking: &Booking| {
        displaced.iter().any(|old| old.id == booking.id || old.parts.iter().any(|(id, _)| *id == booking.id))
    };
    for booking in context.coming()?.into_iter().filter(Booking::is_confirmed).filter(was_displaced) {
        let period = context.wall.format_period(booking.period);
        output::message(
            PROGRAM_NAME,
            format_args!("{}'s booking {} is now {period}", booking.holder, booking.id),
        );
    }
    Ok(())
}

fn amend(
    context: &mut CliContext,
    id: BookingId,
    booking_change: BookingChange,
    json: bool,
) -> Result<Vec<Booking>, Failure> {
    let changed = context.client.change_booking(id, booking_change)?;
    if json {
        output::json(&changed.iter().map(|booking| format::json(booking, context)).collect::<Vec<_>>());
    }
    Ok(changed)
}

fn change(
    context: &mut CliContext,
    id: BookingId,
    booking_change: BookingChange,
    json: bool,
) -> Result<(), Failure> {
    for booking in amend(context, id, booking_change, json)? {
        output::message(
            PROGRAM_NAME,
            format_args!(
                "updated booking {id}, owned by {}: {}",
                booking.holder,
                booking.describe(&context.wall)
            ),
        );
    }
    Ok(())
}

/// The arguments of `rota bookings`.
#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Bookings {
    #[command(subcommand)]
    verb: Option<Verb>,
    /// The first day to show, such as "4 jan", or a range to show, such as mon..fri [default: today]
    when: Vec<String>,
    /// Show only your bookings
    #[arg(long)]
    mine: bool,
    /// Show only the bookings on the machine with this name
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// The arguments that pick one booking.
#[derive(Args)]
struct BookingChoice {
    /// The booking's id or name [default: your current booking, or your only booking]
    booking: Option<String>,
    /// Print the booking as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Subcommand)]
enum Verb {
    /// Change a booking's times, GPUs or note. Whatever you do not give stays as it is
    #[command(alias = "move", mut_args(crate::flags::without_default))]
    Change {
        /// The booking's id or name
        booking: String,
        #[arg(long, help = "A new note that says what the booking is for. Everyone can see the note")]
        note: Option<String>,
        #[arg(long, help = "Ignore the booking rules (administrators only)")]
        force: bool,
        #[arg(long, help = "Print the booking as JSON")]
        json: bool,
        #[command(flatten)]
        when: PeriodFlags,
        #[command(flatten)]
        cards: ResourceFlags,
    },
    /// Extend a booking, so that it ends later
    #[command(allow_missing_positional = true)]
    Extend {
        #[command(flatten)]
        which: BookingChoice,
        /// The time to add, such as 2h or 1d
        by: String,
        #[arg(long, help = "Ignore the booking rules (administrators only)")]
        force: bool,
    },
    /// Give a booking to someone else
    #[command(allow_missing_positional = true)]
    Give {
        #[command(flatten)]
        which: BookingChoice,
        /// The new owner: a user name, or @GROUP for a group
        to: String,
        #[arg(long, help = "Ignore the booking rules (administrators only)")]
        force: bool,
    },
    /// End a current booking, cancel a future booking, or leave the waiting list. Running jobs keep running
    #[command(alias = "cancel")]
    Release {
        #[command(flatten)]
        which: BookingChoice,
        /// Also cancel the later weekly repeats of this booking
        #[arg(long)]
        repeats: bool,
    },
    /// Take back your booked GPU from the job that borrowed it
    Reclaim(BookingChoice),
    /// Book the GPUs that you are already using outside a job, for example from an SSH session
    Adopt(book::Adopt),
    /// Print the environment variables that let your shell use your booked GPUs. To set them, run: eval
    /// "$(rota bookings env)"
    Env(env::Env),
    /// Show the booking rules
    Rules {
        #[arg(long, help = "Print JSON")]
        json: bool,
    },
    /// Create bookings from the events in an iCalendar (.ics) file, for example from Outlook
    Import(import::Import),
    /// Print your bookings as an iCalendar (.ics) file
    Export {
        #[arg(long, help = "Print everyone's bookings, not only yours")]
        all: bool,
    },
}

impl Bookings {
    /// Returns whether the command prints variables for the shell that it is typed in, and so must not go to
    /// a host.
    pub fn is_for_this_shell(&self) -> bool {
        matches!(self.verb, Some(Verb::Env(_)))
    }

    pub fn run(self) -> Status {
        match self.verb {
            // This one connects by itself, since a login must not hang or complain for want of a daemon.
            Some(Verb::Env(env)) => env.run(),
            Some(verb) => verb.run(&mut CliContext::open()?),
            None => {
                self.list(&mut CliContext::open()?)?;
                Ok(0)
            }
        }
    }

    /// Draws the week, and lists the bookings below it.
    fn list(self, context: &mut CliContext) -> Result<(), Failure> {
        flags::refuse_verb_as_time(&self.when)?;
        let asked = (!self.when.is_empty())
            .then(|| timespec::parse_range(&self.when.join(" "), &context.wall))
            .transpose()?;
        let from = asked.map_or(context.wall.now, |asked| asked.from);
        let first_day = context.wall.civil(from).date();
        // A day alone means the week that begins with it.
        let week_end = context.wall.midnight(first_day, 7);
        let until = asked.map(|asked| {
            asked.until.filter(|until| *until > context.wall.midnight(first_day, 1)).unwrap_or(week_end)
        });
        let mut bookings = context.bookings(Period { from, until: until.unwrap_or(model::Time::NEVER) })?;
        let node = self.node.as_deref().map(|name| context.cluster.site.find_node(name)).transpose()?;
        bookings.retain(|booking| node.is_none_or(|node| node.name == booking.node));
        bookings.retain(|booking| !self.mine || booking.holder.includes(protocol::socket::own_uid()));
        if self.json {
            output::json(&bookings.iter().map(|booking| format::json(booking, context)).collect::<Vec<_>>());
            return Ok(());
        }
        output::data(
            week::draw(
                context,
                &views::machines::shown_in_detail(&context.cluster, self.node.as_deref(), &bookings)?,
                &bookings,
                from,
                output::Screen::of_stdout(),
            ) + "\n",
        );
        let window = Period { from, until: until.unwrap_or(model::Time::NEVER) };
        let site = &context.cluster.site;
        let reservations =
            site.reservations.iter().filter(|each| node.is_none_or(|node| each.nodes.contains(&node.name)));
        for line in views::bookings::reservations(reservations, window, &context.wall) {
            output::line(format_args!("{}.", views::words::capitalise(&line)));
        }
        if bookings.is_empty() {
            output::message(
                PROGRAM_NAME,
                "nothing is booked; to book a GPU, run for example `rota book tomorrow 9:00..17:00`",
            )
        } else {
            output::data(format::table(&bookings, context))
        }
        for (problem, _) in context.cluster.problems(|at| context.wall.format_time(at)).iter() {
            output::message(PROGRAM_NAME, problem);
        }
        let not_enforced = bookings
            .iter()
            .filter(|booking| booking.is_confirmed() && format::falls_short(booking, &context.cluster));
        let shortfalls: std::collections::BTreeSet<String> =
            not_enforced.map(|booking| format::shortfall(booking, &context.cluster)).collect();
        for shortfall in shortfalls.iter() {
            output::message(PROGRAM_NAME, shortfall);
        }
        Ok(())
    }
}

impl Verb {
    fn run(self, context: &mut CliContext) -> Status {
        match self {
            Self::Change { booking, when, cards, note, force, json } => {
                let old = find(context, Some(&booking))?;
                let period = when.changed(old.period, &context.wall)?;
                let resources = cards.changed(&old.request, &context.cluster.site)?;
                let note = note.unwrap_or(old.note.clone());
                if (period, &resources, &note) == (old.period, &old.request, &old.note) {
                    let message = format!("this command would not change booking {}", old.id);
                    return Err(Failure::new(Kind::Input, message)
                        .hint("give new times, or use --gpu, --gpus, --cpus, --mem or --note"));
                }
                change(context, old.id, BookingChange::Change { period, resources, note, force }, json)?;
            }
            Self::Extend { which, by, force } => {
                let Booking { id, period, request: resources, note, .. } =
                    find(context, which.booking.as_deref())?;
                let period = Period {
                    until: timespec::later_by(period.until, by.trim_start_matches('+'), &context.wall)?,
                    ..period
                };
                change(context, id, BookingChange::Change { period, resources, note, force }, which.json)?;
            }
            Self::Give { which, to, force } => {
                let id = find(context, which.booking.as_deref())?.id;
                change(context, id, BookingChange::Give { to, force }, which.json)?;
            }
            Self::Release { which, repeats } => {
                let id = match find(context, which.booking.as_deref()) {
                    Ok(booking) => booking.id,
                    Err(failure) => return report_over(context, &which, failure),
                };
                let released =
                    amend(context, id, BookingChange::Release { with_later_repeats: repeats }, which.json)?;
                report_release(&released, context)?;
            }
            Self::Reclaim(which) => {
                let booking = find(context, which.booking.as_deref())?;
                amend(context, booking.id, BookingChange::Reclaim, which.json)?;
                let jobs = context.cluster.running.iter().map(|view| &view.job);
                let grace = context.cluster.site.rules.grace;
                let borrows =
                    |job: &&Job| job.is_borrower() && job.gpus().iter().any(|gpu| booking.has_gpu(&gpu.id));
                let borrowers: Vec<&Job> = jobs.filter(borrows).collect();
                for job in &borrowers {
                    output::message(
                        PROGRAM_NAME,
                        format_args!(
                            "job {} will stop using {} within {grace}",
                            job.label(),
                            GpuRef::describe_all(job.gpus())
                        ),
                    );
                }
                if borrowers.is_empty() {
                    output::message(
                        PROGRAM_NAME,
                        format_args!("no job is borrowing a GPU of booking {}", booking.id),
                    );
                }
            }
            Self::Rules { json } => {
                let sentences = format::rules(&context.cluster.site);
                if json {
                    output::json(&sentences)
                } else {
                    for rule in sentences.iter() {
                        output::line(format_args!("{rule}."));
                    }
                }
            }
            Self::Export { all } => {
                let mut bookings =
                    context.client.bookings(Period::onwards(context.wall.now - Span::days(30)))?;
                let is_wanted = |booking: &Booking| {
                    all || booking.holder.includes(protocol::socket::own_uid())
                        || booking.holder == model::Holder::Maintenance
                };
                bookings.retain(is_wanted);
                output::data(timespec::export(&bookings, &context.cluster.site.name, context.wall.now));
            }
            Self::Adopt(adopt) => return adopt.run(context),
            Self::Import(import) => return import.run(context),
            Self::Env(env) => return env.run(),
        }
        Ok(0)
    }
}
