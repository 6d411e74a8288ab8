//! Counts standings from an export, with no ledger at hand.
//!
//! The ledger's own count relies on its order of results. This one must trust nothing, so the two are apart on purpose.

use std::{
    collections::{BTreeMap, HashSet},
    io::BufRead,
};

use anyhow::{Context, ensure};

use super::{Line, lines};
use crate::{
    board::{BoardId, Tally},
    certificate::{self, Shortlist, Terms},
    ingest::{record::Player, withhold::Stored},
};

/// The standings that an export gives for one board under these terms, whatever the order of its lines.
pub fn recount(
    file: impl BufRead,
    board: &BoardId,
    terms: &Terms,
) -> anyhow::Result<Vec<certificate::Line>> {
    let (rules, mut is_wanted, mut was_found) = (terms.rules(), false, false);
    let (mut tallies, mut banned) = (BTreeMap::<String, Option<Tally>>::new(), HashSet::new());
    for line in lines(file) {
        match line? {
            (_, Line::Board { id, .. }) => {
                (is_wanted, was_found) = (id == *board, was_found || id == *board)
            }
            (
                _,
                Line::Player {
                    player_id,
                    banned: true,
                    ..
                },
            ) if is_wanted => drop(banned.insert(player_id)),
            (number, Line::Result(listed)) if is_wanted => {
                let Stored {
                    player_id,
                    match_id,
                    record,
                } = listed
                    .stored(&rules)
                    .with_context(|| format!("line {number}"))?;
                if record.is_public(&Player::default()) && terms.covers(record.outcome.ended_at_ms)
                {
                    let (sum, tally) = (
                        tallies.entry(player_id).or_default(),
                        Tally::of_one(&match_id, &record.outcome, None, &Default::default()),
                    );
                    *sum = sum
                        .take()
                        .into_iter()
                        .chain([tally])
                        .reduce(|sum, tally| sum.plus(tally, &rules));
                }
            }
            _ => {}
        }
    }
    ensure!(was_found, "it has no board {board}");
    let mut shortlist = Shortlist::default();
    for (player_id, tally) in tallies
        .into_iter()
        .filter(|(player_id, _)| !banned.contains(player_id))
    {
        tally
            .into_iter()
            .for_each(|tally| shortlist.offer(&rules, tally.standing(&player_id)));
    }
    Ok(shortlist.lines(&rules))
}
