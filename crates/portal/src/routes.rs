//! The table of every route, with who may use it.
//!
//! The router and the OpenAPI document are both made from this table, so neither can lack a route. The types
//! of a route's request and response are those in its handler's signature.

use std::sync::LazyLock;

use hyper::Method;
use views::request::NoFields;

use crate::api::{
    account, admin, apps, booking_changes, bookings, files, job_actions, job_form, jobs, people, site,
    software, storage, submit,
};
use crate::context::RequestContext;
use crate::openapi::OpenApiDocument;
use crate::pages;
use crate::response::{Json, JsonResult};
use crate::route::Access::{self, Administrator, Anyone, Cookie, RateLimited, User};
use crate::route::{Endpoint, Route};

pub(crate) static ROUTES: LazyLock<Vec<Route>> = LazyLock::new(|| {
    let groups = [
        page_routes(),
        account_routes(),
        people_routes(),
        site_routes(),
        job_routes(),
        booking_routes(),
        app_routes(),
        file_routes(),
        software_routes(),
        admin_routes(),
    ];
    groups.into_iter().flatten().collect()
});

fn get(path: &'static str, access: Access, summary: &'static str) -> Endpoint {
    Endpoint { method: Method::GET, path, access, summary }
}

fn post(path: &'static str, access: Access, summary: &'static str) -> Endpoint {
    Endpoint { method: Method::POST, path, access, summary }
}

fn put(path: &'static str, access: Access, summary: &'static str) -> Endpoint {
    Endpoint { method: Method::PUT, path, access, summary }
}

fn delete(path: &'static str, access: Access, summary: &'static str) -> Endpoint {
    Endpoint { method: Method::DELETE, path, access, summary }
}

fn page_routes() -> Vec<Route> {
    vec![
        Route::page("/", Cookie, pages::now::page),
        Route::page("/calendar", Cookie, pages::calendar::page),
        Route::page("/calendar/rota.ics", Cookie, pages::calendar::download),
        Route::page("/jobs", Cookie, pages::jobs::page),
        Route::page("/jobs/new", Cookie, pages::submit::page),
        Route::page("/jobs/{job}", Cookie, pages::job::page),
        Route::page("/apps", Cookie, pages::apps::page),
        Route::page("/apps/{job}", Cookie, pages::apps::opening_page),
        Route::page("/files", Cookie, pages::files::page),
        Route::page("/files/view", Cookie, pages::files::viewer_page),
        Route::page("/software", Cookie, pages::software::page),
        Route::page("/storage", Cookie, pages::storage::page),
        Route::page("/usage", Cookie, pages::usage::page),
        Route::page("/usage/export", Cookie, pages::usage::export),
        Route::page("/usage/statements", Cookie, pages::accounting::statements),
        Route::page("/usage/statements/export", Cookie, pages::accounting::export_statements),
        Route::page("/usage/waste", Cookie, pages::accounting::waste),
        Route::page("/people", Cookie, pages::people::page),
        Route::page("/guide", Cookie, pages::guide::page),
        Route::page("/account", Cookie, pages::account::page),
        Route::page("/admin", Cookie, pages::admin::page),
        Route::page("/parts/notices", User, pages::now::notices_part),
        Route::page("/parts/tasks", User, pages::array::tasks_part),
        Route::page("/parts/shares", User, pages::apps::shares_part),
        Route::page("/parts/apps", User, pages::apps::catalogue_part),
        Route::page("/parts/files", User, pages::files::listing_part),
        Route::page("/parts/software", User, pages::software::catalogue_part),
        Route::page("/parts/attempts", User, pages::software::attempts_part),
        Route::page("/parts/workspaces", User, pages::software::workspaces_part),
        Route::page("/parts/mounts", User, pages::software::mounts_part),
        Route::page("/parts/choices", User, pages::software::choices_part),
        Route::page("/parts/storage", User, pages::storage::quotas_part),
        Route::page("/parts/versions", User, pages::storage::versions_part),
        Route::page("/parts/account", User, pages::account::credentials_part),
        Route::page("/parts/keys", User, pages::account::keys_part),
        Route::page("/parts/people", User, pages::people::people_part),
        Route::page("/parts/people-forms", User, pages::people::forms_part),
        Route::page("/parts/announcements", Administrator, pages::admin::announcements_part),
        Route::page("/parts/admin", Administrator, pages::admin::records_part),
        Route::page("/signin", Anyone, pages::signin::page),
        Route::page("/signin/link", RateLimited, pages::signin::link_page),
        Route::page("/signin/oidc", Anyone, pages::signin::oidc_page),
        Route::page("/join", Anyone, pages::people::join_page),
        Route::page("/feed/{token}/rota.ics", Anyone, pages::calendar::feed),
        Route::page("/download/{ticket}", Anyone, pages::files::download),
        Route::page("/assets/{version}/{name}", Anyone, pages::assets::serve),
    ]
}

