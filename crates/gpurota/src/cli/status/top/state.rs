//! What `rota top` is showing, and what each key does.

use cli_core::context::CliContext;
use cli_core::output::Screen;
use cli_core::tail;
use model::{Failure, JobRef, JobView};
use protocol::{Client, JobAction, JobQuery, JobScope};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::widgets::TableState;
use views::why::ExplainedJob;
use views::words;

use super::{MAX_ROWS, summary};
use crate::cli::jobs::extend;

/// How many of the user's ended jobs are listed, so that their logs can be read.
const ENDED_JOBS: u32 = 5;
const LOG_LINES: usize = 500;
const PAGE_ROWS: isize = 10;

/// The state of the view.
pub(super) struct TopState {
    pub context: CliContext,
    /// The user's own jobs in the queue, then everyone else's, and last the user's that have ended.
    pub jobs: Vec<JobView>,
    pub table: TableState,
    pub page: Option<Page>,
    pub prompt: Option<Prompt>,
    /// The outcome of the last action, which stays until the next key.
    pub message: Option<String>,
    /// Why the daemon could not be asked at the last refresh.
    pub trouble: Option<String>,
    pub has_quit: bool,
}

/// A text that covers the tables.
pub(super) struct Page {
    pub subject: Subject,
    pub lines: Vec<String>,
    /// The first row that is shown. `None` stays at the end, as the text grows.
    pub first_row: Option<usize>,
    /// The first row when the end is shown, as the last drawing has found it.
    pub last_start: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Subject {
    Log,
    Why,
    Everything,
}

/// A question at the bottom. It names its job, so that the answer is about that job even if the list moves.
pub(super) enum Prompt {
    Cancel(JobRef),
    Extend { job: JobRef, typed: String },
}

impl TopState {
    pub fn fetch() -> Result<Self, Failure> {
        let mut context = CliContext::open()?;
        let jobs = fetch_jobs(&mut context.client)?;
        let table = TableState::new().with_selected((!jobs.is_empty()).then_some(0));
        Ok(Self {
            context,
            jobs,
            table,
            page: None,
            prompt: None,
            message: None,
            trouble: None,
            has_quit: false,
        })
    }

    pub fn selected(&self) -> Option<&JobView> {
        self.jobs.get(self.table.selected()?)
    }

    /// Asks the daemon again. The selected job stays selected, wherever it has moved.
    pub fn refresh(&mut self) {
        let fresh = match Self::fetch() {
            Ok(fresh) => fresh,
            Err(failure) => return self.trouble = Some(format!("{}; trying again", failure.message)),
        };
        let previous = self.selected().cloned();
        self.context = fresh.context;
        self.jobs = fresh.jobs;
        self.trouble = None;
        let mut position =
            previous.as_ref().and_then(|old| self.jobs.iter().position(|view| view.job.id == old.job.id));
        // A job whose page is open stays in the list, even once it has left the queue.
        if let (None, Some(old), Some(_)) = (position, previous, &self.page) {
            let query = JobQuery {
                scope: JobScope::ALL_TIME,
                jobs: vec![old.job.reference()],
                ..JobQuery::default()
            };
            position = Some(self.jobs.len());
            self.jobs
                .push(self.context.client.jobs(query).ok().and_then(|mut views| views.pop()).unwrap_or(old));
        }
        let nearest = self.table.selected().unwrap_or(0).min(self.jobs.len().saturating_sub(1));
        self.table.select(position.or((!self.jobs.is_empty()).then_some(nearest)));
        self.load_page();
    }

    pub fn press(&mut self, key: KeyEvent) {
        self.message = None;
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            self.has_quit = key.code == KeyCode::Char('c');
            return;
        }
        if let Some(prompt) = self.prompt.take() {
            return self.answer(prompt, key.code);
        }
        let job = self.selected().map(|view| view.job.reference());
        match key.code {
            KeyCode::Char('q') | KeyCode::Esc => self.has_quit = self.page.take().is_none(),
            KeyCode::Down | KeyCode::Char('j') => self.scroll(1),
            KeyCode::Up | KeyCode::Char('k') => self.scroll(-1),
            KeyCode::PageDown | KeyCode::Char(' ') => self.scroll(PAGE_ROWS),
            KeyCode::PageUp => self.scroll(-PAGE_ROWS),
            KeyCode::Home => self.scroll(isize::MIN),
            KeyCode::End => self.scroll(isize::MAX),
            KeyCode::Enter | KeyCode::Char('l') if job.is_some() => self.open(Subject::Log),
            KeyCode::Char('w') if job.is_some() => self.open(Subject::Why),
            KeyCode::Char('b') => self.open(Subject::Everything),
            KeyCode::Char('c') => self.prompt = job.map(Prompt::Cancel),
            KeyCode::Char('e') => self.prompt = job.map(|job| Prompt::Extend { job, typed: String::new() }),
            _ => {}
        }
    }

