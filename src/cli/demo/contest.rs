//! An invented final that never runs out of lead changes.

use fastrand::Rng;

use super::roster::roster;
use crate::board::Standing;

struct Player {
    standing: Standing,
    /// How far behind the pace this player tends to be. It drifts, so that players have good and
    /// bad spells.
    handicap: f64,
}

pub struct Contest {
    players: Vec<Player>,
    /// The score of a player with no handicap.
    pace: f64,
    events: i64,
    random: Rng,
}

impl Contest {
    pub fn new(mut random: Rng) -> Self {
        let pace = 48_000.0;
        let players = roster(&mut random).enumerate().map(|(seed, player)| {
            let handicap = usual_handicap(seed) + random.f64() * 130.0;
            Player {
                standing: Standing {
                    score: (pace - handicap) as i64 / 5 * 5,
                    ..player
                },
                handicap,
            }
        });
        Self {
            players: players.collect(),
            pace,
            events: 0,
            random,
        }
    }

    pub fn standings(&self) -> impl Iterator<Item = Standing> {
        self.players.iter().map(|player| player.standing.clone())
    }

    /// Lets a few players score: two of the best, so that the top of the board moves, and some from
    /// the whole field.
    pub fn play(&mut self) -> Vec<Standing> {
        self.pace += 14.0;
        let mut scorers = vec![self.random.usize(..4), self.random.usize(4..24)];
        scorers
            .extend((0..self.random.usize(2..=5)).map(|_| self.random.usize(..self.players.len())));
        scorers.into_iter().map(|seed| self.score(seed)).collect()
    }

    fn score(&mut self, seed: usize) -> Standing {
        let Player { standing, handicap } = &mut self.players[seed];
        *handicap += (self.random.f64() - 0.5) * 260.0 + (usual_handicap(seed) - *handicap) * 0.03;
        let owed = self.pace - *handicap - standing.score as f64;
        standing.score += (owed as i64).max(25) / 5 * 5;
        self.events += 1;
        standing.ended_at_ms = self.events;
        standing.clone()
    }
}

fn usual_handicap(seed: usize) -> f64 {
    210.0 * (seed as f64).powf(0.9)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lead_still_changes_hands_after_hours() {
        let mut contest = Contest::new(Rng::with_seed(7));
        (0..30_000).for_each(|_| drop(contest.play()));
        let mut leaders: Vec<String> = (0..600)
            .map(|_| {
                contest.play();
                contest
                    .standings()
                    .max_by_key(|standing| standing.score)
                    .unwrap()
                    .player_id
            })
            .collect();
        leaders.dedup();
        assert!(leaders.len() > 10, "{leaders:?}");
    }
}
