//! What is left of budgets, in plain words.

use model::{Balance, LimitScope, Span, WallClock};

/// The headings of the columns that [`cells`] fills.
pub const HEADINGS: [&str; 6] = ["Budget of", "Period", "GPU hours", "Used", "Reserved", "Left"];

/// Returns whose budget it is, such as "account vision" or "ada in partition study".
pub fn owner(balance: &Balance) -> String {
    let user = balance.user.as_deref().unwrap_or_default();
    match &balance.limit.scope {
        LimitScope::Account(name) => format!("account {name}"),
        LimitScope::Partition(name) => format!("{user} in partition {name}"),
        LimitScope::Qos(name) => format!("{user} with QOS {name}"),
        LimitScope::Everyone | LimitScope::User(_) => user.into(),
    }
}

/// Returns the first and the last day of the balance's period, and says so if today is not in it.
fn days(balance: &Balance, wall: &WallClock) -> String {
    let period = balance.period;
    let [first, last] = [period.from, period.until - Span(1)].map(|time| wall.civil(time).date());
    let state = match (wall.now < period.from, period.until <= wall.now) {
        (true, _) => " (not started)",
        (_, true) => " (ended)",
        _ => "",
    };
    if first == last { format!("{first}{state}") } else { format!("{first} to {last}{state}") }
}

/// Returns the balance in one line, such as "ada: 12.5 of 100 GPU hours are left for 2027-01-01 to
/// 2027-01-31".
pub fn summary(balance: &Balance, wall: &WallClock) -> String {
    let (left, total) = (balance.left(), balance.total());
    format!("{}: {left:.1} of {total} GPU hours are left for {}", owner(balance), days(balance, wall))
}

/// Returns the balance as a row of a table.
pub fn cells(balance: &Balance, wall: &WallClock) -> Vec<String> {
    let mut cells = vec![owner(balance), days(balance, wall), balance.total().to_string()];
    cells.extend([balance.used, balance.reserved, balance.left()].map(|hours| format!("{hours:.1}")));
    cells
}
