//! Implements `rota statement`.

use clap::Args;
use cli_core::context::CliContext;
use cli_core::{PROGRAM_NAME, Status, output};
use model::text::join;
use views::statement::{self, Statement};

/// The arguments of `rota statement`.
#[derive(Args)]
pub struct StatementArgs {
    /// The month to show, such as 2027-01 [default: last month]
    #[arg(long, short = 'm')]
    month: Option<String>,
    /// Show only these accounts (groups that are charged for jobs), separated by commas [default: every
    /// account that was charged]
    #[arg(long, short = 'A', value_delimiter = ',', value_name = "NAMES")]
    account: Vec<String>,
    /// Print CSV
    #[arg(long, group = "form")]
    csv: bool,
    /// Print JSON
    #[arg(long, group = "form")]
    json: bool,
}

impl StatementArgs {
    pub fn run(self) -> Status {
        let CliContext { mut client, cluster, wall } = CliContext::open_outline()?;
        let month = statement::parse_month(self.month.as_deref(), &wall)?;
        let statements = Statement::fetch(&mut client, &self.account, month, &cluster.site, &wall)?;
        if self.csv {
            output::data(statement::csv(&statements));
        } else if self.json {
            output::json(&Vec::from_iter(statements.iter().map(views::json::Statement::from)));
        } else if statements.is_empty() {
            let [asked, present] = [month.from, wall.now].map(|time| wall.strftime("%Y-%m", time));
            let hint = if asked == present {
                String::new()
            } else {
                format!("; for this month, add --month {present}")
            };
            output::message(PROGRAM_NAME, format_args!("nothing was charged in {asked}{hint}"));
        } else {
            output::data(join(statements.iter().map(Statement::text), "\n"));
        }
        Ok(0)
    }
}
