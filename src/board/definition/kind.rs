//! The three kinds of board, each with what only that kind can have.

use std::time::Duration;

use super::{key_pattern::KeyPattern, regions::Region, scoring::Scoring};
use crate::board::{order::Order, review::Review, rules::Keep};

/// Where a board's rows come from.
#[derive(Clone, Debug)]
pub enum Kind {
    /// The rows are read from a game's own sorted sets in Redis.
    Attached(Attachment),
    /// Grandstand takes results, keeps them in its ledger and ranks the players.
    Results(ResultRules),
    /// The rows are the best of other boards, which are followed over their streams.
    Merged(Merge),
}

#[derive(Clone, Debug)]
pub struct Attachment {
    /// The sorted sets. If there are several, each is a shard of the board.
    pub zsets: Vec<KeyPattern>,
    /// The order of the scores as they are shown, which a negative scale makes the opposite of the
    /// stored order.
    pub order: Order,
    /// The key of a hash from member to name, or to a JSON object with `name` and labels.
    pub names: Option<KeyPattern>,
    /// The fields of such an object that may be shown. Its other fields may be private.
    pub meta: Vec<String>,
    pub scoring: Scoring,
}

#[derive(Clone, Debug)]
pub struct ResultRules {
    /// The direction of each sort key after the score.
    pub subscores: Vec<Order>,
    pub keep: Keep,
    /// How long after its end a season still takes results.
    pub grace: Duration,
    /// How long after its close a season's standings stay provisional.
    pub settling: Duration,
    pub review: Review,
    /// How many of the best players have an exact rank. With `None`, all do.
    pub exact_top: Option<usize>,
    /// The ids of the keys that may sign this board's results. With `None`, any key may.
    pub signing_keys: Option<Vec<String>>,
}

#[derive(Clone, Debug)]
pub struct Merge {
    /// The regions, in the order that breaks ties.
    pub regions: Vec<Region>,
    /// The direction of each sort key after the score.
    pub subscores: Vec<Order>,
    /// If true, each player id is replaced with a keyed hash of it.
    pub pseudonyms: bool,
}
