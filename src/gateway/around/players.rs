//! The players that a board's viewers follow, and where each was to be found over the last minutes.

use std::{
    num::NonZeroU32,
    ops::{Index, IndexMut},
    sync::Arc,
};

use foldhash::HashMap;
use hashbrown::HashTable;
use slab::Slab;
use smallvec::SmallVec;

use super::profiles::PlayerKey;
use crate::{
    frame::{Absence, MAX_RADIUS, Standing},
    gateway::clock::Millis,
};

/// A player is followed for this long after the last viewer has gone, since a viewer who changes a pin reconnects.
const LINGER: Millis = 30_000;
/// Past this many players none lingers, so that connections that come and go cannot pile them up.
const MAX_LINGERING_PLAYERS: usize = 100_000;
/// The time of something that has not happened. It is earlier than any other, and smaller than an `Option`.
pub const NEVER: Millis = Millis::MIN;

/// Whose players a round of reads is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReadScope {
    Everyone,
    /// The players with priority, and all others on their pages. A new reading replaces the one before, so it must
    /// have the rows near those others too.
    PriorityPages,
    /// Only the players with priority: those that a token exempts from shedding.
    PriorityPlayers,
}

/// Where a viewer's frame about a player comes from.
#[derive(Clone, PartialEq, Eq)]
pub enum Location {
    Page(u32),
    /// The player is below an exact tier.
    Estimated(Arc<Estimate>),
    Absent(Absence),
}

#[derive(PartialEq, Eq)]
pub struct Estimate {
    pub standing: Standing,
    /// When it was read, by the store's clock.
    pub as_of: u64,
}

/// There can be one of these for each viewer, so its fields are small.
pub struct Player {
    pub key: PlayerKey,
    /// The id as the player's row has it.
    pub id: Box<str>,
    pub viewers: u32,
    /// How many of those viewers have a token that exempts this player from shedding.
    priority_viewers: u32,
    /// The largest radius that any viewer has asked for.
    pub radius: u8,
    last_unfollowed_at: Millis,
    /// The last known rank. It is `None` until the player has been looked up, and again once a read has missed them.
    rank: Option<NonZeroU32>,
    /// When a read or a lookup last gave the player's location.
    pub confirmed_at: Millis,
    pub looked_up_at: Millis,
    /// Each location with the time from which it applies, the oldest first. Most players only ever have one.
    pub locations: SmallVec<[(Millis, Location); 1]>,
}

impl Player {
    /// Returns how many rows were above the player's when it was last seen.
    pub fn index(&self) -> Option<usize> {
        Some(self.rank?.get() as usize - 1)
    }

    pub fn set_index(&mut self, index: usize) {
        self.rank = NonZeroU32::new(index as u32 + 1);
    }

    /// Makes the player due for a lookup at once.
    pub fn forget_index(&mut self) {
        self.rank = None;
        self.looked_up_at = NEVER;
    }

    pub fn set_location(&mut self, location: Location, now: Millis) {
        let is_same = match (self.locations.last(), &location) {
            (Some((_, Location::Estimated(old))), Location::Estimated(new)) => {
                old.standing == new.standing
            }
            (last, _) => last.is_some_and(|(_, old)| *old == location),
        };
        if !is_same {
            self.locations.push((now, location));
        }
    }

    /// Keeps only the locations that are needed to answer for `time` and later.
    pub fn forget_locations_before(&mut self, time: Millis) {
        let earlier = self.locations.partition_point(|(since, _)| *since <= time);
        if earlier > 1 {
            self.locations.drain(..earlier - 1);
            self.locations.shrink_to_fit();
        }
    }

    pub fn has_priority(&self) -> bool {
        self.priority_viewers > 0
    }

    pub fn is_in(&self, scope: ReadScope) -> bool {
        scope != ReadScope::PriorityPlayers || self.has_priority()
    }
}

/// A player's position in `Players`. It stays valid while any viewer follows the player.
pub type PlayerNumber = u32;

#[derive(Default)]
pub struct Players {
    players: Slab<Player>,
    by_key: HashTable<PlayerNumber>,
    /// The text that a viewer named a player by, for the few players whose row has another id.
    asked_as: HashMap<PlayerKey, Box<str>>,
}

