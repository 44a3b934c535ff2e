//! Requests for reports of usage and waste, and for what is left of budgets.

use accounting::{Books, Visibility};
use model::{Failure, Job, Kind, Period};
use protocol::{JobQuery, JobScope, Reply, UsageDetail, WasteQuery};

use super::listing::for_each_page;
use crate::requests::connection::{Connection, RequestError};

impl Connection<'_> {
    /// Returns everyone's recent use, as priority counts it.
    pub fn recent_usage(&self) -> Result<Reply, Failure> {
        match self.service.engines.queue.abilities().plan_queue {
            Some(queue) => Ok(Reply::Usage(queue.recent_usage()?)),
            None => Err(Failure::new(
                Kind::Unsupported,
                "Slurm runs the queue here, so Slurm records everyone's recent usage",
            )
            .hint("run Slurm's `sshare` to see it")),
        }
    }

    /// Returns the usage in each period, as far as the caller may see it.
    pub fn usage_report(&self, periods: &[Period], detail: UsageDetail) -> Result<Reply, RequestError> {
        let service = self.service;
        service.guard.save_samples()?;
        let read_attempts = |period: Period, visit: &mut dyn FnMut(&Job) -> Result<(), Failure>| {
            let scope = JobScope::Between(period.from, period.until);
            let query = JobQuery { scope, attempts: true, ..JobQuery::default() };
            match for_each_page(service, &query, |page| {
                Ok(page.iter().try_for_each(|view| visit(&view.job))?)
            }) {
                Err(RequestError::Failed(failure)) => Err(failure),
                // Nothing here writes to the client, so it can't be found to have left.
                Ok(()) | Err(RequestError::Disconnected) => Ok(()),
            }
        };
        let books = Books {
            settings: &service.context.settings(),
            history: &service.history,
            engines: &service.engines,
            now: service.context.now(),
        };
        Ok(Reply::UsageTotals(books.totals(periods, detail, &self.visible_usage()?, &read_attempts)?))
    }

    /// Returns who held GPUs without using them, as far as the caller may see it.
    pub fn waste(&self, query: &WasteQuery) -> Result<Reply, RequestError> {
        self.service.guard.save_samples()?;
        Ok(Reply::Waste(accounting::waste(&self.service.history, query, &self.visible_usage()?)?))
    }

    /// Returns what is left of the caller's budgets, or with `all` of everyone's if the caller may see them.
    pub fn balances(&self, all: bool) -> Result<Reply, RequestError> {
        let (settings, bookings) = (self.service.context.settings(), &self.service.bookings);
        Ok(Reply::Balances(match self.visible_usage()? {
            Visibility::Everything if all => accounting::all_balances(&settings, bookings),
            _ => accounting::balances_of(&self.user()?, &settings, bookings),
        }))
    }

    fn visible_usage(&self) -> Result<Visibility, RequestError> {
        Ok(match self.caller.hidden().usage {
            true => Visibility::own(self.user()?, &self.service.context.settings()),
            false => Visibility::Everything,
        })
    }
}
