//! The HTTP interface. Handlers parse a request, call the part that knows the rules, and answer.

mod admin;
mod body;
mod budget;
mod openapi;
mod pages;
mod path;
mod policy;
mod probes;
mod problem;
mod public;
mod query;
mod representation;
mod uploads;

pub use admin::{site::admin_site, state::Admin};
pub use pages::demo_routes;
pub use policy::Policy;
pub use probes::Readiness;
pub use problem::Problem;
pub use public::site::{public_site, results_site};
