//! The standings that players would have if nothing were withheld. Only an admin sees them.

use std::collections::HashMap;

use crate::board::{
    Entry, FoundRows, ResultId, Rules, SeasonId, StandingId, StoredResult, Tally, WantedRows,
};

/// The true standings and each step of a reveal look at every withheld result, so they stop at this many.
pub const MOST_WITHHELD: u64 = 100_000;

struct TrueStanding {
    public: Option<Tally>,
    with_withheld: Tally,
    withheld: usize,
    first_withheld: ResultId,
}

/// It has only the players with results that are withheld.
#[derive(Default)]
pub struct TrueStandings(HashMap<String, TrueStanding>);

impl TrueStandings {
    pub fn wanted_rows(season: &SeasonId, withheld: &[StoredResult]) -> WantedRows {
        let players: Vec<String> = withheld
            .iter()
            .map(|stored| stored.id.player_id.clone())
            .collect();
        let standings = players.iter().map(|player_id| StandingId {
            season: season.clone(),
            player_id: player_id.clone(),
        });
        WantedRows {
            standings: standings.collect(),
            players,
            ..WantedRows::default()
        }
    }

    /// Adds withheld results in the order of their times, with the rows that were wanted for them.
    pub fn add(&mut self, rules: &Rules, withheld: Vec<StoredResult>, found: FoundRows) {
        let players: HashMap<_, _> = found.players.into_iter().collect();
        let mut public: HashMap<_, _> = found
            .standings
            .into_iter()
            .map(|(id, tally)| (id.player_id, tally))
            .collect();
        for StoredResult { id, result, .. } in withheld {
            let tally = result.tally(
                &id.match_id,
                &players.get(&id.player_id).cloned().unwrap_or_default(),
            );
            if let Some(standing) = self.0.get_mut(&id.player_id) {
                standing.with_withheld = tally.plus(standing.with_withheld.clone(), rules);
                standing.withheld += 1;
            } else {
                let public = public.remove(&id.player_id);
                let with_withheld = tally.added_to(public.clone(), rules);
                self.0.insert(
                    id.player_id.clone(),
                    TrueStanding {
                        public,
                        with_withheld,
                        withheld: 1,
                        first_withheld: id,
                    },
                );
            }
        }
    }

    /// Returns each player's true entry, and how many of their results are withheld.
    pub fn entries(self, rules: &Rules) -> Vec<(Entry, usize)> {
        let entry = |(player_id, standing): (String, TrueStanding)| {
            (
                standing.with_withheld.entry(rules, &player_id),
                standing.withheld,
            )
        };
        self.0.into_iter().map(entry).collect()
    }

    /// Returns the first withheld result of the lowest player. Players who are not on the public board yet are below
    /// it, in the order that they will have.
    pub fn next_to_reveal(self, rules: &Rules) -> Option<ResultId> {
        let with_depth = |(player_id, standing): (String, TrueStanding)| {
            let is_below_the_board = standing.public.is_none();
            let entry = standing
                .public
                .unwrap_or(standing.with_withheld)
                .entry(rules, &player_id);
            (is_below_the_board, entry, standing.first_withheld)
        };
        self.0
            .into_iter()
            .map(with_depth)
            .max()
            .map(|(_, _, id)| id)
    }
}