impl Players {
    /// Counts one more viewer of the player whose row has `id`, and whom the viewer named by `asked_as`.
    pub fn follow(
        &mut self,
        id: &str,
        asked_as: &str,
        radius: usize,
        has_priority: bool,
    ) -> PlayerNumber {
        let key = PlayerKey::of(id);
        let number = self.find(key).unwrap_or_else(|| self.insert(key, id));
        if asked_as != id {
            self.asked_as.insert(key, asked_as.into());
        }
        let player = &mut self[number];
        player.viewers += 1;
        player.priority_viewers += u32::from(has_priority);
        player.radius = player.radius.max(radius.min(MAX_RADIUS) as u8);
        number
    }

    fn insert(&mut self, key: PlayerKey, id: &str) -> PlayerNumber {
        let number = self.players.insert(Player {
            key,
            id: id.into(),
            viewers: 0,
            priority_viewers: 0,
            radius: 0,
            last_unfollowed_at: NEVER,
            rank: None,
            confirmed_at: NEVER,
            looked_up_at: NEVER,
            locations: SmallVec::new(),
        }) as PlayerNumber;
        self.by_key.insert_unique(key.hash(), number, |&number| {
            self.players[number as usize].key.hash()
        });
        number
    }

    pub fn unfollow(&mut self, number: PlayerNumber, has_priority: bool, now: Millis) {
        let player = &mut self[number];
        player.viewers -= 1;
        player.priority_viewers -= u32::from(has_priority);
        player.last_unfollowed_at = now;
        if player.viewers == 0 && self.players.len() > MAX_LINGERING_PLAYERS {
            self.remove(number);
        }
    }

    /// Drops the players whom nobody has followed for a while.
    pub fn forget_unfollowed(&mut self, now: Millis) {
        let unfollowed: Vec<PlayerNumber> = self
            .iter()
            .filter(|(_, player)| player.viewers == 0 && now - player.last_unfollowed_at >= LINGER)
            .map(|(number, _)| number)
            .collect();
        for number in unfollowed {
            self.remove(number);
        }
    }

    fn remove(&mut self, number: PlayerNumber) {
        let key = self.players.remove(number as usize).key;
        self.asked_as.remove(&key);
        if let Ok(entry) = self.by_key.find_entry(key.hash(), |&other| other == number) {
            entry.remove();
        }
    }

    pub fn find(&self, key: PlayerKey) -> Option<PlayerNumber> {
        let is_same = |&number: &PlayerNumber| self[number].key == key;
        self.by_key.find(key.hash(), is_same).copied()
    }

    /// Returns the text to give to the ranking when looking the player up.
    pub fn lookup_text<'a>(&'a self, player: &'a Player) -> &'a str {
        self.asked_as.get(&player.key).unwrap_or(&player.id)
    }

    pub fn is_empty(&self) -> bool {
        self.players.is_empty()
    }

    pub fn get_mut(&mut self, number: PlayerNumber) -> Option<&mut Player> {
        self.players.get_mut(number as usize)
    }

    pub fn iter(&self) -> impl Iterator<Item = (PlayerNumber, &Player)> {
        let players = self.players.iter();
        players.map(|(number, player)| (number as PlayerNumber, player))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Player> {
        self.players.iter_mut().map(|(_, player)| player)
    }
}

impl Index<PlayerNumber> for Players {
    type Output = Player;

    fn index(&self, number: PlayerNumber) -> &Player {
        &self.players[number as usize]
    }
}

impl IndexMut<PlayerNumber> for Players {
    fn index_mut(&mut self, number: PlayerNumber) -> &mut Player {
        &mut self.players[number as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn players_whom_nobody_follows_do_not_pile_up() {
        let mut players = Players::default();
        let kept = players.follow("kept", "kept", 5, false);
        for number in 0..2 * MAX_LINGERING_PLAYERS {
            let id = number.to_string();
            let player = players.follow(&id, &id, 5, false);
            players.unfollow(player, false, 0);
        }
        assert_eq!(
            [players.players.len(), players.by_key.len()],
            [MAX_LINGERING_PLAYERS; 2]
        );
        players.forget_unfollowed(LINGER);
        assert_eq!((players.players.len(), &*players[kept].id), (1, "kept"));
    }
}
