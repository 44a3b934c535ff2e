//! The HTML pages. Each handler gathers plain values for its template, which escapes them.
//!
//! A page shows only what any user of the machine can see, since a cookie alone is enough to get it. Private
//! content comes in parts, under `/parts/`, which the page's script fetches with the session's key.

pub(crate) mod account;
pub(crate) mod accounting;
pub(crate) mod admin;
pub(crate) mod apps;
pub(crate) mod array;
pub(crate) mod assets;
mod booking_row;
pub(crate) mod calendar;
pub(crate) mod files;
mod gpu_tile;
pub(crate) mod guide;
pub(crate) mod job;
mod job_details;
pub(crate) mod jobs;
pub(crate) mod now;
pub(crate) mod people;
mod rows;
pub(crate) mod signin;
pub(crate) mod software;
pub(crate) mod storage;
pub(crate) mod submit;
mod timeline;
pub(crate) mod usage;

use askama::Template;
use axum::response::Response;
use model::Failure;
use model::text::printable;

use views::words::capitalise;

use crate::context::{RequestContext, SiteSnapshot};
use crate::response::respond;

/// The result of a page's handler.
pub(crate) type PageResult = Result<Response, Failure>;

/// One entry of the navigation bar.
struct Section {
    name: &'static str,
    path: &'static str,
    /// The outline of the entry's icon, as an SVG path.
    icon: &'static str,
}

const SECTIONS: [Section; 11] = [
    Section { name: "Now", path: "/", icon: "M3 12h4l3-7 4 14 3-7h4" },
    Section { name: "Calendar", path: "/calendar", icon: "M4 6h16v14H4zM4 11h16M8 3v4M16 3v4" },
    Section { name: "Jobs", path: "/jobs", icon: "M9 6h11M9 12h11M9 18h11M4 6h1M4 12h1M4 18h1" },
    Section { name: "Apps", path: "/apps", icon: "M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM14 14h6v6h-6z" },
    Section {
        name: "Software",
        path: "/software",
        icon: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
    },
    Section { name: "Files", path: "/files", icon: "M3 5h6l2 3h10v11H3z" },
    Section { name: "Storage", path: "/storage", icon: "M4 4h16v7H4zM4 13h16v7H4zM8 7.5h1M8 16.5h1" },
    Section { name: "Usage", path: "/usage", icon: "M5 20v-7M12 20V4M19 20V9" },
    Section {
        name: "People",
        path: "/people",
        icon: "M12 8a3 3 0 1 1-6 0 3 3 0 0 1 6 0M3 20c0-7 12-7 12 0M16 5a3 3 0 0 1 0 6M18 15c2 1 3 3 3 5",
    },
    Section { name: "Guide", path: "/guide", icon: "M12 7L9 5H3v13h6l3 2 3-2h6V5h-6zv13" },
    Section { name: ADMINISTRATION, path: "/admin", icon: "M12 3l8 3v6c0 4-3 7-8 9-5-2-8-5-8-9V6z" },
];
const ADMINISTRATION: &str = "Administration";

/// Whether this process serves the demo. Every page says so, also a page that knows nothing else of the site.
pub(crate) static IS_DEMO: std::sync::OnceLock<bool> = std::sync::OnceLock::new();

fn is_demo() -> bool {
    IS_DEMO.get() == Some(&true)
}

/// The values for `layout.html`, which surrounds every page of a visitor who has signed in.
struct Layout {
    /// The name of the section that the page belongs to.
    section: &'static str,
    site: String,
    user: String,
    is_administrator: bool,
    announcements: Vec<String>,
}

impl Layout {
    fn new(
        context: &RequestContext,
        snapshot: &SiteSnapshot,
        section: &'static str,
    ) -> Result<Self, Failure> {
        let visitor = context.visitor()?;
        Ok(Self {
            section,
            site: snapshot.cluster.site.name.clone(),
            user: visitor.name,
            is_administrator: visitor.is_administrator,
            announcements: snapshot
                .cluster
                .announcements(snapshot.wall.now)
                .map(|text| printable(text).into())
                .collect(),
        })
    }

    /// Returns the entries of the navigation bar that this visitor sees.
    fn sections(&self) -> impl Iterator<Item = &'static Section> {
        SECTIONS.iter().filter(|section| self.is_administrator || section.name != ADMINISTRATION)
    }
}

fn html(page: &impl Template) -> Response {
    respond("text/html; charset=utf-8", page.to_string())
}

fn render(page: impl Template) -> PageResult {
    Ok(html(&page))
}

/// Returns a message as HTML, in which what is between backticks is marked as code.
fn prose(text: &str) -> String {
    let Ok(escaped) = askama::filters::escape(text, askama::filters::Html);
    let escaped = escaped.to_string();
    let parts: Vec<&str> = escaped.split('`').collect();
    let mark = |(position, part): (usize, &&str)| match position % 2 {
        1 if position + 1 < parts.len() => format!("<code>{part}</code>"),
        1 => format!("`{part}"),
        _ => part.to_string(),
    };
    parts.iter().enumerate().map(mark).collect()
}

/// Does the same as [`prose`], and gives the message a capital first letter.
fn sentence(text: &str) -> String {
    prose(&capitalise(text))
}

/// Returns the address of the page that lists this folder.
fn folder_link(path: &str) -> String {
    format!("/files?path={}", crate::response::url_encode(path))
}

/// Returns a name such as "GPU 2", or such as "node1:2" if the site has several machines.
fn gpu_name(site: &model::Site, gpu: &model::Gpu) -> String {
    if site.has_many_nodes() { site.gpu_label(gpu) } else { format!("GPU {}", gpu.index) }
}

/// Returns `part` as a percentage of `whole`, between 0% and 100%, for use in CSS.
fn percent(part: f64, whole: f64) -> String {
    format!("{:.2}%", if whole > 0.0 { (part / whole * 100.0).clamp(0.0, 100.0) } else { 0.0 })
}

/// Returns the hue of an avatar, in degrees. A name gets the same hue on every page.
fn hue(name: &str) -> u32 {
    name.bytes().fold(7_u32, |sum, byte| sum.wrapping_mul(137).wrapping_add(byte.into())) % 360
}

#[derive(Template)]
#[template(path = "failure.html")]
struct FailurePage<'a> {
    failure: &'a Failure,
}

/// Renders the page that says why a request failed.
pub(crate) fn failure_page(failure: &Failure) -> Response {
    html(&FailurePage { failure })
}
