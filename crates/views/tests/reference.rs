//! Generates the tables of `docs/reference/json.md` from the types in `views::json`.

use gpurota_views::json;
use schemars::generate::SchemaSettings;
use schemars::{Schema, SchemaGenerator};
use serde_json::{Map, Value};

/// The page keeps what it has above this line.
const MARK: &str = "<!-- Made from the code: UPDATE_DOCS=1 cargo test reference -->\n";

/// Returns the commands that take `--json`, each with the schema of what it prints.
fn commands(schemas: &mut SchemaGenerator) -> Vec<(&'static str, Schema)> {
    vec![
        ("`run --detach`, `retry`, `workspace start`", schemas.subschema_for::<json::Queued>()),
        ("`run --dry-run`", schemas.subschema_for::<json::DryRun>()),
        ("`show` for one job", schemas.subschema_for::<json::JobDetails>()),
        ("`show` for an array", schemas.subschema_for::<json::ArrayTable>()),
        ("`status`", schemas.subschema_for::<json::Status>()),
        ("`cluster`", schemas.subschema_for::<Vec<json::Machine>>()),
        ("`cluster plan`", schemas.subschema_for::<json::SetupPlan>()),
        ("`jobs`, `wait`, `cancel`, `change`, `extend`", schemas.subschema_for::<Vec<json::Job>>()),
        ("`why`", schemas.subschema_for::<json::JobExplanation>()),
        ("`report`", schemas.subschema_for::<json::JobReport>()),
        ("`usage`", schemas.subschema_for::<json::UsageReport>()),
        ("`simulate`", schemas.subschema_for::<Vec<json::Simulation>>()),
        ("`notebook`, `app start`, `app open`", schemas.subschema_for::<json::AppLink>()),
        ("`app list`", schemas.subschema_for::<json::AppList>()),
        ("`software`", schemas.subschema_for::<json::SoftwareList>()),
        ("`software create`", schemas.subschema_for::<json::NewEnvironment>()),
        ("`workspace`", schemas.subschema_for::<Vec<json::Workspace>>()),
        ("`mount`", schemas.subschema_for::<Vec<json::Mount>>()),
        ("`storage`", schemas.subschema_for::<json::Storage>()),
        ("`storage restore`", schemas.subschema_for::<json::FileHistory>()),
        ("`storage restore --from`", schemas.subschema_for::<json::Restored>()),
        ("`storage snapshots`", schemas.subschema_for::<Vec<json::CodeSnapshot>>()),
        ("`portal token create`", schemas.subschema_for::<json::NewCredential>()),
        ("`portal token`", schemas.subschema_for::<Vec<json::Credential>>()),
        ("`portal`", schemas.subschema_for::<json::SignInLink>()),
        ("`check`", schemas.subschema_for::<json::ScriptCheck>()),
        ("`book`", schemas.subschema_for::<json::Booking>()),
        ("`book` for a series, `bookings` and its verbs", schemas.subschema_for::<Vec<json::Booking>>()),
        ("`bookings import`", schemas.subschema_for::<Vec<json::ImportedEvent>>()),
        ("`bookings rules`", schemas.subschema_for::<Vec<String>>()),
        ("`notices`", schemas.subschema_for::<Vec<json::Notice>>()),
        ("`keys`", schemas.subschema_for::<Vec<json::SshKey>>()),
        ("`people`", schemas.subschema_for::<Vec<json::Person>>()),
        ("`people show`", schemas.subschema_for::<json::Person>()),
        ("`people approve` and the like, for each person", schemas.subschema_for::<json::AccessOutcome>()),
        ("`motd`", schemas.subschema_for::<json::LoginMessage>()),
        ("`doctor`", schemas.subschema_for::<Vec<json::Finding>>()),
        ("`support`", schemas.subschema_for::<json::SupportMessage>()),
        ("`admin policy`", schemas.subschema_for::<json::Policy>()),
        ("`admin log`", schemas.subschema_for::<Vec<json::AuditEntry>>()),
        ("`admin guard`", schemas.subschema_for::<Vec<json::GuardedProcess>>()),
        ("`admin strays`", schemas.subschema_for::<Vec<json::Stray>>()),
        ("`admin outbox`", schemas.subschema_for::<Vec<json::Delivery>>()),
        ("Any command that is refused", schemas.subschema_for::<json::ErrorResponse>()),
    ]
}

fn link(name: &str) -> String {
    format!("[{name}](#{})", name.to_lowercase())
}

/// Returns the words for a schema's type, such as "list of text" or "integer or null".
fn type_name(schema: &Value) -> String {
    if let Some(target) = schema["$ref"].as_str() {
        return link(target.trim_start_matches("#/$defs/"));
    }
    if *schema == Value::Bool(true) {
        return "any value".into();
    }
    if let Some(choices) = schema["anyOf"].as_array() {
        return choices.iter().map(type_name).collect::<Vec<_>>().join(" or ");
    }
    let kinds = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    let names = kinds.iter().map(|kind| match kind.as_str().expect("every field has a type") {
        "array" => format!("list of {}", type_name(&schema["items"])),
        "object" => format!("map of {}", type_name(&schema["additionalProperties"])),
        "string" if schema["format"] == "date-time" => "time".into(),
        "string" => "text".into(),
        other => other.into(),
    });
    names.collect::<Vec<_>>().join(" or ")
}

fn description(schema: &Value, name: &str) -> String {
    let text = schema["description"].as_str().unwrap_or_else(|| panic!("{name} has no doc comment"));
    text.replace('\n', " ")
}

fn fields(schema: &Value) -> &Map<String, Value> {
    schema["properties"].as_object().expect("every named type is an object")
}

/// Returns the section about one type. If most of its fields are those of another type, only the added fields
/// are listed.
fn section(name: &str, types: &Map<String, Value>) -> String {
    let own_fields = fields(&types[name]);
    let base = types.iter().find(|(other, schema)| {
        *other != name
            && fields(schema).len() * 2 > own_fields.len()
            && fields(schema).iter().all(|(field, schema)| own_fields.get(field) == Some(schema))
    });
    let mut text = format!("\n## {name}\n\n{}", description(&types[name], name));
    if let Some((base, _)) = base {
        text += &format!(" It has the fields of {}, and these.", link(base));
    }
    text += "\n\n| Field | Type | Meaning |\n| --- | --- | --- |\n";
    for (field, schema) in own_fields {
        if base.is_none_or(|(_, base)| !fields(base).contains_key(field)) {
            text += &format!("| `{field}` | {} | {} |\n", type_name(schema), description(schema, field));
        }
    }
    text
}

#[test]
fn the_reference_has_every_field() {
    let mut schemas = SchemaSettings::draft2020_12().for_serialize().into_generator();
    let mut tables = String::from("\n| Command | With `--json` it prints |\n| --- | --- |\n");
    for (command, schema) in commands(&mut schemas) {
        tables += &format!("| {command} | {} |\n", type_name(schema.as_value()));
    }
    for name in schemas.definitions().keys() {
        tables += &section(name, schemas.definitions());
    }

    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference/json.md");
    let page = std::fs::read_to_string(path).unwrap();
    let current = format!("{}{MARK}{tables}", page.split_once(MARK).unwrap().0);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &current).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == current, "json.md is out of date: {MARK}");
}
