//! Rewords messages for a page. They are written for a terminal, and so name commands where a page has a
//! control.
//!
//! A flag is left as it is here. The page's script replaces it with the label of the form's field of that
//! name.

use std::sync::LazyLock;

use model::{Failure, Memory};
use regex_lite::{Captures, Regex};
use views::words::capitalise;

/// Each command that a message may tell people to run, with what to do in the portal instead. The first one
/// that fits is used.
const CONTROLS: [(&str, &str); 24] = [
    ("admin log", "open the Administration page"),
    ("admin maintenance", "schedule maintenance on the Administration page"),
    ("app list", "open the Apps page"),
    ("app open", "go to the Apps page"),
    ("book", "open the Calendar page"),
    ("bookings change", "click “Change” on your existing booking"),
    ("bookings reclaim", "click “Take back GPU” on the Calendar page"),
    ("bookings release", "cancel it on the Calendar page"),
    ("bookings", "open the Calendar page"),
    ("budget", "open the Usage page"),
    ("jobs", "open the Jobs page"),
    ("keys", "open your Profile page"),
    ("logs", "open the job on the Jobs page"),
    ("mount add", "open the Storage page"),
    ("people add", "click “Give access”"),
    ("people change", "click “Change”"),
    ("people reinvite", "click “Invite again”"),
    ("people restore", "click “Restore”"),
    ("retry", "click “Resubmit” on the page of that job"),
    ("software remove", "remove the existing environment"),
    ("software", "open the Software page"),
    ("status", "open the Now page"),
    ("storage", "open the Storage page"),
    ("workspace create", "open the Software page"),
];

/// Each pattern, with the words that take its place. These are applied before [`CONTROLS`].
const REPLACEMENTS: [(&str, &str); 14] = [
    // The page lists these things itself.
    (r"run `rota people` to list the invitations, and .*", "cancel one of the invitations first"),
    (r"(; )?run `rota people` to [\w' ]*|run `rota bookings` to list the bookings", ""),
    (r"or `rota software create` to create", "or to create"),
    (r"with `rota workspace create`", "on the Software page"),
    (r"add --workspace NAME to your command.*", "enter its name in --workspace"),
    (r", or add --book to `rota run`", ""),
    (r"add --force to shorten the bookings.*", "to schedule the maintenance anyway, select --force"),
    (r", such as 22:00\.\.tomorrow 6:00", ""),
    (r"add --sponsor with your own user name", "click “Change” and make yourself the sponsor"),
    (r"with --qos=spare", "with the QOS spare"),
    // A refused booking offers these choices itself.
    (r" \(--(gpu|from|node) [^)]*\)", ""),
    (r"(, or )?add --wait to join the waiting list", ""),
    // A task's output follows its failure.
    (r"see the error above", "see the error below"),
    (r"(?m)^rota: (warning: )?", ""),
];

static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    REPLACEMENTS.iter().map(|(pattern, _)| Regex::new(pattern).expect("the patterns are tested")).collect()
});

pub(crate) fn for_page(text: &str) -> String {
    let replacements = PATTERNS.iter().zip(REPLACEMENTS);
    let text = replacements
        .fold(text.to_owned(), |text, (pattern, (_, words))| pattern.replace_all(&text, words).into());
    let text = in_gigabytes(&point_to_controls(&text));
    model::text::join(text.lines().filter(|line| !line.trim().is_empty()), "\n")
}

/// Replaces "run `rota jobs`" with "open the Jobs page", and so on. A command that has no control stays.
pub(crate) fn point_to_controls(text: &str) -> String {
    static ADVICE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\b([Rr]un|or|and)(?: `rota ([^`]+)`|: rota (.+))").expect("the pattern is tested")
    });
    let pointed = |found: &Captures| {
        let command = found.get(2).or(found.get(3)).map_or("", |command| command.as_str());
        let command = format!("{command} ");
        let control = CONTROLS.iter().find(|(name, _)| command.starts_with(&format!("{name} ")));
        match (control, &found[1]) {
            (None, _) => found[0].to_owned(),
            (Some((_, action)), "run") => (*action).to_owned(),
            (Some((_, action)), "Run") => capitalise(action),
            (Some((_, action)), conjunction) => format!("{conjunction} {action}"),
        }
    };
    ADVICE.replace_all(text, pointed).into()
}

/// Writes large amounts of memory as every other size on a page is written. A terminal has them exactly, in
/// megabytes, so that they can be typed again.
pub(crate) fn in_gigabytes(text: &str) -> String {
    static AMOUNT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(^|(?:,|and|with|gets|for|needs) )(\d{4,12})M\b").expect("the pattern is tested")
    });
    let rounded =
        |found: &Captures| format!("{}{}", &found[1], Memory(found[2].parse().unwrap_or(0)).roughly());
    AMOUNT.replace_all(text, rounded).into()
}

pub(crate) fn failure_for_page(failure: Failure) -> Failure {
    let hint = failure.hint.as_deref().map(for_page).filter(|hint| !hint.is_empty());
    Failure { message: for_page(&failure.message), hint, ..failure }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_give_way_to_the_controls_that_do_the_same() {
        for (text, expected) in [
            ("remove the request first; run `rota people` to see it", "remove the request first"),
            (
                "eve has left; run `rota people add` to give them access again",
                "eve has left; click “Give access” to give them access again",
            ),
            (
                "to make the booking longer, run `rota bookings change 7`",
                "to make the booking longer, click “Change” on your existing booking",
            ),
            (
                "run `rota jobs` or `rota bookings` to check",
                "open the Jobs page or open the Calendar page to check",
            ),
            ("Run `rota budget` to see what is left.", "Open the Usage page to see what is left."),
            ("To open the app, run: rota app open 7", "To open the app, go to the Apps page"),
            (
                "GPU 1 is free at that time (--gpu a:1)\nadd --wait to join the waiting list",
                "GPU 1 is free at that time",
            ),
            (
                "gpt-1300M gets 1 GPU, 5423M of memory and 900M",
                "gpt-1300M gets 1 GPU, 5.3G of memory and 900M",
            ),
            ("get a new link, or run `rota portal`", "get a new link, or run `rota portal`"),
        ] {
            assert_eq!(for_page(text), expected);
        }
    }
}
