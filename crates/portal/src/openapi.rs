//! The API's description, made from the table of routes.

use hyper::Method;
use serde_json::{Map, Value, json};

use crate::call::{Answer, Call, json};
use crate::route::{Access, Route};
use crate::routes::ROUTES;

/// Each with its fields by type. Any may be null.
#[rustfmt::skip]
const SCHEMAS: [(&str, &[(&str, &str)]); 20] = [
    ("Object", &[]),
    ("Error", &[("object", "error")]),
    ("Session", &[("string", "key url")]),
    ("Redirect", &[("string", "url binding")]),
    ("Person", &[("string", "user"), ("integer", "uid"), ("boolean", "administrator")]),
    ("Pass", &[("integer", "id"), ("string", "kind label secret"), ("time", "made expires")]),
    ("Notice", &[("time", "at"), ("string", "topic subject body")]),
    ("Key", &[("string", "fingerprint type comment key"), ("time", "added")]),
    ("Access", &[
        ("string", "user name email state detail affiliation sponsor purpose"), ("integer", "uid"), ("time", "until"),
        ("array", "accounts machines partitions manages"), ("boolean", "administrator"),
    ]),
    ("Outcome", &[("boolean", "done"), ("array", "lines refused steps problems")]),
    ("Plea", &[("string", "text"), ("boolean", "sent")]),
    ("Queued", &[("integer", "job")]),
    ("Link", &[("string", "url"), ("boolean", "ended")]),
    ("Preview", &[("string", "summary script"), ("array", "warnings"), ("object", "refusal")]),
    ("Script", &[("string", "script"), ("array", "arguments")]),
    ("Log", &[("string", "text"), ("integer", "from next size"), ("boolean", "ended")]),
    ("Folder", &[("string", "path"), ("array", "entries"), ("boolean", "is_cut")]),
    ("Entry", &[("integer", "id"), ("time", "at"), ("string", "by what reason"), ("boolean", "stands")]),
    ("Job", &[
        ("integer", "id cpus memory_mib gpus shards time_limit_seconds place restarts exit_status peak_memory_bytes"),
        ("string", "label name user account partition state reason detail qos reservation work_dir log command"),
        ("time", "submitted expected_start started ended"), ("number", "cpu_seconds"), ("boolean", "borrowed"),
        ("object", "array suggestion used samples"), ("array", "nodes software cards lines directives remarks"),
    ]),
    ("Booking", &[
        ("integer", "id series cpus memory_mib"), ("string", "reservation holder made_by state node note"), ("time", "from until"),
        ("array", "users cards"), ("object", "enforced guarantee"),
    ]),
];

fn schema(fields: &[(&str, &str)]) -> Value {
    let of = |kind: &str| {
        if kind == "time" {
            json!({ "type": ["string", "null"], "format": "date-time" })
        } else {
            json!({ "type": [kind, "null"] })
        }
    };
    let properties =
        fields.iter().flat_map(|(kind, names)| names.split(' ').map(|name| (name.to_owned(), of(kind))));
    json!({ "type": "object", "properties": properties.collect::<Map<_, _>>() })
}

fn content(returns: &str) -> Value {
    let named = |name: &str| json!({ "$ref": format!("#/components/schemas/{name}") });
    match returns.strip_prefix('[') {
        _ if returns == "bytes" => json!({ "application/octet-stream": {} }),
        Some(each) => {
            json!({ "application/json": { "schema": { "type": "array", "items": named(each.trim_end_matches(']')) } } })
        }
        None => json!({ "application/json": { "schema": named(returns) } }),
    }
}

fn operation(route: &Route) -> Value {
    let fields = || {
        route.field_names().zip(route.fields).map(|(name, (marked, meaning))| (name, marked.ends_with('!'), json!({ "type": if marked.ends_with('?') { "boolean" } else { "string" }, "description": meaning })))
    };
    let in_path = route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let in_path = in_path
        .map(|name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } }));
    let in_query = fields().filter(|_| route.method != Method::POST).map(|(name, required, schema)| json!({ "name": name, "in": "query", "required": required, "schema": schema }));
    let mut operation = json!({
        "operationId": format!("{}{}", route.method, route.path.trim_start_matches("/api/v1")).to_lowercase().replace(['{', '}'], "").replace(['/', '.'], "_"),
        "summary": route.summary,
        "tags": [if route.access == Access::Administrator { "administrators" } else { "everyone" }],
        "parameters": in_path.chain(in_query).collect::<Value>(),
        "responses": {
            "200": { "description": "Done", "content": content(route.returns) },
            "default": { "description": "Refused. The error has kind, message and hint", "content": content("Error") },
        },
    });
    if route.method == Method::PUT {
        operation["requestBody"] = json!({ "content": content("bytes") });
    } else if route.method == Method::POST && !route.fields.is_empty() {
        let (required, properties): (Vec<_>, Map<_, _>) = fields()
            .map(|(name, required, schema)| (required.then_some(name), (name.to_owned(), schema)))
            .unzip();
        let schema = json!({ "type": "object", "properties": properties, "required": required.into_iter().flatten().collect::<Value>(), "additionalProperties": false });
        operation["requestBody"] = json!({ "content": { "application/json": { "schema": schema } } });
    }
    if matches!(route.access, Access::Anyone | Access::Attempt) {
        operation["security"] = json!([]);
    }
    operation
}

pub(crate) fn describe(_: &mut Call) -> Answer {
    let mut paths = json!({});
    for route in ROUTES.iter().filter(|route| route.is_api()) {
        paths[route.path][route.method.as_str().to_lowercase()] = operation(route);
    }
    json(json!({
        "openapi": "3.1.0",
        "info": { "title": "Rota", "version": env!("CARGO_PKG_VERSION"), "description": "Make a token on your account's page, and send it as Authorization: Bearer." },
        "security": [{ "token": [] }],
        "paths": paths,
        "x-pages": ROUTES.iter().filter(|route| !route.is_api()).map(|route| route.path).collect::<Value>(),
        "components": {
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            "schemas": SCHEMAS.iter().map(|(name, fields)| ((*name).to_owned(), schema(fields))).collect::<Map<_, _>>(),
        },
    }))
}
