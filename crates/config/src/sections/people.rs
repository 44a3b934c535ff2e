//! The section `[people]`: who is let in, how their users are made, and how long their access lasts.

use std::path::PathBuf;
use std::sync::Arc;

use linux::user;
use model::{Affiliation, Failure, LoginPolicy, Span, Uid, UserRecord, UserRef};
use protocol::people::Opkssh;
use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::Config;
use super::portal::OidcSettings;
use crate::document::Document;
use crate::names::{NameResolver, UserSet};
use crate::values::TimeSpan;

const FIRST_UID: u32 = 30_000;
/// The highest uid that Rota gives a person. systemd and the portal use the ids above it.
pub const LAST_UID: u32 = 59_999;
/// SSSD maps Active Directory's users to ids of up to 2,000,200,000. This is the next multiple of 65,536.
const FIRST_SUBORDINATE_ID: u32 = 2_000_224_256;
const SUBORDINATE_IDS: std::ops::RangeInclusive<u32> = 100_000..=4_000_000_000;
const LEAVER_GRACE: Span = Span::minutes(15);
const EXPIRIES: [&str; 5] = ["12h", "24h", "48h", "1week", "oidc"];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct PeopleConfig {
    requests: bool,
    users: UserSource,
    user_claim: Option<Spanned<UserClaim>>,
    admit: Option<Vec<Spanned<String>>>,
    leaver_grace: Option<TimeSpan>,
    help: Option<String>,
    guide: Option<String>,
    login_host: Option<Spanned<String>>,
    first_uid: Option<Spanned<u32>>,
    first_subordinate_id: Option<Spanned<u32>>,
    make_homes: Option<bool>,
    homes: Option<Spanned<PathBuf>>,
    shell: Option<Spanned<PathBuf>>,
    groups: Vec<Spanned<String>>,
    warn_before: Option<TimeSpan>,
    employee: UsualConfig,
    student: UsualConfig,
    guest: UsualConfig,
    opkssh: Option<OpksshConfig>,
}

/// The defaults for one affiliation, such as `[people.student]`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct UsualConfig {
    lasts: Option<TimeSpan>,
    machines: Vec<Spanned<String>>,
    partitions: Vec<Spanned<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OpksshConfig {
    client_id: Spanned<String>,
    client_secret: Option<Spanned<String>>,
    expiry: Option<Spanned<String>>,
}

/// Where Unix users come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum UserSource {
    #[default]
    Local,
    Directory,
}

/// The claim of the OIDC provider that holds a user's name in the directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UserClaim {
    PreferredUsername,
    Sub,
}

/// The access that someone of one affiliation gets, unless an administrator says otherwise.
#[derive(Clone, Debug)]
pub struct AccessDefaults {
    pub lasts: Span,
    pub machines: Vec<String>,
    pub partitions: Vec<String>,
}

/// The template from which Unix users are made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UserTemplate {
    /// The folder in which home folders are made.
    pub homes: PathBuf,
    pub shell: PathBuf,
    pub groups: Vec<String>,
    /// Whether Rota leaves it to the site to make home folders, for example at the first login.
    #[serde(default)]
    pub leaves_homes: bool,
}

/// Who may use the site, and how their users are made.
#[derive(Clone, Debug)]
pub struct PeopleSettings {
    /// Whether people can ask for access themselves.
    pub takes_requests: bool,
    pub origin: UserSource,
    pub user_claim: Option<UserClaim>,
    /// The people who need no grant of access. If it is `None`, no user needs one.
    pub admitted: Option<UserSet>,
    /// How long someone must be out of `admitted` before they lose their apps, waiting jobs and bookings.
    pub leaver_grace: Span,
    pub help: Option<String>,
    pub guide: Option<String>,
    pub login_host: Option<String>,
    pub first_uid: u32,
    pub first_subordinate_id: u32,
    pub template: UserTemplate,
    pub warn_before: Span,
    access_defaults: [AccessDefaults; 3],
    pub opkssh: Option<Opkssh>,
    /// The managers of accounts, each with the name of the account.
    pub managers: Vec<(String, UserRef)>,
    /// The user registry. It comes from the store, not from the configuration.
    pub registry: Arc<[UserRecord]>,
    /// The login policy. It follows from the user registry.
    pub login_policy: Arc<LoginPolicy>,
}

impl PeopleSettings {
    /// Returns the default access for people of this affiliation.
    pub fn defaults_for(&self, affiliation: Affiliation) -> &AccessDefaults {
        &self.access_defaults[affiliation as usize]
    }

    /// Returns the record of the user with this uid from the user registry.
    pub fn record_of(&self, uid: Uid) -> Option<&UserRecord> {
        self.registry.iter().find(|person| person.uid == Some(uid))
    }
}

