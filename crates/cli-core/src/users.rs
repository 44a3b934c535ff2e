//! Looks up users in the system's user database.

use model::text::excerpt;
use model::{Failure, Kind, Uid};

/// Looks up users that are given by name or number.
pub fn uids(users: &[String]) -> Result<Vec<Uid>, Failure> {
    let named = |user: &str| Some(nix::unistd::User::from_name(user).ok()??.uid.as_raw());
    let uid = |user: &String| {
        named(user)
            .or(user.parse().ok())
            .or_else(|| simulated_uid(user))
            .map(Uid)
            .ok_or_else(|| Failure::new(Kind::Input, format!("Invalid user: {}", excerpt(user))))
    };
    users.iter().map(uid).collect()
}

/// Returns whether a user has this name. A number is not taken for a uid.
pub fn is_user_name(name: &str) -> bool {
    name.parse::<u32>().is_err() && uids(&[name.into()]).is_ok()
}

/// Returns the name of the user that this process runs as, or the uid if it has no name.
pub fn own_name() -> String {
    let uid = nix::unistd::geteuid();
    nix::unistd::User::from_uid(uid).ok().flatten().map_or_else(|| uid.to_string(), |user| user.name)
}

/// Returns the uid of one of the demo's simulated people, whom only the daemon knows.
fn simulated_uid(user: &str) -> Option<u32> {
    let mut client = protocol::Client::connect().ok()?;
    client.outline().ok()?.demo_folder?;
    let people = client.list_people().ok()?.people;
    Some(people.iter().find(|listed| listed.person.user == user)?.person.uid?.0)
}
