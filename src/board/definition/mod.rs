//! A board's definition: its settings as they are written, and the checked form that the program
//! uses.

mod check;
mod checked;
mod duration;
mod key_pattern;
mod kind;
mod regions;
mod review;
mod scoring;
mod seasons;
mod settings;

pub use checked::Definition;
pub use duration::parse_duration;
pub use key_pattern::KeyPattern;
pub use kind::{Attachment, Kind, Merge, ResultRules};
pub use regions::Region;
pub use scoring::{Scoring, TieBreaker};
pub use settings::BoardSettings;
