//! Rulings that also change a board's history. A banned player or an offensive name must disappear from delayed views
//! too.

use aws_lc_rs::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

/// A hash of a player's id, so that the id of an erased player need not be stored or sent again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PlayerDigest(u64);

impl PlayerDigest {
    pub fn of(player_id: &str) -> Self {
        let sha256 = digest(&SHA256, player_id.as_bytes());
        Self(u64::from_be_bytes(
            *sha256
                .as_ref()
                .first_chunk()
                .expect("a digest has 32 bytes"),
        ))
    }
}

/// What happens to one player in every board that was published before the ruling.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Redaction {
    pub player: PlayerDigest,
    pub kind: RedactionKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RedactionKind {
    Ban,
    Unban,
    Erase,
    Rename(Option<String>),
}

/// The redactions that one entry of the frame log brings, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Redactions {
    /// The number of the last ruling that the log has dealt with, so that any publisher can go on from there.
    pub up_to: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub new: Vec<Redaction>,
}

impl Redactions {
    pub fn none_after(up_to: u64) -> Self {
        Self {
            up_to,
            new: Vec::new(),
        }
    }

    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}
