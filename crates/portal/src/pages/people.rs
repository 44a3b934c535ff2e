//! The page for asking for access, and the page of one's own access and of the people whom one answers for.

use std::collections::BTreeMap;

use askama::Template;
use model::text::join;
use model::{AccessStage, Affiliation, Span, WallClock};
use protocol::people::{ApplicationForm, CallerAccess, ListedPerson, PeopleList};
use serde::Deserialize;
use views::people;
use views::request::NoFields;

use super::{Layout, PageResult, render};
use crate::context::{RequestContext, SiteSnapshot};
use crate::response::url_encode;

/// The choices for the forms in the templates.
const AFFILIATIONS: [Affiliation; 3] = Affiliation::ALL;
/// The number of people on one page.
const PAGE_SIZE: usize = 50;
/// Someone whose access ended within this time is still listed as waiting for a renewal.
const RENEWAL_WINDOW: Span = Span::days(30);

/// The fields of the address at which a newcomer asks for access.
#[derive(Deserialize)]
pub(crate) struct JoinQuery {
    ticket: String,
}

#[derive(Template)]
#[template(path = "signin/join.html")]
struct JoinPage {
    ticket: String,
    form: ApplicationForm,
}

pub(crate) fn join_page(context: &mut RequestContext, query: JoinQuery) -> PageResult {
    render(JoinPage {
        form: context.client()?.application_form(Some(query.ticket.clone()))?,
        ticket: query.ticket,
    })
}

/// The fields of the page's address.
#[derive(Deserialize)]
pub(crate) struct PeopleQuery {
    /// The text that is searched for.
    q: Option<String>,
    /// The number of people who are on earlier pages.
    #[serde(default)]
    skip: u32,
}

#[derive(Template)]
#[template(path = "people.html")]
struct PeoplePage {
    layout: Layout,
    search: String,
}

pub(crate) fn page(context: &mut RequestContext, query: PeopleQuery) -> PageResult {
    let snapshot = context.outline()?;
    render(PeoplePage {
        layout: Layout::new(context, &snapshot, "People")?,
        search: query.q.unwrap_or_default(),
    })
}

#[derive(Template)]
#[template(path = "private/people.html")]
struct PeoplePart {
    search: String,
    /// The heading, the size and this page's rows of each group of people.
    groups: Vec<(&'static str, usize, Vec<PersonRow>)>,
    /// The number of people on earlier pages, and up to the end of this page.
    shown: std::ops::Range<usize>,
    total: usize,
    problems: Vec<String>,
    /// The number of mails that could not be delivered. Only administrators are told.
    stuck_mail: usize,
}

impl PeoplePart {
    fn link(&self, skip: usize) -> String {
        format!("/people?q={}&skip={skip}", url_encode(&self.search))
    }
}

/// The groups in which people are listed, in their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    Waiting,
    Invited,
    Suspended,
    WithAccess,
    Gone,
}

impl Group {
    fn of(listed: &ListedPerson, wall: &WallClock) -> Self {
        let person = &listed.person;
        let needs_renewal = listed.open_decisions.iter().any(|decision| decision == "renew")
            && !person.is_closed(wall.now - RENEWAL_WINDOW);
        match person.stage {
            AccessStage::Left(_) | AccessStage::Declined(_) => Self::Gone,
            AccessStage::Invited(_) => Self::Invited,
            _ if person.suspension.is_some() => Self::Suspended,
            _ if person.has_open_request() || needs_renewal => Self::Waiting,
            _ if person.is_closed(wall.now) => Self::Gone,
            _ => Self::WithAccess,
        }
    }

    fn heading(self) -> &'static str {
        match self {
            Self::Waiting => "Waiting for a decision",
            Self::Invited => "Invited",
            Self::Suspended => "Suspended",
            Self::WithAccess => "Users",
            Self::Gone => "No access",
        }
    }
}

