//! Draws seven days of every GPU's bookings in the terminal.

use anstyle::{AnsiColor, Style};
use cli_core::context::CliContext;
use cli_core::output::Screen;
use model::text::{join, printable};
use model::{Booking, Holder, Period, Span, Time};

const DAYS: i64 = 7;
const COLOURS: [AnsiColor; 5] =
    [AnsiColor::Blue, AnsiColor::Magenta, AnsiColor::Cyan, AnsiColor::Yellow, AnsiColor::BrightBlue];
const LEGEND: &str = "━ booked  ▒ a job, until its time limit  ╳ maintenance  · free";
const LEGEND_WITH_RESERVATIONS: &str =
    "━ booked  ▒ a job, until its time limit  ╳ maintenance or reserved  · free";

/// One line of the drawing.
struct Row<'a> {
    label: String,
    bookings: Vec<&'a Booking>,
    /// The time limit of the job that is on the GPU now.
    job_until: Option<Time>,
    /// The times at which Slurm's own reservations have the GPU's whole machine.
    reserved: Vec<Period>,
}

/// The state of a GPU during the time that one character stands for.
#[derive(Clone, Copy, PartialEq)]
enum Cell<'a> {
    Past,
    Free,
    Job,
    Reserved,
    Booked(&'a Booking),
}

/// Draws the week that begins on the day of `from`, in as much detail as the screen has room for.
pub fn draw(
    CliContext { cluster, wall, .. }: &CliContext,
    shown: &[model::ClusterStatus],
    bookings: &[Booking],
    from: Time,
    screen: Screen,
) -> String {
    let first = wall.civil(from).date();
    let confirmed = || bookings.iter().filter(|booking| booking.is_confirmed());
    let week = Period { from: wall.midnight(first, 0), until: wall.midnight(first, DAYS) };
    let mut rows = Vec::new();
    for (machine, gpu) in views::machines::gpus(shown) {
        rows.push(Row {
            label: format!("{} {}", cluster.site.gpu_label(gpu), gpu.kind),
            bookings: confirmed().filter(|booking| booking.has_gpu(&gpu.id)).collect(),
            job_until: machine.occupant(gpu).and_then(model::Job::ends_at),
            reserved: cluster
                .site
                .full_reservations_on(&machine.site.node.name)
                .flat_map(|reservation| reservation.periods_in(week, wall))
                .collect(),
        });
    }
    let without_gpus: Vec<&Booking> = confirmed().filter(|booking| booking.gpus.is_empty()).collect();
    if rows.is_empty() || !without_gpus.is_empty() {
        rows.push(Row {
            label: "CPUs".into(),
            bookings: without_gpus,
            job_until: None,
            reserved: Vec::new(),
        });
    }

    let margin = rows.iter().map(|row| row.label.len()).max().unwrap_or(0) + 1;
    let cells_per_day = [24, 12, 8]
        .into_iter()
        .find(|cells_per_day| margin + DAYS as usize * (cells_per_day + 1) < screen.columns)
        .unwrap_or(6);
    let days: Vec<Period> = (0..DAYS)
        .map(|day| Period { from: wall.midnight(first, day), until: wall.midnight(first, day + 1) })
        .collect();
    let cell_start =
        |day: &Period, index: usize| day.from + Span(day.length().0 * index as u64 / cells_per_day as u64);
    let headings = days.iter().map(|day| {
        format!(
            "{:<cells_per_day$}",
            wall.civil(day.from)
                .strftime(if cells_per_day >= 12 { "%a %-d %b" } else { "%a %-d" })
                .to_string()
        )
    });
    let mut text =
        format!("{:margin$} {}\n", "", screen.paint(Style::new().bold(), join(headings, " ").trim_end()));
    for Row { label, bookings, job_until, reserved } in &rows {
        let cell = |period: Period| {
            // Maintenance is shown however short it is, and otherwise the booking with the most time.
            let rank = |booking: &&&Booking| {
                (booking.holder == Holder::Maintenance, booking.period.within(period).length())
            };
            match bookings.iter().filter(|booking| booking.period.overlaps(period)).max_by_key(rank) {
                Some(booking) if period.until > from.min(wall.now) => Cell::Booked(booking),
                _ if period.until <= wall.now => Cell::Past,
                _ if reserved.iter().any(|reserved| reserved.overlaps(period)) => Cell::Reserved,
                _ if job_until.is_some_and(|until| until > period.from) => Cell::Job,
                _ => Cell::Free,
            }
        };
        let day = |day: &Period| {
            let cells: Vec<Cell> = (0..cells_per_day)
                .map(|index| cell(Period { from: cell_start(day, index), until: cell_start(day, index + 1) }))
                .collect();
            cells.chunk_by(|a, b| a == b).map(|run| paint(run[0], run.len(), screen)).collect::<String>()
        };
        let edge = screen.paint(Style::new().dimmed(), "│");
        text += &format!("{label:margin$}{edge}{}{edge}\n", join(days.iter().map(day), &edge));
    }
    let zone = wall.zone.iana_name().map(|name| format!("  ({name})")).unwrap_or_default();
    let has_reservations = rows.iter().any(|row| !row.reserved.is_empty());
    let legend = if has_reservations { LEGEND_WITH_RESERVATIONS } else { LEGEND };
    text + &format!("{:margin$} {}\n", "", screen.paint(Style::new().dimmed(), &format!("{legend}{zone}")))
}

/// Draws a run of `width` equal cells. A booking's run begins with its holder's name.
fn paint(cell: Cell, width: usize, screen: Screen) -> String {
    let (style, name, fill) = match cell {
        Cell::Past => (Style::new(), String::new(), ' '),
        Cell::Free => (Style::new().dimmed(), String::new(), '·'),
        Cell::Job => (Style::new(), String::new(), '▒'),
        Cell::Reserved | Cell::Booked(Booking { holder: Holder::Maintenance, .. }) => {
            (AnsiColor::Red.on_default(), String::new(), '╳')
        }
        Cell::Booked(Booking { holder, .. }) => {
            let name: String =
                printable(&holder.to_string()).chars().map(|c| if c.is_ascii() { c } else { '?' }).collect();
            let other = COLOURS[name.bytes().map(usize::from).sum::<usize>() % COLOURS.len()];
            let colour = if holder.includes(protocol::socket::own_uid()) { AnsiColor::Green } else { other };
            (colour.on_default().bold(), name, '━')
        }
    };
    screen.paint(style, &name.chars().chain(std::iter::repeat(fill)).take(width).collect::<String>())
}
