//! Draws `rota top`. Everything fits 80 columns by 24 rows, and a larger terminal shows more.

use cli_core::context::CliContext;
use model::text::{count, printable};
use model::{ClusterStatus, Gpu, GpuRight, JobView, WallClock};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Paragraph, Row, Table, Wrap};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};
use views::{machines, words};

use super::state::{Page, Prompt, Subject, TopState};
use crate::cli::status;

const KEYS: &str = "↑↓ pick  l log  w why  c cancel  e extend  b bookings and all GPUs  q quit";
const KEYS_OF_JOBS_PAGE: &str = "↑↓ scroll  l log  w why  c cancel  e extend  q back";
const KEYS_OF_OTHER_PAGE: &str = "↑↓ scroll  q back";
/// The rows for the sentence about the selected job, or for the outcome of an action.
const DETAIL_ROWS: u16 = 2;

pub(super) fn draw(frame: &mut Frame, state: &mut TopState) {
    let [body, detail, keys] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(DETAIL_ROWS), Constraint::Length(1)])
            .areas(frame.area());
    let sentence = state.selected().map(|view| words::sentence(view, &state.context.wall));
    let note = state.message.clone().or(state.trouble.clone());
    let style = if note.is_some() { Style::new().bold() } else { Style::new() };
    let text = printable(&note.or(sentence).unwrap_or_default()).into_owned();
    frame.render_widget(Paragraph::new(text).style(style).wrap(Wrap { trim: true }), detail);
    let last_line = match (&state.prompt, &state.page) {
        (Some(Prompt::Cancel(job)), _) => Line::from(format!("Cancel job {job}? [y/N]")).bold(),
        (Some(Prompt::Extend { job, typed }), _) => {
            Line::from(format!("Time to add to job {job}, such as 30m or 2h: {typed}_")).bold()
        }
        (None, Some(Page { subject: Subject::Everything, .. })) => Line::from(KEYS_OF_OTHER_PAGE).reversed(),
        (None, Some(_)) => Line::from(KEYS_OF_JOBS_PAGE).reversed(),
        (None, None) => Line::from(KEYS).reversed(),
    };
    frame.render_widget(last_line, keys);
    match &mut state.page {
        Some(page) => draw_page(frame, body, page),
        None => draw_tables(frame, body, state),
    }
}

fn draw_tables(frame: &mut Frame, area: Rect, state: &mut TopState) {
    let CliContext { cluster, wall, .. } = &state.context;
    let all = cluster.per_node();
    let mut gpus: Vec<Vec<String>> =
        machines::gpus(&all).map(|(machine, gpu)| gpu_row(cluster, machine, gpu, wall)).collect();
    // The GPUs get less than half of the height, so that there is always room for jobs.
    let max_gpus = usize::from(area.height * 2 / 5);
    let left_out = gpus.len().saturating_sub(max_gpus);
    gpus.truncate(max_gpus);
    let [heading, gpu_area, more, job_area] = Layout::vertical([
        Constraint::Length(1),
        Constraint::Length(gpus.len() as u16 + u16::from(!gpus.is_empty())),
        Constraint::Length(1),
        Constraint::Fill(1),
    ])
    .areas(area);

    let strays = status::outside_processes(&all).filter(|(_, found)| found.right == GpuRight::Stray).count();
    let alarm = if strays > 0 { format!("{}  ", count(strays, "stray")) } else { String::new() };
    let summary = printable(&status::summary(cluster, &all)).into_owned();
    frame.render_widget(Line::from(vec![alarm.fg(Color::Red).bold(), summary.into()]), heading);
    frame.render_widget(
        table(&["GPU", "TYPE", "BUSY", "MEMORY", "USER", "WHAT", "BOOKED"], &gpus, 5, area.width),
        gpu_area,
    );
    if left_out > 0 {
        frame.render_widget(Line::from(format!("and {left_out} more; press b to see all")).dim(), more);
    }
    if state.jobs.is_empty() {
        return frame.render_widget(Line::from("No job is in the queue."), job_area);
    }
    let jobs: Vec<Vec<String>> = state.jobs.iter().map(|view| job_row(view, wall)).collect();
    let table = table(&["JOB", "NAME", "USER", "STATE", "GPUS", "WHEN"], &jobs, 1, area.width);
    frame.render_stateful_widget(
        table.row_highlight_style(Style::new().reversed()),
        job_area,
        &mut state.table,
    );
}

