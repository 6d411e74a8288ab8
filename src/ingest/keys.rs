//! Every key of the ledger: a letter, the board's id, a zero, and the rest. No id holds a zero.
//!
//! These are a stored format. A change to them or to their values needs a migration.

use std::ops::Range;

use crate::{
    board::{BoardId, SeasonId},
    store::ledger::Key,
};

#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Kind {
    /// `Head`, in JSON.
    Head = b'H',
    /// Player and match: `Record`.
    Result = b'r',
    /// Player: `Player`, for those with a ruling.
    Player = b'p',
    /// Player: the time given to the last undated result, on a board that keeps the latest.
    Stamp = b'l',
    /// Season and player: `Tally`.
    Standing = b's',
    /// Season and sort key: nothing. Only for a season with an exact tier.
    Sorted = b'o',
    /// Season: the counts, and the fences, of a histogram of those.
    Histogram = b'G',
    /// End of the match, player and match: its holds. One for each result that waits for review.
    Held = b'q',
    /// The same for each that waits only for a reveal or for its delay.
    Withheld = b'w',
    /// Both of those, by when a hold lapses.
    Release = b't',
    /// Number, the newest first: `Recorded`, in JSON.
    Ruling = b'j',
    /// Number: a `Redaction` with its time, for an hour.
    Redaction = b'e',
    /// Position: `Commit`, for a minute or two.
    Commit = b'C',
    /// Season: the same for the pages of its archive.
    Directory = b'D',
    /// Season and number: entries in order.
    Page = b'A',
    /// Season: the `Certificate` that stands now, in JSON.
    Certified = b'Y',
    /// Season and revision, the newest first: each final one. They are never changed or removed.
    Revision = b'Z',
    /// Season: nothing. It stayed provisional for want of a key.
    Unsigned = b'u',
}

pub struct Keys(String);

/// All the keys that start with `prefix`, which ends with a zero.
fn under(prefix: Key) -> Range<Key> {
    let end = [&prefix[..prefix.len() - 1], &[1]].concat().into();
    prefix..end
}

/// The rest of a range, after one of its keys.
pub fn after(key: &[u8], range: &Range<Key>) -> Range<Key> {
    [key, &[0]].concat().into()..range.end.clone()
}

