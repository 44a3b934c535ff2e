//! Implements `rota top`, a live view of the GPUs and the queue, in which a job can be picked and changed.

mod draw;
mod state;
mod summary;

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use clap::Args;
use cli_core::Status;
use cli_core::output::{self, Screen};
use cli_core::signals::{Signals, Wakeup};
use model::{Failure, OrFail, Span};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event};

use self::state::TopState;

/// The most rows that are shown of the queue, and of the bookings.
const MAX_ROWS: usize = 200;
/// The longest wait for a key, after which signals are looked for.
const KEY_TIMEOUT: Duration = Duration::from_millis(200);

/// The arguments of `rota top`.
#[derive(Args)]
pub struct Top {
    /// How often to refresh
    #[arg(long, default_value = "2s", value_name = "LENGTH")]
    every: Span,
    /// Print once and exit. This is the default if the output is not a terminal
    #[arg(long)]
    once: bool,
}

impl Top {
    pub fn run(self) -> Status {
        if self.once || !io::stdin().is_terminal() || !io::stdout().is_terminal() {
            output::data(summary::fetch(Screen::of_stdout())?);
            return Ok(0);
        }
        let state = TopState::fetch()?;
        let signals = Signals::catch(&[libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT])?;
        let terminal = ratatui::try_init().or_cannot(|| "take over the terminal");
        let shown = terminal.and_then(|terminal| self.show(terminal, state, signals));
        let _ = ratatui::try_restore();
        shown.map(|()| 0)
    }

    /// Draws the view and takes keys, until the user quits or a signal comes.
    fn show(
        &self,
        mut terminal: DefaultTerminal,
        mut state: TopState,
        mut signals: Signals,
    ) -> Result<(), Failure> {
        let interval = Duration::from(self.every).max(KEY_TIMEOUT);
        let mut refreshed_at = Instant::now();
        let action = || "use the terminal";
        while !state.has_quit && signals.wait(None, Some(Duration::ZERO)) == Wakeup::Timeout {
            terminal.draw(|frame| draw::draw(frame, &mut state)).or_cannot(action)?;
            if event::poll(KEY_TIMEOUT).or_cannot(action)?
                && let Event::Key(key) = event::read().or_cannot(action)?
            {
                state.press(key);
            }
            if refreshed_at.elapsed() >= interval {
                state.refresh();
                refreshed_at = Instant::now();
            }
        }
        Ok(())
    }
}
