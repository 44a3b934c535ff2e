//! Asking for statements and budgets.

use schemars::JsonSchema;
use serde::Deserialize;

/// A request for monthly statements.
#[derive(Deserialize, JsonSchema)]
pub struct ListStatements {
    /// The month, such as `2027-01`. The default is the last complete month.
    pub month: Option<String>,
    /// The account. The default is every account that was charged.
    pub account: Option<String>,
}

/// A request for the remaining GPU hours of budgets.
#[derive(Deserialize, JsonSchema)]
pub struct ListBudgets {
    /// Set this to true to list everyone's budgets, and not only the budgets that apply to you.
    #[serde(default)]
    pub all: bool,
}
