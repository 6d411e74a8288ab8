//! Finds the redactions that a merged board must apply to its history. It does no I/O, and is given
//! the time.
//!
//! A region never says whom it has banned or erased, because anyone may read what it sends. It
//! lists the players that its own history still shows, and a row that is not backed by that list
//! has to go. Both sides of the comparison can be read again at any time, so no ruling is missed
//! while a publisher is disconnected or restarts.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;

use crate::frame::{
    Head, MAX_DELAY, PlayerDigest, RecentPlayers, Redaction, RedactionKind, Row, Tick,
};

/// The label in `meta` that names the region that a row came from.
pub const REGION: &str = "region";

/// A row reaches the merged board after the region has shown it, and so it leaves the region's
/// history first. The oldest rows are not compared for that reason: those of this long, and of two
/// more ticks.
const MAX_LAG: Duration = Duration::from_secs(5);

/// What one region has said of its history. The ids are those that the merged board shows.
pub struct RegionList {
    pub recent: RecentPlayers,
    pub requested_at: Instant,
    /// The `delay` of the region's stream, by which its rows are older than they seem.
    pub delay: Duration,
}

/// Consecutive entries of the log that have one player, from one region and under one name.
struct Appearance {
    region: String,
    name: Option<Box<str>>,
    first_ms: u64,
    last_ms: u64,
    is_banned: bool,
    is_renamed: bool,
    /// When this process read the entry that began it. A list that was requested before then says
    /// nothing about it.
    read_at: Instant,
    /// The same for its last ban or rename, which the other publisher may have made from a newer
    /// list.
    redacted_at: Instant,
}

#[derive(PartialEq)]
enum Finding {
    /// The region has no list that covers this appearance.
    Unknown,
    Confirmed,
    Missing,
    /// The region has the player, but only from a later time. So the player was erased and has come
    /// back.
    Returned,
    Renamed(Option<String>),
}

/// The players of the merged board's own frame log, as its redactions have left them.
#[derive(Default)]
pub struct History {
    head: Option<Head>,
    players: HashMap<Box<str>, Vec<Appearance>>,
}

impl History {
    pub fn head(&self) -> Option<&Head> {
        self.head.as_ref()
    }

    /// Takes in the log's next entry.
    pub fn push(&mut self, head: Head, now: Instant) {
        self.apply(&head.redactions.new, now);
        let now_ms = head.tick.now_ms;
        for row in &head.snapshot.rows {
            self.add_row(row, now_ms, now);
        }
        let oldest_ms = now_ms.saturating_sub(MAX_DELAY.as_millis() as u64);
        self.players.retain(|_, appearances| {
            appearances.retain(|appearance| appearance.last_ms >= oldest_ms);
            !appearances.is_empty()
        });
        self.head = Some(head);
    }

    fn add_row(&mut self, row: &Row, now_ms: u64, now: Instant) {
        let Some(region) = row.meta.get(REGION) else {
            return;
        };
        let previous_ms = self.head.as_ref().map(|head| head.tick.now_ms);
        let appearances = self.players.entry(row.player_id.clone()).or_default();
        match appearances.last_mut() {
            Some(last)
                if Some(last.last_ms) == previous_ms
                    && !last.is_banned
                    && last.region == *region
                    && last.name == row.name =>
            {
                last.last_ms = now_ms;
            }
            _ => appearances.push(Appearance {
                region: region.clone(),
                name: row.name.clone(),
                first_ms: now_ms,
                last_ms: now_ms,
                is_banned: false,
                is_renamed: false,
                read_at: now,
                redacted_at: now,
            }),
        }
    }

    /// Does to the appearances what gateways do to their boards.
    fn apply(&mut self, redactions: &[Redaction], now: Instant) {
        if redactions.is_empty() {
            return;
        }
        let mut by_digest: HashMap<_, _> = self
            .players
            .iter_mut()
            .map(|(id, appearances)| (PlayerDigest::of(id), appearances))
            .collect();
        for Redaction { player, kind } in redactions {
            let Some(appearances) = by_digest.get_mut(player) else {
                continue;
            };
            appearances.retain_mut(|appearance| {
                appearance.redacted_at = now;
                match kind {
                    RedactionKind::Erase => return false,
                    RedactionKind::Ban => appearance.is_banned = true,
                    RedactionKind::Unban => appearance.is_banned = false,
                    RedactionKind::Rename(name) => {
                        appearance.name = name.as_deref().map(Box::from);
                        appearance.is_renamed = true;
                    }
                }
                true
            });
        }
    }

