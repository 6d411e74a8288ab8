//! Decides which players to look up and which pages to read next, the most urgent first. No I/O and no clock.

use std::{cmp::Reverse, collections::BTreeMap, ops::Range};

use super::{
    page::{MAX_ROWS_PER_READING, Page, ROWS_PER_PAGE},
    players::{Player, PlayerNumber, Players, ReadScope},
    profiles::PlayerKey,
};
use crate::{frame::MAX_RADIUS, gateway::clock::Millis};

/// A player who has moved no further than this since the last read is found again without being looked up.
const MAX_DRIFT: usize = 10;
/// The most rows that a reading has beyond each end of its page.
const MAX_OVERLAP: usize = MAX_RADIUS + MAX_DRIFT;
const _: () = assert!(ROWS_PER_PAGE + 2 * MAX_OVERLAP <= MAX_ROWS_PER_READING);
/// Most pins are among this many of the best. Their pages are read and stored whole, so that a newcomer with a delay
/// finds the past of a player whom nobody followed before.
pub const POPULAR_ROWS: usize = 1000;

/// A player whose rank has to be asked for.
pub struct Lookup {
    pub key: PlayerKey,
    pub text: Box<str>,
    pub has_priority: bool,
}

/// A read of the rows that the followed players of one page need.
pub struct PageRead {
    pub page: u32,
    pub indexes: Range<usize>,
    pub has_priority: bool,
    /// The players who are expected on the page, in ascending order.
    pub players: Vec<PlayerNumber>,
    viewers: u32,
    /// One of its players has been looked up since the last read, and is still waiting or may soon move elsewhere.
    is_urgent: bool,
}

/// Returns the lookups that are due, those that have waited longest first.
///
/// A player who was not found is due again after `retry_after`. Players with and without priority have a budget each,
/// so there are up to `limit` of each kind.
pub fn due_lookups(
    players: &Players,
    scope: ReadScope,
    retry_after: Millis,
    limit: usize,
    now: Millis,
) -> Vec<Lookup> {
    let is_due = |player: &&Player| {
        player.index().is_none()
            && (scope == ReadScope::Everyone || player.has_priority())
            && player.looked_up_at <= now - retry_after
    };
    let mut due: Vec<&Player> = players
        .iter()
        .map(|(_, player)| player)
        .filter(is_due)
        .collect();
    due.sort_by_key(|player| {
        (
            !player.has_priority(),
            player.looked_up_at,
            Reverse(player.viewers),
        )
    });
    let (with_priority, others) = due.split_at(due.partition_point(|player| player.has_priority()));
    with_priority
        .iter()
        .take(limit)
        .chain(others.iter().take(limit))
        .map(|player| Lookup {
            key: player.key,
            text: players.lookup_text(player).into(),
            has_priority: player.has_priority(),
        })
        .collect()
}

/// Returns the pages to read. The more viewers a page has and the longer it has waited, the sooner it comes.
pub fn due_reads(
    players: &Players,
    pages: &BTreeMap<u32, Page>,
    scope: ReadScope,
    now: Millis,
) -> Vec<PageRead> {
    let mut reads = BTreeMap::<u32, PageRead>::new();
    for (number, player) in players.iter().filter(|(_, player)| player.is_in(scope)) {
        let Some(index) = player.index() else {
            continue;
        };
        let page = (index / ROWS_PER_PAGE) as u32;
        let indexes = indexes_to_read(index, player.radius.into());
        let read = reads.entry(page).or_insert_with(|| PageRead {
            page,
            indexes: indexes.clone(),
            has_priority: false,
            players: Vec::new(),
            viewers: 0,
            is_urgent: false,
        });
        read.indexes = read.indexes.start.min(indexes.start)..read.indexes.end.max(indexes.end);
        read.has_priority |= player.has_priority();
        read.is_urgent |= player.looked_up_at > player.confirmed_at;
        read.viewers += player.viewers;
        read.players.push(number);
    }
    let total_wait = |read: &PageRead| match pages.get(&read.page) {
        Some(page) => (now - page.tried_at) * Millis::from(read.viewers.max(1)),
        None => Millis::MAX,
    };
    let mut reads: Vec<PageRead> = reads
        .into_values()
        .filter(|read| scope == ReadScope::Everyone || read.has_priority)
        .collect();
    reads.sort_by_cached_key(|read| Reverse((read.has_priority, read.is_urgent, total_wait(read))));
    reads
}

fn indexes_to_read(index: usize, radius: usize) -> Range<usize> {
    if index < POPULAR_ROWS {
        let page_start = index - index % ROWS_PER_PAGE;
        page_start.saturating_sub(MAX_OVERLAP)..page_start + ROWS_PER_PAGE + MAX_OVERLAP
    } else {
        let reach = radius + MAX_DRIFT;
        index - reach..index + reach + 1
    }
}
