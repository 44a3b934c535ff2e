//! What is left of budgets, and the warning before one runs out.

use std::collections::BTreeSet;

use bookings::BookingService;
use config::Settings;
use context::Context;
use context::notices::Deduplication;
use model::{Account, Balance, LimitScope, Notice, Topic, UserRef};
use store::StoreResult;

use crate::visibility::{managed_accounts, managers_of};

/// People are warned once when this part of a budget is used or reserved, and again at the next.
const WARNING_PERCENTS: [u32; 2] = [80, 95];

/// Returns the balances of the user's own budgets, and of the accounts that they are in or manage.
pub fn balances_of(user: &UserRef, settings: &Settings, bookings: &BookingService) -> Vec<Balance> {
    let mut accounts = BTreeSet::from_iter(settings.site.accounts_of(&user.name).map(String::from));
    if accounts.is_empty() {
        accounts.insert(Account::FALLBACK.into());
    }
    accounts.extend(managed_accounts(user, settings));
    bookings
        .read_budgets(|budgets| budgets.balances(&[user.name.clone()].into(), &accounts))
        .unwrap_or_default()
}

/// Returns the balances of all accounts, and of all users who have drawn on a budget of their own.
pub fn all_balances(settings: &Settings, bookings: &BookingService) -> Vec<Balance> {
    let accounts = BTreeSet::from_iter(settings.site.account_names().into_iter().map(String::from));
    bookings.read_budgets(|budgets| budgets.balances(&budgets.users(), &accounts)).unwrap_or_default()
}

/// Tells those who draw on a budget that little of it is left.
pub fn warn_of_low_budgets(context: &Context, bookings: &BookingService) -> StoreResult<()> {
    let settings = context.settings();
    let wall = settings.wall_clock(context.now());
    for balance in all_balances(&settings, bookings) {
        let taken = balance.used + balance.reserved;
        let is_reached =
            |percent: &u32| taken > 0.0 && taken >= balance.total() * f64::from(*percent) / 100.0;
        let Some(percent) = WARNING_PERCENTS.into_iter().rfind(is_reached) else { continue };
        if !balance.period.contains(wall.now) {
            continue;
        }
        let owner = views::budget::owner(&balance);
        let subject = format!("{percent}% of the GPU hours of {owner} are used or reserved");
        let body = format!(
            "{}.\n\
             When too few GPU hours are left, new jobs wait and new bookings are refused. Running jobs \
             continue.\nRun `rota budget` to see the current balance.",
            views::budget::summary(&balance, &wall)
        );
        let key = format!("budget {owner} {} {} {percent}", balance.period.from.0, balance.total());
        let notice = Notice::new(wall.now, Topic::Budgets, readers(&balance, &settings), subject, body);
        context.post(&notice, Deduplication::forever(key))?;
    }
    Ok(())
}

/// Returns the user whose budget it is, or the members and the managers of the account.
fn readers(balance: &Balance, settings: &Settings) -> Vec<UserRef> {
    let LimitScope::Account(name) = &balance.limit.scope else {
        return Vec::from_iter(balance.user.iter().filter_map(|user| settings.users.canonical_user(user)));
    };
    let accounts = settings.site.accounts.iter().filter(|account| account.name == *name);
    let members =
        accounts.flat_map(|account| &account.users).filter_map(|user| settings.users.canonical_user(user));
    members.chain(managers_of(name, settings)).collect()
}
