//! Counts a season again from its stored results alone, and compares the outcome with what viewers were shown.

use crate::{
    board::{Meta, Season, Tally},
    certificate::{CERTIFIED_TOP, Difference, Line, Scored, Shortlist, Terms},
    leaderboard::board::Leaderboard,
    source::Ranking,
    store::{StoreError, ledger::tables::results::CountedOutcomes},
};

const DIFFERENCES_LISTED: usize = 100;

/// The top of a live board, as far down as it is exact.
pub struct LiveTop {
    rows: Vec<Scored>,
    depth: usize,
}

impl LiveTop {
    pub async fn read(board: &Leaderboard, season: &Season) -> Result<Self, StoreError> {
        board.prepare(season).await?;
        let depth = board
            .rules
            .exact_top
            .map_or(CERTIFIED_TOP, |top| top.min(CERTIFIED_TOP));
        let rows = board.rows(season, 0, depth).await?;
        let rows = rows.iter().map(|row| Scored {
            player_id: row.player_id.to_string(),
            score: row.score,
            subscores: row.subscores.to_vec(),
        });
        Ok(Self {
            rows: rows.collect(),
            depth,
        })
    }

    pub fn differences(&self, lines: &[Line]) -> Vec<Difference> {
        let certified = |line: &Line| Scored {
            player_id: line.player_id.clone(),
            score: line.score,
            subscores: line.subscores.clone(),
        };
        let pairs = (0..self.depth).map(|at| Difference {
            rank: at + 1,
            certified: lines.get(at).map(certified),
            live: self.rows.get(at).cloned(),
        });
        pairs
            .filter(|pair| pair.certified != pair.live)
            .take(DIFFERENCES_LISTED)
            .collect()
    }
}

/// Returns the best players under these terms. Each player's results come together, so only one sum is open at a time.
pub async fn count_from_results(
    board: &Leaderboard,
    terms: &Terms,
) -> Result<Vec<Line>, StoreError> {
    let rules = &board.rules;
    let _turn = board.ledger.long_read_turn().await;
    let (ledger, _) = board.snapshot().await?;
    let span_ms = terms.start.as_millisecond()..terms.cutoff.as_millisecond();
    let mut outcomes = CountedOutcomes::new(ledger, span_ms, board.thresholds.rows_per_scan);
    let mut shortlist = Shortlist::default();
    let mut current: Option<(String, Tally)> = None;
    while let Some(part) = outcomes.next().await? {
        for (id, outcome) in part {
            if let Some((player_id, sum)) =
                current.take_if(|(player_id, _)| *player_id != id.player_id)
            {
                shortlist.offer(rules, sum.standing(&player_id));
            }
            let tally = Tally::of_one(&id.match_id, &outcome, None, &Meta::default());
            current = Some((
                id.player_id,
                tally.added_to(current.map(|(_, sum)| sum), rules),
            ));
        }
    }
    if let Some((player_id, sum)) = current {
        shortlist.offer(rules, sum.standing(&player_id));
    }
    Ok(shortlist.lines(rules))
}
