//! Where one player stands on a board.

use std::collections::BTreeMap;

/// Labels shown beside a player, such as `team` and `country`.
pub type Meta = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    pub player_id: String,
    pub name: Option<String>,
    pub meta: Meta,
    /// In the board's smallest unit: 12.34 is 1234 with two decimals.
    pub score: i64,
    pub subscores: Vec<i64>,
    pub ended_at_ms: i64,
    pub match_id: String,
}

/// Replaces each zero byte of a name, which a PostgreSQL column of text cannot hold.
pub fn storable_text(text: String) -> String {
    if text.contains('\0') {
        text.replace('\0', "\u{FFFD}")
    } else {
        text
    }
}

/// Does the same for labels, since PostgreSQL cannot read any part of a JSON text that has a zero byte in a string.
pub fn storable_meta(meta: Meta) -> Meta {
    let storable = |(label, value)| (storable_text(label), storable_text(value));
    meta.into_iter().map(storable).collect()
}