fn account_routes() -> Vec<Route> {
    vec![
        post("/api/v1/session/link", RateLimited, "Sign in with the token of a sign-in link")
            .handle(account::sign_in_by_link),
        post("/api/v1/session/mail", RateLimited, "Send a sign-in link by email").handle(account::mail_link),
        post("/api/v1/session/oidc/begin", RateLimited, "Start signing in through the OpenID provider")
            .handle(account::begin_oidc),
        post("/api/v1/session/oidc/finish", RateLimited, "Finish signing in through the OpenID provider")
            .handle(account::finish_oidc),
        post("/api/v1/session/oidc/link", User, "Start linking your login at the OpenID provider")
            .handle(account::begin_oidc),
        delete("/api/v1/session", User, "Revoke the session or token that this request uses")
            .handle(account::sign_out),
        get("/api/v1/me", User, "Show who you are").handle(account::current_user),
        get("/api/v1/notices", User, "List your 20 latest notices").handle(account::list_notices),
        get("/api/v1/passes", User, "List your sessions, tokens, calendar feeds and linked logins")
            .handle(account::list_credentials),
        post("/api/v1/passes", User, "Create a token, and show its secret once")
            .handle(account::issue_credential),
        delete("/api/v1/passes/{id}", User, "Revoke a session, token, calendar feed or linked login")
            .handle(account::revoke_credential),
    ]
}

fn people_routes() -> Vec<Route> {
    vec![
        post("/api/v1/access", RateLimited, "Ask for access, or accept an invitation").handle(people::apply),
        post("/api/v1/access/renewal", User, "Ask to extend your access").handle(people::ask_for_renewal),
        get("/api/v1/keys", User, "List your public SSH keys").handle(people::list_keys),
        post("/api/v1/keys", User, "Add public SSH keys").handle(people::add_keys),
        post("/api/v1/keys/remove", User, "Remove a public SSH key").handle(people::remove_key),
        get("/api/v1/people", User, "List the people whose access you manage").handle(people::list),
        post("/api/v1/people", User, "Invite someone, or give a user access").handle(people::add),
        post("/api/v1/people/decisions", User, "Approve, change or end someone's access")
            .handle(people::decide),
        post("/api/v1/people/import", User, "Give access to everyone on a course list")
            .handle(people::import_course),
        post("/api/v1/people/import/preview", User, "Show what importing a course list would do")
            .handle(people::preview_course),
    ]
}

fn site_routes() -> Vec<Route> {
    vec![
        get("/api/v1/openapi.json", Anyone, "Get this description of the API").handle(describe_api),
        get("/api/v1/status", User, "Show the machines and their GPUs").handle(site::status),
        get("/api/v1/usage", User, "Show booked, allocated and used GPU hours").handle(site::export_usage),
        get("/api/v1/usage/waste", User, "Show who has the most unused GPU hours").handle(site::waste),
        get("/api/v1/statements", User, "Show what accounts were charged in a month")
            .handle(site::statements),
        get("/api/v1/budgets", User, "Show the remaining GPU hours of budgets").handle(site::budgets),
        get("/api/v1/policy", User, "Show the accounts, shares and limits").handle(site::policy),
    ]
}

