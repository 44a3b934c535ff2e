//! Implements `rota budget`.

use clap::Args;
use cli_core::context::CliContext;
use cli_core::{PROGRAM_NAME, Status, output};
use model::{LimitMetric, Site};

/// The arguments of `rota budget`.
#[derive(Args)]
pub struct BudgetArgs {
    /// Show everyone's budgets, not only the budgets that apply to you
    #[arg(long, short = 'a')]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl BudgetArgs {
    pub fn run(self) -> Status {
        let CliContext { mut client, cluster, wall } = CliContext::open_outline()?;
        let balances = client.balances(self.all)?;
        if self.json {
            output::json(&Vec::from_iter(balances.iter().map(views::json::Budget::from)));
        } else if balances.is_empty() {
            output::message(PROGRAM_NAME, self.why_none(&cluster.site));
        } else {
            let rows = balances.iter().map(|balance| views::budget::cells(balance, &wall));
            output::data(crate::table(&views::budget::HEADINGS, rows));
        }
        Ok(0)
    }

    fn why_none(&self, site: &Site) -> &'static str {
        let mut budgets = site.policy.limits.iter().filter(|limit| limit.metric == LimitMetric::GpuHours);
        match budgets.next() {
            None => "this lab has no budgets for GPU hours",
            Some(budget) if budget.period.is_none() => {
                "Slurm manages the budgets here; run `sshare -l` to see how much has been used"
            }
            Some(_) if self.all => "nobody has used any GPU hours from a budget yet",
            Some(_) => "no budget applies to you; run `rota budget --all` to see other people's budgets",
        }
    }
}
