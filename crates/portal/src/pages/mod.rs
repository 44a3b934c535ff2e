//! The pages. Each gathers plain values for its template, which escapes them.
//!
//! A page shows only what any user of the machine can see, since a cookie alone gets it. What is private
//! comes in parts, which the script fetches with the session's key.

pub(crate) mod account;
pub(crate) mod admin;
pub(crate) mod apps;
pub(crate) mod assets;
pub(crate) mod calendar;
pub(crate) mod files;
pub(crate) mod guide;
pub(crate) mod job;
pub(crate) mod jobs;
pub(crate) mod now;
pub(crate) mod people;
mod rows;
pub(crate) mod signin;
pub(crate) mod software;
pub(crate) mod storage;
pub(crate) mod submit;
pub(crate) mod usage;

use askama::Template;
use axum::response::Response;
use model::Failure;
use model::text::printable;

use crate::call::{Answer, Call, Lab, respond};

/// Each with its address and the outline of its icon.
#[rustfmt::skip]
const SECTIONS: [(&str, &str, &str); 11] = [
    ("Now", "/", "M3 12h4l3-7 4 14 3-7h4"),
    ("Calendar", "/calendar", "M4 6h16v14H4zM4 11h16M8 3v4M16 3v4"),
    ("Jobs", "/jobs", "M9 6h11M9 12h11M9 18h11M4 6h1M4 12h1M4 18h1"),
    ("Apps", "/apps", "M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM14 14h6v6h-6z"),
    ("Software", "/software", "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9"),
    ("Files", "/files", "M3 5h6l2 3h10v11H3z"),
    ("Storage", "/storage", "M4 4h16v7H4zM4 13h16v7H4zM8 7.5h1M8 16.5h1"),
    ("Usage", "/usage", "M5 20v-7M12 20V4M19 20V9"),
    ("People", "/people", "M12 8a3 3 0 1 1-6 0 3 3 0 0 1 6 0M3 20c0-7 12-7 12 0M16 5a3 3 0 0 1 0 6M18 15c2 1 3 3 3 5"),
    ("Guide", "/guide", "M12 7L9 5H3v13h6l3 2 3-2h6V5h-6zv13"),
    (ADMINISTRATION, "/admin", "M12 3l8 3v6c0 4-3 7-8 9-5-2-8-5-8-9V6z"),
];
const ADMINISTRATION: &str = "Administration";

/// What surrounds every page of someone who has signed in.
struct Shell {
    section: &'static str,
    site: String,
    user: String,
    is_administrator: bool,
}

impl Shell {
    fn new(call: &Call, lab: &Lab, section: &'static str) -> Result<Self, Failure> {
        let visitor = call.visitor()?;
        Ok(Self {
            section,
            site: lab.cluster.site.name.clone(),
            user: visitor.name,
            is_administrator: visitor.is_administrator,
        })
    }

    fn sections(&self) -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
        SECTIONS.into_iter().filter(|(name, ..)| self.is_administrator || *name != ADMINISTRATION)
    }
}

fn html(page: &impl std::fmt::Display) -> Response {
    respond("text/html; charset=utf-8", page.to_string())
}

fn show(page: impl Template) -> Answer {
    Ok(html(&page))
}

/// Rota's messages begin in lower case, as they follow a command's name.
fn capital(text: &str) -> String {
    let text = printable(text);
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// "GPU 2", or where there are several machines "node1:2".
fn card_name(site: &model::Site, gpu: &model::Gpu) -> String {
    if site.has_many() { site.label(gpu) } else { format!("GPU {}", gpu.index) }
}

/// Of a whole, for a style.
fn percent(part: f64, whole: f64) -> String {
    format!("{:.2}%", if whole > 0.0 { (part / whole * 100.0).clamp(0.0, 100.0) } else { 0.0 })
}

/// The same for a name on every page.
fn hue(name: &str) -> u32 {
    name.bytes().fold(7_u32, |sum, byte| sum.wrapping_mul(137).wrapping_add(byte.into())) % 360
}

#[derive(Template)]
#[template(path = "failure.html")]
struct FailurePage<'a> {
    failure: &'a Failure,
}

pub(crate) fn failure(failure: &Failure) -> Response {
    html(&FailurePage { failure })
}