fn job_routes() -> Vec<Route> {
    vec![
        get("/api/v1/jobs", User, "List the queue, and the 50 latest jobs that ended").handle(jobs::list),
        post("/api/v1/jobs", User, "Submit a job, with your login shell's environment")
            .handle(submit::submit),
        post("/api/v1/run", User, "Submit a command or a sweep, as `rota run` does").handle(submit::run),
        post("/api/v1/run/preview", User, "Preview a command's tasks and expected start")
            .preview(submit::preview_run),
        post("/api/v1/jobs/preview", User, "Preview a job's script and expected start")
            .preview(submit::preview),
        get("/api/v1/jobs/{job}", User, "Show a job, and why it is waiting or why it ended")
            .handle(jobs::explain),
        get("/api/v1/jobs/{job}/report", User, "Show a job, and what it used").handle(jobs::report),
        get("/api/v1/jobs/{job}/script", User, "Show the program that a job runs").handle(jobs::script),
        get("/api/v1/jobs/{job}/form", User, "Get the form fields for submitting a copy of a job")
            .handle(job_form::fields),
        get("/api/v1/jobs/{job}/tasks", User, "List one page of an array's tasks, with their results")
            .handle(jobs::list_tasks),
        get("/api/v1/jobs/{job}/log", User, "Read up to 64 kB of a job's log").handle(jobs::read_log),
        post("/api/v1/jobs/{job}/cancel", User, "Cancel a job, or stop an app").handle(job_actions::cancel),
        post("/api/v1/jobs/{job}/hold", User, "Hold a waiting job, so that it does not start")
            .handle(job_actions::hold),
        post("/api/v1/jobs/{job}/requeue", User, "Stop a job, and put it back in the queue")
            .handle(job_actions::requeue),
        post("/api/v1/jobs/{job}/yield", User, "Ask a job to save its work and go to the back of the queue")
            .handle(job_actions::yield_gpus),
        post("/api/v1/jobs/{job}/unblock", User, "Let a job start without waiting for other jobs")
            .handle(job_actions::unblock),
        post("/api/v1/jobs/{job}/release", User, "Release a held job").handle(job_actions::release),
        post("/api/v1/jobs/{job}/extend", User, "Extend a job's time limit, if this delays nobody")
            .handle(job_actions::extend),
        post("/api/v1/jobs/{job}/hasten", User, "Apply the suggested change, so that a job starts sooner")
            .handle(job_actions::apply_suggestion),
        post("/api/v1/jobs/{job}/support", User, "Preview or send a request for help with a job")
            .handle(job_actions::ask_for_support),
        post("/api/v1/jobs/{job}/retry", User, "Submit an ended job again").handle(job_actions::retry),
    ]
}

fn booking_routes() -> Vec<Route> {
    vec![
        get("/api/v1/bookings", User, "List all current and future bookings").handle(bookings::list),
        post("/api/v1/bookings", User, "Create a booking").handle(bookings::book),
        post("/api/v1/bookings/preview", User, "Preview a booking, or show the booking rule that it breaks")
            .preview(bookings::preview),
        post("/api/v1/bookings/{id}/change", User, "Change a booking's times, GPUs or note")
            .handle(booking_changes::change),
        post("/api/v1/bookings/{id}/extend", User, "Extend a booking").handle(booking_changes::extend),
        post("/api/v1/bookings/{id}/give", User, "Give a booking to someone else")
            .handle(booking_changes::give),
        post("/api/v1/bookings/{id}/release", User, "End or cancel a booking")
            .handle(booking_changes::release),
        post("/api/v1/bookings/{id}/reclaim", User, "Take back booked GPUs from the jobs that borrowed them")
            .handle(booking_changes::reclaim),
    ]
}

fn app_routes() -> Vec<Route> {
    vec![
        get("/api/v1/apps", User, "List your apps, and the apps that can be started").handle(apps::list),
        post("/api/v1/apps", User, "Start an app, or return your app with the same settings")
            .handle(apps::start),
        post("/api/v1/apps/{job}/share", User, "Let a colleague open your app").handle(apps::share),
        post(
            "/api/v1/apps/{job}/unshare",
            User,
            "Stop sharing an app, and close the colleague's connections",
        )
        .handle(apps::unshare),
        post(
            "/api/v1/apps/{job}/link",
            User,
            "Wait up to 20 seconds for an app to be ready, and get its link",
        )
        .handle(apps::link),
    ]
}

