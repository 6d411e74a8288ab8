//! What a leaderboard is: its names, its rules and the order of its players. No I/O and no clock.

mod calendar;
mod commit;
mod counting_rules;
mod definition;
mod entry;
mod freeze;
mod histogram;
mod id;
mod link;
mod lookup;
mod match_result;
mod order;
mod review;
mod rules;
mod season_state;
mod sort_key;
mod standing;
mod state;
mod tally;
pub mod units;

pub use calendar::{Calendar, CustomSeason, Period, Season, timestamp};
pub use commit::{Commit, CommitId, RankingChange, RankingEffect};
pub use counting_rules::CountingRules;
pub use definition::{
    Attachment, BoardSettings, Definition, KeyPattern, Kind, Merge, Region, ResultRules, Scoring,
    TieBreaker, parse_duration,
};
pub use entry::Entry;
pub use freeze::Freeze;
pub use histogram::{BucketBounds, Histogram, Resolution};
pub use id::{BoardId, InvalidId, SeasonId};
pub use link::{InvalidAddress, stream_url};
pub use lookup::{FoundRows, StandingId, WantedRows};
pub use match_result::{MatchResult, Player, ResultId, ResultState, StoredResult};
pub use order::Order;
pub use review::{Hold, Review};
pub use rules::{Format, Keep, Origin, Rules, Ties};
pub use season_state::{Certification, Cut, PendingCertificate, Phase, SeasonState, Sorting, Tier};
pub use sort_key::SortKey;
pub use standing::{Meta, Standing, storable_meta, storable_text};
pub use state::{BoardState, Queues, Seasons};
pub use tally::{Outcome, Tally};