pub(crate) fn settings(
    config: &Config,
    oidc: Option<&OidcSettings>,
    names: &NameResolver,
) -> Result<PeopleSettings, Failure> {
    let given = &config.people;
    let document = names.document;
    let is_directory = given.users == UserSource::Directory;
    if let Some(claim) = given.user_claim.as_ref()
        && (!is_directory || oidc.is_none())
    {
        let hint = "set users = \"directory\" under [people], and add [portal.oidc]";
        return Err(document.refuse(
            claim.span(),
            "user_claim works only with a user directory and an OpenID provider",
            hint,
        ));
    }
    let ids = *user::UID_MIN..=LAST_UID;
    if let Some(first) = given.first_uid.as_ref().filter(|first| !ids.contains(first.get_ref())) {
        let problem = format!("the value must be between {} and {LAST_UID}", ids.start());
        return Err(document.refuse(
            first.span(),
            problem,
            format!("remove the key to use the default, {FIRST_UID}"),
        ));
    }
    let first_subordinate_id = match &given.first_subordinate_id {
        Some(first) if !SUBORDINATE_IDS.contains(first.get_ref()) => {
            let problem = format!(
                "the value must be between {} and {}",
                SUBORDINATE_IDS.start(),
                SUBORDINATE_IDS.end()
            );
            return Err(document.refuse(
                first.span(),
                problem,
                format!("remove the key to use the default, {FIRST_SUBORDINATE_ID}"),
            ));
        }
        Some(first) => *first.get_ref(),
        None => FIRST_SUBORDINATE_ID,
    };
    let path = |given: &Option<Spanned<PathBuf>>, default: &str| match given {
        Some(path) if !linux::files::is_plain_path(path.get_ref()) => Err(document.refuse(
            path.span(),
            "the value must be an absolute path, without spaces",
            format!("write a path such as {default}"),
        )),
        given => Ok(given.as_ref().map_or(default.into(), |path| path.get_ref().clone())),
    };
    let group = |group: &Spanned<String>| {
        document.plain_name(group)?;
        let spelling = names.canonical_name(&Spanned::new(group.span(), format!("@{}", group.get_ref())));
        Ok::<_, Failure>(spelling.trim_start_matches('@').to_owned())
    };
    let mut managers = Vec::new();
    for (account, listed) in &config.accounts {
        let members = names.people(&listed.managers).members;
        managers.extend(members.into_iter().map(|member| (account.get_ref().clone(), member)));
    }
    // With a directory, nobody is admitted by default. Otherwise a whole university would be let in, and a
    // grant would mean nothing.
    let admit = given.admit.as_deref().or(is_directory.then_some(&[]));
    Ok(PeopleSettings {
        takes_requests: given.requests,
        origin: given.users,
        user_claim: given.user_claim.as_ref().map(|claim| *claim.get_ref()),
        admitted: admit.map(|listed| names.people(listed)),
        leaver_grace: given.leaver_grace.map_or(LEAVER_GRACE, |length| length.0),
        help: given.help.clone(),
        guide: given.guide.clone(),
        login_host: given.login_host.as_ref().map(|host| document.plain_name(host)).transpose()?,
        first_uid: given.first_uid.as_ref().map_or(FIRST_UID.max(*ids.start()), |first| *first.get_ref()),
        first_subordinate_id,
        template: UserTemplate {
            leaves_homes: given.make_homes == Some(false),
            homes: path(&given.homes, "/home")?,
            shell: path(&given.shell, "/bin/bash")?,
            groups: given.groups.iter().map(group).collect::<Result<_, _>>()?,
        },
        warn_before: given.warn_before.map_or(Span::days(14), |length| length.0),
        access_defaults: [
            given.employee.settings(365, document)?,
            given.student.settings(180, document)?,
            given.guest.settings(90, document)?,
        ],
        opkssh: given.opkssh.as_ref().map(|opkssh| opkssh.settings(oidc, document)).transpose()?,
        managers,
        registry: Arc::default(),
        login_policy: Arc::default(),
    })
}

impl UsualConfig {
    fn settings(&self, days: u64, document: &Document) -> Result<AccessDefaults, Failure> {
        let names = |given: &[Spanned<String>]| {
            given.iter().map(|one| document.plain_name(one)).collect::<Result<_, _>>()
        };
        Ok(AccessDefaults {
            lasts: self.lasts.map_or(Span::days(days), |length| length.0),
            machines: names(&self.machines)?,
            partitions: names(&self.partitions)?,
        })
    }
}

impl OpksshConfig {
    fn settings(&self, oidc: Option<&OidcSettings>, document: &Document) -> Result<Opkssh, Failure> {
        let refuse = |problem, hint| Err(document.refuse(self.client_id.span(), problem, hint));
        let Some(OidcSettings { issuer, .. }) = oidc else {
            return refuse(
                "opkssh (SSH login with single sign-on) needs the portal's OpenID provider to identify \
                 people",
                "add [portal.oidc] to the configuration",
            );
        };
        if !is_opkssh_word(self.client_id.get_ref()) {
            return refuse(
                "opkssh can't read this value",
                "a client id can't contain spaces, quotes or commas",
            );
        }
        let is_unfit = |secret: &&Spanned<String>| !is_opkssh_word(secret.get_ref());
        if let Some(secret) = self.client_secret.as_ref().filter(is_unfit) {
            let hint = "a client secret can't contain spaces, quotes or commas";
            return Err(document.refuse(secret.span(), "opkssh can't read this value", hint));
        }
        if let Some(expiry) =
            self.expiry.as_ref().filter(|expiry| !EXPIRIES.contains(&expiry.get_ref().as_str()))
        {
            let hint = format!("choose from {}", EXPIRIES.join(", "));
            return Err(document.refuse(expiry.span(), "opkssh does not support this expiry", hint));
        }
        Ok(Opkssh {
            issuer: issuer.clone(),
            client_id: self.client_id.get_ref().clone(),
            client_secret: self.client_secret.as_ref().map(|secret| secret.get_ref().clone()),
            expiry: self.expiry.as_ref().map_or("24h".into(), |expiry| expiry.get_ref().clone()),
        })
    }
}

/// Returns whether every release of opkssh reads this text as one literal word. A word that starts with
/// `oidc:` would name a whole group.
pub fn is_opkssh_word(word: &str) -> bool {
    let is_plain = word.chars().all(|c| c.is_ascii_graphic() && !"#\"'\\,*".contains(c));
    is_plain && !word.is_empty() && !word.starts_with("oidc:") && !word.starts_with("oidc-")
}
