//! Decides who is let in. The daemon and each machine's sshd use the same `LoginPolicy`.

use serde::{Deserialize, Serialize};

use crate::{Failure, Kind, Time, UserRef};

/// Who may use the site and its machines. Its lists hold user names, and group names after `@`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoginPolicy {
    /// The administrators from the configuration, whom no mistake must lock out.
    #[serde(rename = "always")]
    pub always_allowed: Vec<String>,
    /// The users who need no grant, with the refusal that others get. `None` admits every user.
    #[serde(rename = "rule")]
    pub rule: Option<(Vec<String>, Failure)>,
    #[serde(rename = "passports")]
    pub grants: Vec<AccessGrant>,
    /// The machines that are only a way to the others, and so are open to all who have access.
    #[serde(rename = "gateways")]
    pub gateways: Vec<String>,
    /// Whom a refused person should ask for help.
    #[serde(rename = "help")]
    pub contact: String,
}

/// The access of one person of whom Rota has a record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AccessGrant {
    #[serde(rename = "member")]
    pub user: UserRef,
    /// The time at which the access ends, or `None` if the policy's rule decides.
    #[serde(rename = "until")]
    pub until: Option<Time>,
    /// What the person is told when they are refused.
    #[serde(rename = "refusal")]
    pub refusal: Failure,
    /// The machines that the person may use. An empty list allows all of them.
    #[serde(rename = "machines")]
    pub machines: Vec<String>,
}

impl LoginPolicy {
    pub fn is_open_to_all(&self) -> bool {
        self.rule.is_none() && self.grants.is_empty()
    }

    /// Fails unless the user may use the site, and `machine` if one is given. It is meant for people, not for
    /// root or services. `groups` is called only if the user's groups matter.
    pub fn check(
        &self,
        member: &UserRef,
        groups: impl FnOnce() -> Vec<String>,
        machine: Option<&str>,
        now: Time,
    ) -> Result<(), Failure> {
        let groups = std::cell::LazyCell::new(groups);
        let is_among = |names: &[String]| {
            let is_in = |group: &str| groups.iter().any(|own| own == group);
            names.iter().any(|name| name.strip_prefix('@').map_or(*name == member.name, is_in))
        };
        let related = || {
            self.grants.iter().filter(|grant| grant.user.uid == member.uid || grant.user.name == member.name)
        };
        let has_ended = |grant: &&AccessGrant| grant.until.is_some_and(|until| until <= now);
        let own = related().find(|grant| grant.user == *member);
        let verdict = if let Some(grant) = own.filter(|grant| grant.until.is_some()) {
            match machine {
                _ if has_ended(&grant) => Err(grant.refusal.clone()),
                Some(machine) => self.check_machine(grant, machine),
                None => Ok(()),
            }
        } else if let Some(ended) = related().find(has_ended) {
            // Whoever inherits a name or a uid inherits no access. They do inherit a refusal, until they get
            // a grant of their own.
            Err(ended.refusal.clone())
        } else if let Some((admitted, refusal)) = &self.rule
            && !is_among(admitted)
        {
            Err(own.map_or(refusal, |grant| &grant.refusal).clone())
        } else {
            Ok(())
        };
        verdict.or_else(|refusal| if is_among(&self.always_allowed) { Ok(()) } else { Err(refusal) })
    }

    /// Fails unless the grant covers `machine`, or the machine is a gateway.
    pub fn check_machine(&self, grant: &AccessGrant, machine: &str) -> Result<(), Failure> {
        let AccessGrant { user: member, machines, .. } = grant;
        if machines.is_empty() || machines.iter().chain(&self.gateways).any(|name| name == machine) {
            return Ok(());
        }
        let message = format!("{} may use {}, but not {machine}", member.name, machines.join(", "));
        Err(Failure::new(Kind::NoAccess, message)
            .hint(format!("for access to this machine, ask {}", self.contact)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Uid;

    #[test]
    fn a_grant_counts_for_more_than_the_rule_and_only_for_its_owner() {
        let member = |uid, name: &str| UserRef { uid: Uid(uid), name: name.into() };
        let refusal = |why| Failure::new(Kind::NoAccess, why);
        let grant = |member, until: Option<i64>, why| AccessGrant {
            user: member,
            until: until.map(Time),
            refusal: refusal(why),
            machines: vec!["node1".into()],
        };
        let policy = LoginPolicy {
            always_allowed: vec!["cyd".into()],
            rule: Some((vec!["@gpu".into()], refusal("stranger"))),
            grants: vec![
                grant(member(1, "ada"), Some(10), "ended"),
                grant(member(8, "ada"), Some(20), "namesake"),
                grant(member(2, "bob"), None, "waiting"),
                grant(member(3, "cyd"), Some(0), "suspended"),
            ],
            gateways: vec!["login".into()],
            contact: "cyd".into(),
        };
        for (uid, name, group, machine, now, expected) in [
            (1, "ada", "", "node1", 9, ""),
            (1, "ada", "", "login", 9, ""),
            (1, "ada", "gpu", "node2", 9, "ada may use node1, but not node2"),
            (1, "ada", "gpu", "node1", 10, "ended"),
            (1, "heir", "", "node1", 9, "stranger"),
            (7, "ada", "gpu", "node1", 10, "ended"),
            (8, "ada", "", "node1", 10, ""),
            (2, "bob", "", "node1", 9, "waiting"),
            (2, "bob", "gpu", "node2", 9, ""),
            (3, "cyd", "", "node2", 9, ""),
        ] {
            let verdict = policy.check(&member(uid, name), || vec![group.into()], Some(machine), Time(now));
            assert_eq!(verdict.err().map(|refusal| refusal.message).unwrap_or_default(), expected, "{name}");
        }
    }
}
