//! Implements `rota portal`, which gives a link that signs in, and the tokens of the portal's API.

use clap::{Args, Subcommand};
use cli_core::{PROGRAM_NAME, Status, environment, output};
use model::{Failure, Kind};
use protocol::Client;
use protocol::portal::{CredentialKind, CredentialRecord, PortalReply, PortalRequest};
use views::json;

/// The arguments of `rota portal`.
#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Portal {
    /// Print a link for this user (root only)
    #[arg(long, short = 'u')]
    user: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(Subcommand)]
enum Verb {
    /// List, create and revoke your API tokens
    Token(Token),
}

#[derive(Args)]
struct Token {
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    verb: Option<TokenVerb>,
}

#[derive(Subcommand)]
enum TokenVerb {
    /// Create a token and print it. You cannot see the token again later
    Create {
        /// A note about what the token is for
        #[arg(default_value = "made with rota portal token")]
        label: String,
        /// How many days the token is valid, up to 366
        #[arg(long, default_value_t = CredentialKind::DEFAULT_DAYS)]
        days: u32,
    },
    /// Revoke a token, so that it stops working
    Revoke {
        /// The token's number in `rota portal token`
        id: u32,
    },
}

fn unexpected_answer() -> Failure {
    Failure::new(Kind::System, "the Rota daemon sent an unexpected reply").hint(
        "run `rota doctor` to check that this command and the daemon have the same version; if they do, this \
         is a bug in Rota",
    )
}

impl Portal {
    pub fn run(self) -> Status {
        let mut client = Client::connect()?;
        if let Some(Verb::Token(token)) = self.verb {
            return token.run(&mut client).map(|()| 0);
        }
        let PortalReply::Link(link) = client.portal(PortalRequest::Invite(self.user))? else {
            return Err(unexpected_answer());
        };
        if self.json {
            output::json(&json::SignInLink { url: link });
            return Ok(0);
        }
        output::message(
            PROGRAM_NAME,
            "open this link to sign in; the link works once, and expires in ten minutes",
        );
        output::line(&link);
        let port = link.strip_prefix("http://127.0.0.1:").and_then(|rest| rest.split('/').next());
        let advice = match (port, cli_core::remote::called_as()) {
            (Some(port), Some(host)) => {
                format!(
                    "before you open the link, run this and leave it running: rota --host {host} forward \
                     {port}"
                )
            }
            (Some(port), None) if environment::variable("SSH_CONNECTION").is_some() => format!(
                "to open the link on your own computer, first run this on that computer: ssh -N -L \
                 {port}:127.0.0.1:{port} {}@{}",
                cli_core::users::own_name(),
                client.outline()?.site.node.host
            ),
            _ => return Ok(0),
        };
        output::message(PROGRAM_NAME, advice);
        Ok(0)
    }
}

impl Token {
    fn run(self, client: &mut Client) -> Result<(), Failure> {
        let clock = output::clock();
        match self.verb {
            Some(TokenVerb::Create { label, days }) => {
                let issue = PortalRequest::Issue { kind: CredentialKind::Token, label, days };
                let PortalReply::Issued(record, secret) = client.portal(issue)? else {
                    return Err(unexpected_answer());
                };
                if self.json {
                    output::json(&json::NewCredential { credential: (&record).into(), secret });
                    return Ok(());
                }
                let until = clock.format_time(record.expires);
                output::message(
                    PROGRAM_NAME,
                    format_args!(
                        "anyone with token {} can act as you until {until}; send it in the header \
                         `Authorization: Bearer TOKEN`",
                        record.id
                    ),
                );
                output::line(secret);
            }
            Some(TokenVerb::Revoke { id }) => {
                if !tokens(client)?.iter().any(|token| token.id == id) {
                    return Err(Failure::new(Kind::NotFound, format!("you have no token {id}"))
                        .hint("run `rota portal token` to list your tokens"));
                }
                client.portal(PortalRequest::Revoke(id))?;
                output::message(PROGRAM_NAME, format_args!("revoked token {id}"));
                if self.json {
                    output::json(&json::Done {});
                }
            }
            None if self.json => {
                output::json(&tokens(client)?.iter().map(json::Credential::from).collect::<Vec<_>>())
            }
            None => match tokens(client)? {
                none if none.is_empty() => output::message(
                    PROGRAM_NAME,
                    "you have no tokens; run `rota portal token create` to create one",
                ),
                all => {
                    let row = |token: CredentialRecord| {
                        vec![
                            token.id.to_string(),
                            clock.format_time(token.made),
                            clock.format_time(token.expires),
                            token.label,
                        ]
                    };
                    output::data(output::table_with_heading(
                        ["TOKEN", "MADE", "EXPIRES", "LABEL"],
                        all.into_iter().map(row),
                    ));
                }
            },
        }
        Ok(())
    }
}

fn tokens(client: &mut Client) -> Result<Vec<CredentialRecord>, Failure> {
    Ok(client.credentials()?.into_iter().filter(|record| record.kind == CredentialKind::Token).collect())
}
