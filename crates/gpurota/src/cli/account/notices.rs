//! Implements `rota notices`.

use clap::Args;
use cli_core::context::CliContext;
use cli_core::{PROGRAM_NAME, Status, output};
use model::text::printable;
use views::json::Notice;

/// The arguments of `rota notices`.
#[derive(Args)]
pub struct Notices {
    /// How many notices to show
    #[arg(long, short = 'n', value_name = "N", default_value_t = 10)]
    latest: u32,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Notices {
    pub fn run(self) -> Status {
        let CliContext { mut client, wall, .. } = CliContext::open_outline()?;
        let mut notices = client.notices(self.latest)?;
        notices.reverse();
        if self.json {
            output::json(&notices.iter().map(Notice::from).collect::<Vec<_>>());
            return Ok(0);
        }
        for notice in &notices {
            let body: String = notice.body.lines().map(|line| format!("    {}\n", printable(line))).collect();
            output::data(format!("{}  {}\n{body}", wall.format_time(notice.at), printable(&notice.subject)));
        }
        if notices.is_empty() {
            output::message(PROGRAM_NAME, "you have no notices");
        }
        Ok(0)
    }
}
