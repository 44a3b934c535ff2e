//! Generates the OpenAPI document from the routes, and from the types of their requests and responses.

use std::collections::BTreeMap;

use hyper::Method;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde_json::{Map, Value, json};
use views::json::ErrorResponse;

use crate::response::{ApiResponse, Download, Json};
use crate::route::{Access, ApiDescription, Route};

/// The description of the API, in the format of OpenAPI 3.1.
#[derive(Serialize, JsonSchema)]
pub(crate) struct OpenApiDocument {
    /// The version of the OpenAPI format.
    openapi: &'static str,
    /// The API's title, version and description.
    info: BTreeMap<&'static str, &'static str>,
    /// The credentials that a route needs, unless the route says otherwise.
    security: Vec<Value>,
    /// The operations, by path and then by method.
    paths: BTreeMap<&'static str, Map<String, Value>>,
    /// The paths that the portal serves outside the API.
    #[serde(rename = "x-pages")]
    pages: Vec<&'static str>,
    /// The schemas and the security schemes that the operations refer to.
    components: BTreeMap<&'static str, Value>,
}

impl OpenApiDocument {
    pub fn of(routes: &[Route]) -> Self {
        let mut schemas = SchemaSettings::draft2020_12()
            .for_serialize()
            .with(|settings| settings.definitions_path = "/components/schemas".into())
            .into_generator();
        let mut paths = BTreeMap::<_, Map<_, _>>::new();
        let mut pages = Vec::new();
        for route in routes {
            match &route.api {
                Some(api) => {
                    let method = route.method.as_str().to_lowercase();
                    paths.entry(route.path).or_default().insert(method, operation(route, api, &mut schemas));
                }
                None => pages.push(route.path),
            }
        }
        Self {
            openapi: "3.1.0",
            info: BTreeMap::from([
                ("title", "Rota"),
                ("version", env!("CARGO_PKG_VERSION")),
                (
                    "description",
                    "Create a token on the portal's Profile page. Send it in the header Authorization: \
                     Bearer.",
                ),
            ]),
            security: vec![json!({ "token": [] })],
            paths,
            pages,
            components: BTreeMap::from([
                ("securitySchemes", json!({ "token": { "type": "http", "scheme": "bearer" } })),
                ("schemas", schemas.take_definitions(true).into()),
            ]),
        }
    }
}

/// Returns OpenAPI's `operation` object for one route.
fn operation(route: &Route, api: &ApiDescription, schemas: &mut SchemaGenerator) -> Value {
    let mut parameters = Vec::new();
    let mut body_fields = Map::new();
    for (name, schema) in api.fields() {
        let is_in_path = route.has_path_parameter(name);
        if is_in_path || route.method != Method::POST {
            let place = if is_in_path { "path" } else { "query" };
            let required = api.is_required(name);
            parameters.push(json!({ "name": name, "in": place, "required": required, "schema": schema }));
        } else {
            body_fields.insert(name.into(), schema.clone());
        }
    }
    if route.method != Method::GET && !route.access.is_public() {
        let description = "Any unique text. A second request with the same key is not carried out again.";
        let schema = json!({ "type": "string", "maxLength": protocol::portal::MAX_REQUEST_KEY_BYTES });
        let name = "Idempotency-Key";
        parameters
            .push(json!({ "name": name, "in": "header", "description": description, "schema": schema }));
    }
    let mut operation = json!({
        "operationId": operation_id(route),
        "summary": api.summary,
        "tags": [if route.access == Access::Administrator { "administrators" } else { "everyone" }],
        "parameters": parameters,
        "responses": {
            "200": { "description": "Done", "content": (api.response)(schemas) },
            "default": {
                "description": "The request was refused. The error contains kind, message and hint",
                "content": Json::<ErrorResponse>::content(schemas),
            },
        },
    });
    if route.method == Method::PUT {
        operation["requestBody"] = json!({ "content": Download::content(schemas) });
    } else if !body_fields.is_empty() {
        let required: Vec<&String> = body_fields.keys().filter(|name| api.is_required(name)).collect();
        let schema = json!({
            "type": "object",
            "properties": body_fields,
            "required": required,
            "additionalProperties": false,
        });
        operation["requestBody"] = json!({ "content": { "application/json": { "schema": schema } } });
    }
    if route.access.is_public() {
        operation["security"] = json!([]);
    }
    operation
}

/// Returns a name such as `post_jobs_job_cancel`, which generated clients use for their methods.
fn operation_id(route: &Route) -> String {
    let path = route.path.trim_start_matches("/api/v1").replace(['{', '}'], "").replace(['/', '.'], "_");
    format!("{}{path}", route.method).to_lowercase()
}