/// What follows a key's last zero: a result's match, or a standing's player.
pub fn last_id(key: &[u8]) -> String {
    String::from_utf8_lossy(key.rsplit(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

impl Keys {
    /// It belongs to no board, and has a random number that tells this ledger from others.
    pub const IDENTITY: &[u8] = b"i";

    pub fn new(board: &BoardId) -> Self {
        Self(board.to_string())
    }

    /// It belongs to no board either, and has a copy of one fleet's orders for attached boards, in JSON.
    pub fn orders(key_prefix: &str) -> Key {
        [b"X", key_prefix.as_bytes()].concat().into()
    }

    pub fn all_heads() -> Range<Key> {
        Key::from_slice(&[Kind::Head as u8])..Key::from_slice(&[Kind::Head as u8 + 1])
    }

    pub fn board_of(head: &[u8]) -> Option<BoardId> {
        str::from_utf8(head.get(1..)?)
            .ok()?
            .trim_end_matches('\0')
            .parse()
            .ok()
    }

    fn key(&self, kind: Kind, parts: &[&[u8]]) -> Key {
        let mut key = Key::from_slice(&[kind as u8]);
        [self.0.as_bytes(), &[0]]
            .iter()
            .chain(parts)
            .for_each(|part| key.extend_from_slice(part));
        key
    }

    pub fn all(&self, kind: Kind) -> Range<Key> {
        under(self.key(kind, &[]))
    }

    /// A player's results, or a season's standings or pages.
    pub fn all_of(&self, kind: Kind, id: &str) -> Range<Key> {
        under(self.key(kind, &[id.as_bytes(), &[0]]))
    }

    pub fn head(&self) -> Key {
        self.key(Kind::Head, &[])
    }

    pub fn result(&self, player_id: &str, match_id: &str) -> Key {
        self.key(
            Kind::Result,
            &[player_id.as_bytes(), &[0], match_id.as_bytes()],
        )
    }

    pub fn player(&self, player_id: &str) -> Key {
        self.key(Kind::Player, &[player_id.as_bytes()])
    }

    pub fn stamp(&self, player_id: &str) -> Key {
        self.key(Kind::Stamp, &[player_id.as_bytes()])
    }

    pub fn standing(&self, season: &SeasonId, player_id: &str) -> Key {
        self.key(
            Kind::Standing,
            &[season.as_str().as_bytes(), &[0], player_id.as_bytes()],
        )
    }

    /// For `Held`, `Withheld` and `Release`.
    pub fn timed(&self, kind: Kind, time_ms: i64, player_id: &str, match_id: &str) -> Key {
        self.key(
            kind,
            &[
                &time_ms.max(0).to_be_bytes(),
                player_id.as_bytes(),
                &[0],
                match_id.as_bytes(),
            ],
        )
    }

    pub fn during(&self, kind: Kind, times_ms: Range<i64>) -> Range<Key> {
        self.timed(kind, times_ms.start, "", "")..self.timed(kind, times_ms.end, "", "")
    }

    /// The time of a timed key, or the number of a commit or a redaction.
    pub fn number_in(&self, key: &[u8]) -> i64 {
        key[self.0.len() + 2..]
            .first_chunk()
            .map_or(0, |bytes| i64::from_be_bytes(*bytes))
    }

    /// The player and the match of a result's key, or of a timed one.
    pub fn ids_of(&self, key: &[u8]) -> (String, String) {
        let rest = &key[self.0.len() + if key[0] == Kind::Result as u8 { 2 } else { 10 }..];
        (
            String::from_utf8_lossy(rest.split(|&byte| byte == 0).next().unwrap_or_default())
                .into_owned(),
            last_id(rest),
        )
    }

    pub fn ruling(&self, number: u64) -> Key {
        self.key(Kind::Ruling, &[&(!number).to_be_bytes()])
    }

    pub fn redaction(&self, number: u64) -> Key {
        self.key(Kind::Redaction, &[&number.to_be_bytes()])
    }

    pub fn commit(&self, position: u64) -> Key {
        self.key(Kind::Commit, &[&position.to_be_bytes()])
    }

    pub fn sorted(&self, season: &SeasonId, sort_key: &[u8]) -> Key {
        self.key(Kind::Sorted, &[season.as_str().as_bytes(), &[0], sort_key])
    }

    pub fn sorted_between(
        &self,
        season: &SeasonId,
        start: &[u8],
        end: Option<&[u8]>,
    ) -> Range<Key> {
        self.sorted(season, start)
            ..end.map_or_else(
                || self.all_of(Kind::Sorted, season.as_str()).end,
                |end| self.sorted(season, end),
            )
    }

    /// Its counts and its fences, for `Histogram` and `Directory`.
    pub fn histogram(&self, kind: Kind, season: &SeasonId) -> [Key; 2] {
        [b"c", b"f"].map(|part| self.key(kind, &[season.as_str().as_bytes(), &[0], part]))
    }

    pub fn certified(&self, season: &SeasonId) -> Key {
        self.key(Kind::Certified, &[season.as_str().as_bytes()])
    }

    pub fn revision(&self, season: &SeasonId, revision: u32) -> Key {
        self.key(
            Kind::Revision,
            &[season.as_str().as_bytes(), &[0], &(!revision).to_be_bytes()],
        )
    }

    pub fn unsigned(&self, season: &SeasonId) -> Key {
        self.key(Kind::Unsigned, &[season.as_str().as_bytes()])
    }

    pub fn page(&self, season: &SeasonId, number: usize) -> Key {
        self.key(
            Kind::Page,
            &[
                season.as_str().as_bytes(),
                &[0],
                &(number as u32).to_be_bytes(),
            ],
        )
    }
}
