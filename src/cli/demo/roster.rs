//! The demo's invented players.

use fastrand::Rng;

use crate::board::{Meta, Standing};

const FIRST_HALVES: [&str; 24] = [
    "Ash", "Blitz", "Cinder", "Dusk", "Echo", "Frost", "Glint", "Hex", "Iron", "Jade", "Kilo",
    "Lunar", "Mist", "Neon", "Onyx", "Pixel", "Quartz", "Rift", "Solar", "Tidal", "Ultra", "Volt",
    "Wild", "Zen",
];
const SECOND_HALVES: [&str; 12] = [
    "fox", "byte", "wing", "fang", "shot", "storm", "lynx", "drift", "spark", "raven", "blade",
    "comet",
];
const OTHER_SCRIPTS: [(&str, &str); 6] = [
    ("번개", "KR"),
    ("影狐", "JP"),
    ("青龙", "CN"),
    ("صقر", "SA"),
    ("Örnöga", "SE"),
    ("Trovão", "BR"),
];
const COUNTRIES: [&str; 12] = [
    "BR", "CA", "DE", "DK", "ES", "FR", "GB", "JP", "KR", "PL", "SE", "US",
];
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

pub fn labels() -> Vec<String> {
    vec!["team".to_owned(), "country".to_owned()]
}

/// Players `p1` to `p294` with no score yet, each with a name of their own.
pub fn roster(random: &mut Rng) -> impl Iterator<Item = Standing> + use<> {
    let mut names: Vec<(String, &str)> = FIRST_HALVES
        .iter()
        .flat_map(|first| SECOND_HALVES.map(|second| format!("{first}{second}")))
        .map(|name| (name, COUNTRIES[random.usize(..COUNTRIES.len())]))
        .collect();
    random.shuffle(&mut names);
    for (name, country) in OTHER_SCRIPTS {
        names.insert(random.usize(..60), (name.to_owned(), country));
    }
    names
        .into_iter()
        .enumerate()
        .map(|(seed, (name, country))| Standing {
            player_id: format!("p{}", seed + 1),
            name: Some(name),
            meta: Meta::from([
                ("country".into(), country.into()),
                ("team".into(), TEAMS[seed % TEAMS.len()].into()),
            ]),
            ..Standing::default()
        })
}
