//! Builds a router and its `/openapi.json` with the same calls, so that the two cannot differ. The
//! document is written from the tables that check queries and from the types of the answers.
//!
//! `schemars` writes the schemas, and this file only lists the operations. The libraries for that
//! would need a second schema derive on every type: `aide` 0.15, its last stable release, depends
//! on `schemars` 0.9 where we use 1, and `utoipa-axum` 0.3 has a derive of its own. Each also adds
//! 5 crates.

use axum::{
    Router,
    handler::Handler,
    http::{HeaderMap, HeaderValue, Method},
    routing::{get, on},
};
use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, json_schema};
use serde_json::{Map, Value, json};

use super::{
    problem::{self, Details},
    query::{Parameter, Values},
    representation::Representation,
};

pub const JSON: &str = "application/json";

type Describe = fn(&mut SchemaGenerator) -> Schema;

pub struct Operation {
    method: Method,
    path: String,
    id: &'static str,
    summary: &'static str,
    query: &'static [Parameter],
    request: Option<(&'static str, Describe)>,
    answer: (&'static str, Describe),
    /// The name of a security scheme, and whether a request may do without it.
    security: Option<(&'static str, bool)>,
}

impl Operation {
    /// Returns an operation that answers with plain text, unless `answers` or `answers_text` is
    /// called.
    pub fn new(
        method: Method,
        path: impl Into<String>,
        id: &'static str,
        summary: &'static str,
    ) -> Self {
        let answer: (_, Describe) = ("text/plain", SchemaGenerator::subschema_for::<String>);
        Self {
            method,
            path: path.into(),
            id,
            summary,
            query: &[],
            request: None,
            answer,
            security: None,
        }
    }

    pub fn get(path: impl Into<String>, id: &'static str, summary: &'static str) -> Self {
        Self::new(Method::GET, path, id, summary)
    }

    pub fn query(self, query: &'static [Parameter]) -> Self {
        let takes_token = query.iter().any(|parameter| parameter.name == "token");
        Self {
            query,
            security: self.security.or(takes_token.then_some(("token", true))),
            ..self
        }
    }

    pub fn takes<T: JsonSchema>(self) -> Self {
        Self {
            request: Some((JSON, SchemaGenerator::subschema_for::<T>)),
            ..self
        }
    }

    pub fn takes_text(self, media_type: &'static str) -> Self {
        Self {
            request: Some((media_type, SchemaGenerator::subschema_for::<String>)),
            ..self
        }
    }

    pub fn answers<T: JsonSchema>(self) -> Self {
        Self {
            answer: (JSON, SchemaGenerator::subschema_for::<T>),
            ..self
        }
    }

    pub fn answers_text(self, media_type: &'static str) -> Self {
        Self {
            answer: (media_type, self.answer.1),
            ..self
        }
    }

    pub fn needs(self, scheme: &'static str) -> Self {
        Self {
            security: Some((scheme, false)),
            ..self
        }
    }
}

pub struct Routes<S> {
    router: Router<S>,
    paths: Map<String, Value>,
    /// Answers and requests have separate generators, because a field that a request may omit can
    /// still be in every answer.
    answers: SchemaGenerator,
    requests: SchemaGenerator,
}

impl<S: Clone + Send + Sync + 'static> Routes<S> {
    pub fn new() -> Self {
        let settings = SchemaSettings::draft2020_12()
            .with(|settings| settings.definitions_path = "/components/schemas".into());
        let requests = settings
            .clone()
            .with(|settings| settings.inline_subschemas = true)
            .into_generator();
        Self {
            router: Router::new(),
            paths: Map::new(),
            answers: settings.for_serialize().into_generator(),
            requests,
        }
    }

    pub fn add<T: 'static>(mut self, operation: Operation, handler: impl Handler<T, S>) -> Self {
        let Operation {
            method,
            path,
            id,
            summary,
            query,
            request,
            answer: (media_type, answer),
            security,
        } = operation;
        let in_path = path
            .split('/')
            .filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
        let parameters: Vec<_> = in_path
            .map(path_parameter)
            .chain(query.iter().map(query_parameter))
            .collect();
        let mut described = json!({
            "operationId": id,
            "summary": summary,
            "parameters": parameters,
            "responses": {
                "200": { "description": summary, "content": { media_type: { "schema": answer(&mut self.answers) } } },
                "default": {
                    "description": "A problem whose `detail` names the cause",
                    "content": { problem::MEDIA_TYPE: { "schema": self.answers.subschema_for::<Details>() } },
                },
            },
        });
        if let Some((media_type, request)) = request {
            described["requestBody"] = json!({ "required": true, "content": { media_type: { "schema": request(&mut self.requests) } } });
        }
        if let Some((scheme, is_optional)) = security {
            // An empty requirement means that a request may come without credentials.
            described["security"] = if is_optional {
                json!([{}, { scheme: [] }])
            } else {
                json!([{ scheme: [] }])
            };
        }
        self.paths.entry(&path).or_insert(Value::Null)[method.as_str().to_lowercase()] = described;
        self.router = self.router.route(
            &path,
            on(
                method.try_into().expect("the method is a usual one"),
                handler,
            ),
        );
        self
    }

    /// Returns the router, with `/openapi.json` added. `schemes` describes the security schemes
    /// that the operations name.
    pub fn finish(mut self, title: &str, schemes: Value) -> Router<S> {
        let document = json!({
            "openapi": "3.1.0",
            "info": { "title": title, "version": env!("CARGO_PKG_VERSION"), "license": { "name": "MIT", "identifier": "MIT" } },
            "paths": self.paths,
            "components": { "schemas": self.answers.take_definitions(true), "securitySchemes": schemes },
        });
        let file = std::sync::Arc::new(Representation::of_file(JSON, format!("{document:#}\n")));
        let serve = async move |request: HeaderMap| {
            file.respond(&request, HeaderValue::from_static("public, max-age=60"))
        };
        self.router.route("/openapi.json", get(serve))
    }
}

fn path_parameter(name: &str) -> Value {
    let a_name =
        json_schema!({ "type": "string", "pattern": "^[A-Za-z0-9_-][A-Za-z0-9_.-]{0,63}$" });
    let (about, schema) = match name {
        "game" | "mode" => ("A board's id is GAME/MODE.", a_name),
        "season" => ("`current`, or a season's id.", a_name),
        "revision" => (
            "From 1, or 0 for provisional standings.",
            json_schema!({ "type": "integer", "minimum": 0 }),
        ),
        _ => (
            "An id, percent-encoded.",
            json_schema!({ "type": "string", "minLength": 1 }),
        ),
    };
    json!({ "name": name, "in": "path", "required": true, "description": about, "schema": schema })
}

fn query_parameter(
    Parameter {
        name,
        about,
        values,
    }: &Parameter,
) -> Value {
    let schema = match *values {
        Values::Number {
            least,
            most,
            default,
        } => {
            json!({ "type": "integer", "minimum": least, "maximum": most, "default": default })
        }
        Values::Choice(words) => json!({ "type": "string", "enum": words, "default": words[0] }),
        Values::Texts { most, most_bytes } => {
            json!({ "type": "array", "maxItems": most, "items": { "type": "string", "minLength": 1, "maxLength": most_bytes } })
        }
        Values::Text => json!({ "type": "string" }),
    };
    json!({ "name": name, "in": "query", "description": about, "schema": schema })
}