    fn answer(&mut self, prompt: Prompt, key: KeyCode) {
        let outcome = match (prompt, key) {
            (Prompt::Cancel(job), KeyCode::Char('y' | 'Y')) => {
                control(&job, JobAction::Cancel).map(|()| format!("Cancelled job {job}."))
            }
            (Prompt::Cancel(_), _) | (Prompt::Extend { .. }, KeyCode::Esc) => return,
            (Prompt::Extend { job, typed }, KeyCode::Enter) => {
                extend::parse_length(&typed).and_then(|more| {
                    control(&job, JobAction::Extend(more))
                        .map(|()| format!("Added {more} to job {job}'s time limit."))
                })
            }
            (Prompt::Extend { job, mut typed }, key) => {
                match key {
                    KeyCode::Char(character) => typed.push(character),
                    KeyCode::Backspace => drop(typed.pop()),
                    _ => {}
                }
                return self.prompt = Some(Prompt::Extend { job, typed });
            }
        };
        self.refresh();
        self.message = Some(outcome.unwrap_or_else(|failure| failure.to_string()));
    }

    fn scroll(&mut self, rows: isize) {
        if let Some(page) = &mut self.page {
            let first_row = page.first_row.unwrap_or(page.last_start).saturating_add_signed(rows);
            page.first_row = (first_row < page.last_start).then_some(first_row);
        } else if let Some(position) = self.table.selected() {
            self.table
                .select(Some(position.saturating_add_signed(rows).min(self.jobs.len().saturating_sub(1))));
        }
    }

    fn open(&mut self, subject: Subject) {
        let first_row = (subject != Subject::Log).then_some(0);
        self.page = Some(Page { subject, lines: Vec::new(), first_row, last_start: 0 });
        self.load_page();
    }

    fn load_page(&mut self) {
        let view = self.selected().cloned();
        let Some(page) = &mut self.page else { return };
        let CliContext { client, cluster, wall } = &mut self.context;
        let lines = match (page.subject, view) {
            (Subject::Log, Some(view)) if tail::has_log(&view) => tail::last_lines(&view.job, LOG_LINES),
            (Subject::Log, Some(view)) => {
                Ok(vec![format!("There is no log: {}.", words::sentence(&view, wall))])
            }
            (Subject::Why, Some(view)) => {
                ExplainedJob::fetch(client, view, cluster, wall).map(|why| why.lines)
            }
            (Subject::Everything, _) | (_, None) => summary::fetch(Screen::of_stdout().without_colour())
                .map(|text| text.lines().map(String::from).collect()),
        };
        page.lines = lines.unwrap_or_else(|failure| vec![failure.to_string()]);
    }
}

fn fetch_jobs(client: &mut Client) -> Result<Vec<JobView>, Failure> {
    let me = protocol::socket::own_uid();
    let all = JobQuery { max_count: Some(MAX_ROWS as u32), ..JobQuery::default() };
    let mut jobs =
        client.jobs(JobQuery { users: vec![me], scope: JobScope::Latest(ENDED_JOBS), ..all.clone() })?;
    jobs.extend(client.jobs(all)?.into_iter().filter(|view| view.job.owner.uid != me));
    jobs.sort_by_key(|view| {
        let job = &view.job;
        let ended = job.ending().map(|ending| std::cmp::Reverse(ending.at));
        (ended, job.owner.uid != me, job.is_pending(), view.position.unwrap_or(u32::MAX), job.id)
    });
    Ok(jobs)
}

fn control(job: &JobRef, action: JobAction) -> Result<(), Failure> {
    Client::connect()?.control(vec![job.clone()], action)?.pop().map_or(Ok(()), |(_, failure)| Err(failure))
}
