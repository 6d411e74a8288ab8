//! An invented final that never runs out of lead changes.

use fastrand::Rng;

use crate::board::{Meta, Standing};

const PLAYERS: usize = 120;
const FIRST_HALVES: [&str; 24] = [
    "Ash", "Blitz", "Cinder", "Dusk", "Echo", "Frost", "Glint", "Hex", "Iron", "Jade", "Kilo", "Lunar", "Mist", "Neon",
    "Onyx", "Pixel", "Quartz", "Rift", "Solar", "Tidal", "Ultra", "Volt", "Wild", "Zen",
];
const SECOND_HALVES: [&str; 12] =
    ["fox", "byte", "wing", "fang", "shot", "storm", "lynx", "drift", "spark", "raven", "blade", "comet"];
const OTHER_SCRIPTS: [(&str, &str); 6] =
    [("번개", "KR"), ("影狐", "JP"), ("青龙", "CN"), ("صقر", "SA"), ("Örnöga", "SE"), ("Trovão", "BR")];
const COUNTRIES: [&str; 12] = ["BR", "CA", "DE", "DK", "ES", "FR", "GB", "JP", "KR", "PL", "SE", "US"];
const TEAMS: [&str; 10] = [
    "Basalt",
    "Copperline",
    "Driftwood",
    "Ember Nine",
    "Farlight",
    "Halcyon",
    "Kestrel",
    "Low Orbit",
    "Monsoon",
    "Vanta",
];

struct Player {
    standing: Standing,
    /// How far behind the pace this player tends to be. It drifts, which makes the runs and the slumps.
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
        let mut names: Vec<(String, &str)> = FIRST_HALVES
            .iter()
            .flat_map(|first| SECOND_HALVES.map(|second| format!("{first}{second}")))
            .map(|name| (name, COUNTRIES[random.usize(..COUNTRIES.len())]))
            .collect();
        random.shuffle(&mut names);
        names.truncate(PLAYERS - OTHER_SCRIPTS.len());
        names.extend(OTHER_SCRIPTS.map(|(name, country)| (name.to_owned(), country)));
        random.shuffle(&mut names);

        let pace = 48_000.0;
        let players = names.into_iter().enumerate().map(|(seed, (name, country))| {
            let handicap = seed as f64 * 130.0 + random.f64() * 130.0;
            let team = TEAMS[seed % TEAMS.len()];
            let standing = Standing {
                player_id: format!("p{:05}{seed:03}", random.u32(..100_000)),
                name: Some(name),
                meta: Meta::from([("country".into(), country.into()), ("team".into(), team.into())]),
                score: (pace - handicap) as i64 / 5 * 5,
                ..Standing::default()
            };
            Player { standing, handicap }
        });
        Self { players: players.collect(), pace, events: 0, random }
    }

    pub fn standings(&self) -> impl Iterator<Item = Standing> {
        self.players.iter().map(|player| player.standing.clone())
    }

    /// A few players score: one of the top seeds, so that the first screen moves, and some from the whole field.
    pub fn play(&mut self) -> Vec<Standing> {
        self.pace += 22.0;
        let mut scorers = vec![self.random.usize(..12)];
        scorers.extend((0..self.random.usize(1..=3)).map(|_| self.random.usize(..PLAYERS)));
        scorers.into_iter().map(|seed| self.score(seed)).collect()
    }

    fn score(&mut self, seed: usize) -> Standing {
        let Player { standing, handicap } = &mut self.players[seed];
        *handicap += (self.random.f64() - 0.5) * 400.0 + (seed as f64 * 130.0 - *handicap) * 0.03;
        let owed = self.pace - *handicap - standing.score as f64;
        standing.score += (owed as i64).max(25) / 5 * 5;
        self.events += 1;
        standing.ended_at_ms = self.events;
        standing.clone()
    }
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
                contest.standings().max_by_key(|standing| standing.score).unwrap().player_id
            })
            .collect();
        leaders.dedup();
        assert!(leaders.len() > 10, "{leaders:?}");
    }
}