    /// Returns the redactions that make this history agree with the lists, which are keyed by their
    /// regions' names.
    pub fn redactions(&self, lists: &HashMap<String, RegionList>, now: Instant) -> Vec<Redaction> {
        let Some(head) = &self.head else {
            return Vec::new();
        };
        let comparison = Comparison {
            lists,
            newest: head.tick,
            now,
        };
        let mut redactions = Vec::new();
        for (id, appearances) in &self.players {
            let kinds = comparison.redactions_of(id, appearances);
            redactions.extend(kinds.into_iter().map(|kind| Redaction {
                player: PlayerDigest::of(id),
                kind,
            }));
        }
        redactions
    }
}

struct Comparison<'a> {
    lists: &'a HashMap<String, RegionList>,
    /// The tick of the merged board's newest entry.
    newest: Tick,
    now: Instant,
}

impl Comparison<'_> {
    fn redactions_of(&self, id: &str, appearances: &[Appearance]) -> Vec<RedactionKind> {
        let mut kinds = Vec::new();
        let mut needs_ban = false;
        let mut is_banned = false;
        let mut must_stay_banned = false;
        for appearance in appearances {
            let finding = self.check(id, appearance);
            is_banned |= appearance.is_banned;
            match finding {
                Finding::Returned => return vec![RedactionKind::Erase],
                Finding::Missing => {
                    // An erasure looks just like a ban. It is taken for one, which can still be
                    // lifted.
                    needs_ban |= !appearance.is_banned;
                    must_stay_banned = true;
                }
                Finding::Unknown => must_stay_banned |= appearance.is_banned,
                Finding::Renamed(name) => kinds = vec![RedactionKind::Rename(name)],
                Finding::Confirmed => {}
            }
        }
        if needs_ban {
            kinds.push(RedactionKind::Ban);
        } else if is_banned && !must_stay_banned {
            kinds.push(RedactionKind::Unban);
        }
        kinds
    }

    /// The two boards' clocks need not agree, so this compares ages and never times.
    fn check(&self, id: &str, appearance: &Appearance) -> Finding {
        let Some(list) = self.lists.get(&appearance.region) else {
            return Finding::Unknown;
        };
        let lag = MAX_LAG + list.delay + 2 * Duration::from_millis(self.newest.length_ms);
        let compared_ms = MAX_DELAY.saturating_sub(lag).as_millis() as u64;
        let last_age_ms = self.newest.now_ms.saturating_sub(appearance.last_ms);
        if last_age_ms > compared_ms || list.requested_at <= appearance.read_at {
            return Finding::Unknown;
        }
        let recent = &list.recent;
        let Some(listed) = recent.players.get(id) else {
            return Finding::Missing;
        };
        if list.requested_at <= appearance.redacted_at {
            return Finding::Unknown;
        }

        // Each doubt is settled in the player's favour: the list is taken to be as old as it can
        // be.
        let list_age_ms = (self.now - list.requested_at).as_millis() as u64;
        let listed_age_ms = (recent.as_of.saturating_sub(listed.since))
            .saturating_add(recent.tick_ms.saturating_mul(Tick::UNTIL_STALE))
            .saturating_add(list_age_ms);
        let reach_ms = recent.as_of.saturating_sub(recent.since).min(compared_ms);
        let first_age_ms = self.newest.now_ms.saturating_sub(appearance.first_ms);
        if last_age_ms <= reach_ms && first_age_ms.min(reach_ms) > listed_age_ms {
            return Finding::Returned;
        }

        // A rename also reaches the player's rows from other regions, which must not change it
        // back.
        let has_name = |list: &RegionList| {
            let listed = list.recent.players.get(id);
            listed.is_some_and(|listed| listed.names.contains(&appearance.name))
        };
        if has_name(list) || appearance.is_renamed && self.lists.values().any(has_name) {
            Finding::Confirmed
        } else {
            Finding::Renamed(listed.names.last().cloned().flatten().map(String::from))
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use proptest::prelude::*;

    use super::*;
    use crate::{
        frame::{DatedBoard, Redactions, Score, State},
        testing::{header, seeded},
    };

    /// The region's clock is a day ahead of the merged board's.
    const REGION_AHEAD_MS: u64 = 86_400_000;

    /// A region and a merged board that each publish once a second. The merged board is a second
    /// behind.
    struct Pair {
        start: Instant,
        second: u64,
        region: Vec<DatedBoard>,
        history: History,
        pending: Vec<Redaction>,
    }

    impl Pair {
        fn new() -> Self {
            Self {
                start: Instant::now(),
                second: 0,
                region: Vec::new(),
                history: History::default(),
                pending: Vec::new(),
            }
        }

        /// Each word of `board` is a player, whose id is the word's first letter and whose name is
        /// the rest.
        fn show(&mut self, board: &str, seconds: u64) -> Vec<RedactionKind> {
            (0..seconds).flat_map(|_| self.tick(board)).collect()
        }

        fn tick(&mut self, board: &str) -> Vec<RedactionKind> {
            self.second += 1;
            let now = self.start + Duration::from_secs(self.second);
            let tick = Tick::new(self.second * 1000, Duration::from_secs(1));
            let heard = self.region.last().map(|last| last.snapshot.rows.clone());
            let redactions = Redactions {
                up_to: 0,
                new: std::mem::take(&mut self.pending),
            };
            let (head, _) = Head::write_redacting(
                None,
                &header(),
                heard.unwrap_or_default(),
                tick,
                0,
                redactions,
            );
            self.history.push(head, now);

            let row = |word: &str| {
                let mut row = Row::new(&word[..1], Score::new(1.0));
                row.name = Some(word[1..].into());
                Arc::make_mut(&mut row.meta).insert(REGION.into(), "eu".into());
                Arc::new(row)
            };
            let rows = board.split_whitespace().map(row).collect();
            let as_of = tick.now_ms + REGION_AHEAD_MS;
            self.region.push(DatedBoard {
                published_ms: as_of,
                snapshot: Head::write(None, &header(), rows, tick, 0).0.snapshot,
            });
            if self.region.len() > 301 {
                self.region.remove(0);
            }
            let list = RegionList {
                recent: RecentPlayers::of(&self.region, as_of, State::Live, 1000),
                requested_at: now + Duration::from_millis(1),
                delay: Duration::ZERO,
            };
            let lists = HashMap::from([("eu".to_owned(), list)]);
            self.pending = self
                .history
                .redactions(&lists, now + Duration::from_millis(2));
            self.pending.iter().map(|made| made.kind.clone()).collect()
        }

        /// Replaces the region's past boards by this one, as a ruling does.
        fn rewrite_past(&mut self, board: &str) {
            let mut other = Self::new();
            other.tick(board);
            for past in &mut self.region {
                past.snapshot = other.region[0].snapshot.clone();
            }
        }
    }

    #[test]
    fn a_ban_its_end_and_a_rename_are_each_passed_on_once() {
        let mut pair = Pair::new();
        assert_eq!(pair.show("aAnna bSlur", 20), []);
        pair.rewrite_past("bSlur");
        assert_eq!(pair.show("bSlur", 20), [RedactionKind::Ban]);
        pair.rewrite_past("aAnna bSlur");
        assert_eq!(pair.show("aAnna bSlur", 20), [RedactionKind::Unban]);
        pair.rewrite_past("aAnna bBert");
        let rename = RedactionKind::Rename(Some("Bert".into()));
        assert_eq!(pair.show("aAnna bBert", 20), [rename]);
    }

    #[test]
    fn an_erased_player_who_comes_back_does_not_get_the_old_rows_back() {
        let mut pair = Pair::new();
        pair.show("aAnna bBert", 20);
        pair.rewrite_past("bBert");
        assert_eq!(pair.show("bBert", 2), [RedactionKind::Ban]);
        assert_eq!(pair.show("aAnna bBert", 20), [RedactionKind::Erase]);
    }

    #[test]
    fn a_region_that_has_lost_its_history_keeps_the_past_of_those_whom_it_still_shows() {
        let mut pair = Pair::new();
        pair.show("aAnna bBert", 20);
        pair.region.drain(..19);
        assert_eq!(pair.show("aAnna bBert", 20), []);
    }

    proptest! {
        #![proptest_config(seeded(12))]

        #[test]
        fn players_who_come_and_go_or_take_new_names_are_never_redacted(
            boards in prop::collection::vec(
                (prop::sample::select(vec!["", "aOld", "aNew bBert", "bBert cCarl"]), 1..150u64),
                8..12,
            ),
        ) {
            let mut pair = Pair::new();
            for (board, seconds) in boards {
                prop_assert_eq!(pair.show(board, seconds), []);
            }
        }
    }
}