struct PersonRow {
    /// The user name or address by which a decision names the person.
    handle: String,
    title: String,
    state: &'static str,
    /// The CSS class that gives the state its colour.
    tone: &'static str,
    summary: String,
    /// The label and the value of each fact about the person.
    facts: Vec<(&'static str, String)>,
    /// The name of each role that can be taken away, and its account. The administrator's account is empty.
    roles: Vec<(String, String)>,
    /// This is false for an invitation or a request, whose removal shuts nobody out.
    is_user: bool,
    /// This is true if the person is a user without a grant, and the visitor may give them one.
    can_be_added: bool,
    /// The decisions that the visitor can make about the person, such as `approve`.
    decisions: Vec<String>,
}

impl PersonRow {
    fn of(listed: ListedPerson, caller: &CallerAccess, snapshot: &SiteSnapshot) -> Self {
        let SiteSnapshot { cluster, wall } = snapshot;
        let mut person = listed.person;
        if person.stage == AccessStage::Unmanaged {
            person.accounts = cluster.site.accounts_of(&person.user).map(String::from).collect();
        }
        let lacks_grant =
            matches!(person.stage, AccessStage::Unmanaged | AccessStage::Left(_) | AccessStage::Declined(_));
        let state = people::state(&person, wall.now);
        let summary = [
            people::detail(&person),
            people::affiliation(&person).unwrap_or_default().into(),
            person.accounts.join(", "),
            people::end(&person).map(|end| format!("until {}", wall.format_end(end))).unwrap_or_default(),
        ];
        let mut accounts_of_roles = person.manages.clone();
        if person.is_administrator {
            accounts_of_roles.insert(0, String::new());
        }
        Self {
            is_user: person.uid.is_some() && !person.has_open_request(),
            can_be_added: caller.is_administrator
                && lacks_grant
                && person.uid.is_some()
                && person.suspension.is_none(),
            handle: person.handle().into(),
            title: person.display_name(),
            state,
            tone: match state {
                "active" | "user" => "good",
                "suspended" | "expired" => "bad",
                "left" | "declined" => "quiet",
                _ => "wait",
            },
            summary: join(summary.iter().filter(|part| !part.is_empty()), " · "),
            facts: people::facts(&person, wall),
            roles: people::roles(&person).into_iter().zip(accounts_of_roles).collect(),
            decisions: listed.open_decisions,
        }
    }

    /// Returns whether the visitor can make this decision about the person.
    fn may(&self, decision: &str) -> bool {
        self.decisions.iter().any(|allowed| allowed == decision)
    }
}

pub(crate) fn people_part(context: &mut RequestContext, query: PeopleQuery) -> PageResult {
    let snapshot = context.outline()?;
    let wall = &snapshot.wall;
    let search = query.q.unwrap_or_default();
    let PeopleList { mut people, caller, problems } = context.client()?.search_people(&search)?;
    people
        .sort_by_cached_key(|listed| (Group::of(listed, wall), listed.person.display_name().to_lowercase()));
    let total = people.len();
    let first = (query.skip as usize).min(total.saturating_sub(1) / PAGE_SIZE * PAGE_SIZE);
    let shown = first..total.min(first + PAGE_SIZE);

    let mut groups = BTreeMap::<Group, (usize, Vec<PersonRow>)>::new();
    for (position, listed) in people.into_iter().enumerate() {
        let (size, rows) = groups.entry(Group::of(&listed, wall)).or_default();
        *size += 1;
        rows.extend(shown.contains(&position).then(|| PersonRow::of(listed, &caller, &snapshot)));
    }
    groups.retain(|_, (_, rows)| !rows.is_empty());
    let deliveries = if caller.is_administrator { context.client()?.deliveries()? } else { Vec::new() };
    render(PeoplePart {
        search,
        groups: groups.into_iter().map(|(group, (size, rows))| (group.heading(), size, rows)).collect(),
        shown,
        total,
        problems,
        stuck_mail: deliveries.iter().filter(|delivery| delivery.is_stuck()).count(),
    })
}

#[derive(Template)]
#[template(path = "private/people-forms.html")]
struct FormsPart {
    /// The visitor's own access and roles.
    own: CallerAccess,
    /// The words for how long the visitor's access lasts.
    access: Option<String>,
    /// The accounts that the visitor's forms offer.
    accounts: Vec<String>,
}

/// Renders the visitor's own access, and the forms that the visitor's roles allow.
pub(crate) fn forms_part(context: &mut RequestContext, _: NoFields) -> PageResult {
    let SiteSnapshot { cluster, wall } = context.outline()?;
    let own = context.client()?.list_people()?.caller;
    let mut accounts: Vec<String> = cluster.site.accounts.into_iter().map(|account| account.name).collect();
    // A manager is offered only the accounts that the manager answers for.
    if !own.is_administrator && !own.manages.is_empty() {
        accounts.retain(|name| own.manages.contains(name));
    }
    // The page has a button for asking for more time, so the words must not name the command for that.
    let access =
        people::access(&CallerAccess { person: own.person.clone(), ..CallerAccess::default() }, &wall);
    render(FormsPart { own, access, accounts })
}
