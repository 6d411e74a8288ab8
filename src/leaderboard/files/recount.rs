//! Counts standings from an export, with no ledger at hand.
//!
//! The ledger's own count relies on the database's order of results. This one must trust nothing, so the two are apart.

use std::{
    collections::{HashMap, HashSet},
    io::BufRead,
};

use anyhow::{Context, ensure};

use super::export_format::{Line, lines};
use crate::{
    board::{BoardId, Meta, Player, ResultState, Tally},
    certificate::{self, Shortlist, Terms},
};

/// Returns the standings that an export gives for one board under these terms, whatever the order of its lines.
pub fn recount(
    file: impl BufRead,
    board: &BoardId,
    terms: &Terms,
) -> anyhow::Result<Vec<certificate::Line>> {
    let rules = terms.rules();
    let mut is_in_board = false;
    let mut has_board = false;
    let mut tallies = HashMap::<String, Tally>::new();
    let mut banned = HashSet::new();
    for line in lines(file) {
        match line? {
            (_, Line::Board { id, .. }) => {
                is_in_board = id == *board;
                has_board |= is_in_board;
            }
            (
                _,
                Line::Player {
                    player_id,
                    banned: true,
                    ..
                },
            ) if is_in_board => {
                banned.insert(player_id);
            }
            (number, Line::Result(listed)) if is_in_board => {
                let (id, result) = listed
                    .into_result(&rules)
                    .with_context(|| format!("line {number}"))?;
                // Bans are applied at the end, since their lines may come later.
                if result.state(&Player::default()) == ResultState::Counted
                    && terms.covers(result.outcome.ended_at_ms)
                {
                    let tally =
                        Tally::of_one(&id.match_id, &result.outcome, None, &Meta::default());
                    let sum = tally.added_to(tallies.remove(&id.player_id), &rules);
                    tallies.insert(id.player_id, sum);
                }
            }
            _ => {}
        }
    }
    ensure!(has_board, "it has no board {board}");
    let mut shortlist = Shortlist::default();
    for (player_id, tally) in tallies {
        if !banned.contains(&player_id) {
            shortlist.offer(&rules, tally.standing(&player_id));
        }
    }
    Ok(shortlist.lines(&rules))
}
