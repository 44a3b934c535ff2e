//! Implements `rota people export` and `rota people erase`.

use clap::Args;
use cli_core::{PROGRAM_NAME, Status, output};
use protocol::Client;
use protocol::people::PeopleRequest;

use super::flags::ChangeFlags;
use super::{outcome, send};

/// The arguments of `rota people export`.
#[derive(Args)]
pub struct Export {
    /// The person's user name or email address [default: you]
    who: Option<String>,
}

impl Export {
    /// Prints one JSON object with a list for each part. Each record is printed on a line as it arrives.
    pub fn run(self, client: &mut Client) -> Status {
        let who = self.who.filter(|who| *who != cli_core::users::own_name());
        let mut open_part = None;
        let mut has_records = false;
        let mut total = 0;
        let mut progress = output::Progress::new(PROGRAM_NAME);
        let done = client.export_person(who, |part, records| {
            let mut text = String::new();
            if open_part.as_ref() != Some(&part) {
                text += &format!("{}\n\"{part}\": [", if open_part.is_some() { "]," } else { "{" });
                open_part = Some(part);
                has_records = false;
            }
            for record in &records {
                text += &format!(
                    "{}\n  {}",
                    if has_records { "," } else { "" },
                    escape_controls(&record.to_string())
                );
                has_records = true;
            }
            output::data(text);
            total += records.len();
            progress.update(|| format!("exported {total} records"));
        })?;
        drop(progress);
        output::line("]\n}");
        for line in done.lines.into_iter().flatten() {
            output::message(PROGRAM_NAME, line);
        }
        Ok(0)
    }
}

/// Escapes the control characters that JSON allows in a string, since a terminal would obey them.
fn escape_controls(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        match character.is_control() {
            true => escaped += &format!("\\u{:04x}", u32::from(character)),
            false => escaped.push(character),
        }
    }
    escaped
}

/// The arguments of `rota people erase`.
#[derive(Args)]
pub struct Erase {
    /// The person's user name or email address
    who: String,
    /// Use the made-up name wherever the user name appears in free text, such as a notification or a
    /// booking's note. For a user called max, this also replaces the ordinary word "max"
    #[arg(long)]
    every_mention: bool,
    #[arg(long, short = 'y', help = "Do not ask for confirmation")]
    yes: bool,
    #[command(flatten)]
    flags: ChangeFlags,
}

impl Erase {
    /// Unless `--yes` was typed, it first shows what there is to erase, and asks.
    pub fn run(self, client: &mut Client) -> Status {
        let Self { who, every_mention, yes, flags } = self;
        let request = |dry_run| PeopleRequest::Erase { who: who.clone(), every_mention, dry_run };
        if flags.dry_run || !yes {
            let plan = send(client, request(true))?;
            if flags.dry_run || plan.changed == 0 {
                return Ok(outcome::print(&plan, &flags, false));
            }
            for line in plan.lines.into_iter().flatten() {
                output::message(PROGRAM_NAME, line);
            }
            output::confirm(yes, &format!("Erase all personal data of {who}? This can't be undone."))?;
        }
        Ok(outcome::print(&send(client, request(false))?, &flags, false))
    }
}
