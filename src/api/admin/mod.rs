//! The admin listener. Metrics, probes and the console's page are open to anyone who can reach it,
//! and `/admin` needs the admin token.

mod fleet;
mod guard;
mod rulings;
mod shed;
pub(super) mod site;
pub(super) mod state;
mod tokens;
