//! Sends each account's managers the statement of the month that has passed.

use std::collections::BTreeSet;

use context::Context;
use context::notices::Deduplication;
use engine::Engines;
use model::{Failure, Notice, Topic};
use store::{History, StoreError};
use views::statement::{Statement, month_before};

use crate::totals::Books;
use crate::visibility::{Visibility, managers_of};

/// Posts last month's statement for each account that has a manager and was charged. Each is posted only
/// once.
pub fn send_statements(context: &Context, history: &History, engines: &Engines) -> Result<(), Failure> {
    let settings = &*context.settings();
    let wall = settings.wall_clock(context.now());
    let accounts = BTreeSet::from_iter(settings.people.managers.iter().map(|(account, _)| account));
    if accounts.is_empty() {
        return Ok(());
    }
    let month = month_before(wall.now, &wall);
    let books = Books { settings, history, engines, now: wall.now };
    // A month consists of whole days, for which no record of a job is read.
    let usage = books.totals(&[month], Default::default(), &Visibility::Everything, &|_, _| Ok(()))?;
    for account in accounts {
        let statement = Statement::new(account, month, &usage, &wall);
        if statement.lines.is_empty() {
            continue;
        }
        let body = format!(
            "{}\n\
             This statement is also on the portal's Usage page. To get it as a spreadsheet, run: rota \
             statement --account {account} --month {} --csv",
            statement.text(),
            statement.month
        );
        let notice =
            Notice::new(wall.now, Topic::Budgets, managers_of(account, settings), statement.title(), body);
        let once = Deduplication::forever(format!("statement {account} {}", statement.month));
        context.post(&notice, once).map_err(StoreError::failure)?;
    }
    Ok(())
}