fn gpu_row(cluster: &ClusterStatus, machine: &ClusterStatus, gpu: &Gpu, wall: &WallClock) -> Vec<String> {
    let reading = machine.guard.reading(&gpu.id);
    let used = reading.and_then(|reading| reading.memory).map(|used| format!("{used}/"));
    let [user, what, _] = status::occupant(machine, gpu, wall);
    let booked = machine
        .booking(gpu)
        .map(|booking| format!("{} to {}", booking.holder, wall.format_briefly(booking.period.until)));
    vec![
        cluster.site.gpu_label(gpu),
        gpu.kind.clone(),
        words::or_unknown(reading.and_then(|reading| Some(format!("{}%", reading.percent?)))),
        used.unwrap_or_default() + &words::or_unknown(gpu.memory),
        user,
        what,
        booked.unwrap_or("-".into()),
    ]
}

fn job_row(view: &JobView, wall: &WallClock) -> Vec<String> {
    let job = &view.job;
    let when = match (job.ending(), job.ends_at()) {
        (Some(ending), _) => Some(format!("ended {}", wall.format_briefly(ending.at))),
        (None, Some(_)) if let Some(short) = job.pause().and_then(|pause| pause.for_job.as_ref()) => job
            .pause()
            .map(|pause| format!("for {} until {}", short.user, wall.format_briefly(pause.period.until))),
        (None, Some(_)) if job.is_paused() => Some("suspended".into()),
        (None, Some(end)) => Some(format!("until {}", wall.format_briefly(end))),
        (None, None) => view.expected_start.map(|start| format!("by {}", wall.format_briefly(start))),
    };
    vec![
        job.label(),
        words::name_with_parameters(view),
        job.owner.name.clone(),
        words::state(job).into(),
        words::gpus_briefly(job),
        when.unwrap_or("-".into()),
    ]
}

/// Returns a table in which each column is as wide as its cells. If the `width` is too small for that, the
/// column at `flexible` gives way.
fn table(heading: &[&'static str], rows: &[Vec<String>], flexible: usize, width: u16) -> Table<'static> {
    /// The most that any other column takes.
    const MAX_COLUMN_WIDTH: usize = 24;
    let natural =
        |column: usize| rows.iter().map(|row| row[column].width()).fold(heading[column].width(), usize::max);
    let mut widths: Vec<usize> =
        (0..heading.len()).map(|column| natural(column).min(MAX_COLUMN_WIDTH)).collect();
    let others = widths.iter().map(|width| width + 1).sum::<usize>() - widths[flexible] - 1;
    widths[flexible] =
        natural(flexible).min(usize::from(width).saturating_sub(others)).max(heading[flexible].width());
    let rows = rows.iter().map(|row| Row::new(row.iter().map(|cell| printable(cell).into_owned())));
    Table::new(rows, widths.into_iter().map(|width| width as u16)).header(Row::new(heading.to_vec()).bold())
}

fn draw_page(frame: &mut Frame, area: Rect, page: &mut Page) {
    let lines = page.lines.iter().map(|line| printable(&line.replace('\t', "    ")).into_owned());
    let rows: Vec<String> = lines.flat_map(|line| break_line(&line, area.width.into())).collect();
    page.last_start = rows.len().saturating_sub(area.height.into());
    let first_row = page.first_row.map_or(page.last_start, |row| row.min(page.last_start));
    frame.render_widget(
        Paragraph::new(rows.into_iter().skip(first_row).map(Line::from).collect::<Vec<_>>()),
        area,
    );
}

/// Breaks a line into rows of this width, at a space where there is one. Ratatui can wrap too, but doesn't
/// say into how many rows, which is needed to show a log's end.
fn break_line(line: &str, width: usize) -> Vec<String> {
    let mut rows = Vec::new();
    let mut row = String::new();
    let mut used = 0;
    for word in line.split_inclusive(' ') {
        let starts_row = used > 0 && used + word.trim_end().width() > width;
        for (position, character) in word.chars().enumerate() {
            let character_width = character.width().unwrap_or(0);
            if (position == 0 && starts_row) || (character != ' ' && used + character_width > width) {
                rows.push(std::mem::take(&mut row));
                used = 0;
            }
            used += character_width;
            row.push(character);
        }
    }
    rows.push(row);
    rows
}