fn file_routes() -> Vec<Route> {
    vec![
        get("/api/v1/files", User, "List a folder").handle(files::list_folder),
        post("/api/v1/files/folders", User, "Create a folder").handle(files::make_folder),
        post("/api/v1/files/move", User, "Move or rename a file or a folder").handle(files::move_file),
        post("/api/v1/files/remove", User, "Delete a file, or a folder and everything in it")
            .handle(files::remove),
        get("/api/v1/files/text", User, "Read a text file").handle(files::read_text),
        post("/api/v1/files/text", User, "Save a text file, unless it has changed since it was read")
            .handle(files::write_text),
        get("/api/v1/files/content", User, "Download a file").handle(files::download),
        put("/api/v1/files/content", User, "Upload the request's body as a file").handle(files::upload),
        post("/api/v1/downloads", User, "Get a one-time link to download a file, a log or a table")
            .handle(files::prepare_download),
        get("/api/v1/storage", User, "Show your quotas").handle(storage::show),
        post("/api/v1/storage/clear", User, "Clear a cache").handle(storage::clear_cache),
        get("/api/v1/storage/versions", User, "List a path's versions in the snapshots")
            .handle(storage::list_versions),
        post("/api/v1/storage/restore", User, "Restore a version from a snapshot").handle(storage::restore),
        get("/api/v1/mounts", User, "List your remote folders").handle(storage::list_mounts),
        post("/api/v1/mounts", User, "Test the connection to a remote folder, and add it")
            .handle(storage::add_mount),
        post("/api/v1/mounts/remove", User, "Remove a remote folder from your list")
            .handle(storage::remove_mount),
    ]
}

fn software_routes() -> Vec<Route> {
    vec![
        get("/api/v1/software", User, "List the modules and environments").handle(software::list),
        post("/api/v1/software", User, "Create an environment").handle(software::create_environment),
        post("/api/v1/software/remove", User, "Remove one of your environments")
            .handle(software::remove_environment),
        get(
            "/api/v1/software/attempts",
            User,
            "List the environments and workspaces that are being created or have failed",
        )
        .handle(software::list_attempts),
        post("/api/v1/software/dismiss", User, "Dismiss the error of a failed environment or workspace")
            .handle(software::dismiss_attempt),
        get("/api/v1/workspaces", User, "List your workspaces").handle(software::list_workspaces),
        post("/api/v1/workspaces", User, "Create a workspace").handle(software::create_workspace),
        post("/api/v1/workspaces/stop", User, "Stop the shells and apps in a workspace")
            .handle(software::stop_workspace),
        post("/api/v1/workspaces/remove", User, "Delete a workspace").handle(software::remove_workspace),
    ]
}

fn admin_routes() -> Vec<Route> {
    vec![
        get("/api/v1/admin/log", Administrator, "List the entries of the audit log").handle(admin::audit_log),
        get("/api/v1/admin/outbox", Administrator, "List the latest deliveries of notices")
            .handle(admin::outbox),
        get(
            "/api/v1/admin/strays",
            Administrator,
            "List the GPU processes that ran without permission in the last 30 days",
        )
        .handle(admin::strays),
        post("/api/v1/admin/suspend", Administrator, "Take GPUs out of service").handle(admin::suspend),
        post(
            "/api/v1/admin/resume",
            Administrator,
            "Put GPUs back in service, or end maintenance and resume the queue",
        )
        .handle(admin::resume),
        post("/api/v1/admin/maintenance", Administrator, "Schedule maintenance")
            .handle(admin::schedule_maintenance),
        post("/api/v1/admin/limits", Administrator, "Set a limit, or add an exception")
            .handle(admin::set_limit),
        post("/api/v1/admin/announcements", Administrator, "Show a message to everyone")
            .handle(admin::announce),
        post("/api/v1/admin/log/{id}/undo", Administrator, "Undo a change").handle(admin::undo),
    ]
}

fn describe_api(_: &mut RequestContext, _: NoFields) -> JsonResult<OpenApiDocument> {
    Ok(Json(OpenApiDocument::of(&ROUTES)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_parameter_of_a_path_is_a_required_field_of_the_request() {
        for route in ROUTES.iter() {
            let Some(api) = &route.api else { continue };
            for name in route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')) {
                assert!(api.is_required(name), "{} does not read {name}", route.path);
                assert!(!route.field_names().unwrap().contains(&name), "{} takes {name} twice", route.path);
            }
        }
    }

    #[test]
    fn every_field_of_every_request_and_response_is_described() {
        for route in ROUTES.iter() {
            for (name, schema) in route.api.iter().flat_map(|api| api.fields()) {
                assert!(schema["description"].is_string(), "{name} of {}", route.path);
            }
        }
        let document = views::json::to_value(&OpenApiDocument::of(&ROUTES));
        for (name, schema) in document["components"]["schemas"].as_object().unwrap() {
            let Some(fields) = schema["properties"].as_object() else {
                assert_eq!(schema["additionalProperties"], false, "{name} could be any object");
                continue;
            };
            for (field, schema) in fields {
                assert!(schema["description"].is_string(), "{field} of {name}");
            }
        }
    }
}
