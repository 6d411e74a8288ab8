//! Reads an export into boards that have no results.

use std::{collections::HashSet, io::BufRead, sync::Arc};

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;

use super::export_format::{Line, lines};
use crate::{
    board::{BoardId, BoardState, MatchResult, Player, ResultId, storable_text},
    certificate::Certificate,
    leaderboard::{
        board::Leaderboard,
        rules::{
            recount::Recount,
            ruling::{Action, LoggedRuling, Ruling, Verdict},
            season_rulings::begin_import,
            standings,
            submission::check_id,
        },
        transaction::{WriteTransaction, ruling_row},
    },
    store::ledger::tables::{certificates, rulings},
};

/// Reads the file through, and returns the ids of its boards that are among `boards`, and of the others.
pub async fn check_import(
    file: impl BufRead,
    boards: &[Arc<Leaderboard>],
) -> anyhow::Result<(Vec<BoardId>, Vec<BoardId>)> {
    let mut known = Vec::new();
    let mut unknown = Vec::new();
    let mut current = None;
    for line in lines(file) {
        match (line?, current) {
            ((_, Line::Board { id, .. }), _) => {
                current = boards.iter().find(|board| board.id == id);
                if let Some(board) = current {
                    ensure_empty(&board.ledger.board_state(&id).await?, &id)?;
                    known.push(id);
                } else {
                    unknown.push(id);
                }
            }
            ((number, Line::Result(listed)), Some(board)) => {
                listed
                    .into_result(&board.rules)
                    .with_context(|| format!("line {number}"))?;
            }
            _ => {}
        }
    }
    Ok((known, unknown))
}

fn ensure_empty(state: &BoardState, id: &BoardId) -> anyhow::Result<()> {
    ensure!(
        state.newest_result_ms.is_none(),
        "board {id} already has results; import into an empty ledger, or clear the board"
    );
    Ok(())
}

/// Each board is taken whole or not at all, and then reported. Those that are not among `boards` are passed over.
pub async fn import(
    file: impl BufRead,
    boards: &[Arc<Leaderboard>],
    mut report: impl FnMut(&BoardId, Imported),
) -> anyhow::Result<()> {
    let mut current: Option<Import> = None;
    let mut finish = async |import: Option<Import<'_>>| {
        if let Some(import) = import {
            let id = &import.transaction.board.id;
            report(
                id,
                import
                    .finish()
                    .await
                    .with_context(|| format!("board {id}"))?,
            );
        }
        anyhow::Ok(())
    };
    for line in lines(file) {
        match line? {
            (
                _,
                Line::Board {
                    id,
                    finished,
                    frozen_at,
                    delay_s,
                },
            ) => {
                finish(current.take()).await?;
                if let Some(board) = boards.iter().find(|board| board.id == id) {
                    let mut transaction = WriteTransaction::begin(board).await?;
                    ensure_empty(&transaction.update.state, &id)?;
                    let finished = finished
                        .into_iter()
                        .map(|(season, at)| (season, at.as_millisecond()))
                        .collect();
                    begin_import(
                        &mut transaction.update,
                        finished,
                        frozen_at.map(Timestamp::as_millisecond),
                        delay_s,
                    );
                    current = Some(Import::new(transaction));
                }
            }
            (number, line) => {
                if let Some(import) = &mut current {
                    import
                        .take(line)
                        .await
                        .with_context(|| format!("line {number}"))?;
                }
            }
        }
    }
    finish(current).await
}

#[derive(Default)]
pub struct Imported {
    pub results: usize,
    /// How many are stored, but fall in none of the board's seasons.
    pub in_no_season: usize,
}

struct Import<'a> {
    transaction: WriteTransaction<'a>,
    /// These have been read from the file and not yet given to the rules.
    players: Vec<(String, Player)>,
    results: Vec<(ResultId, MatchResult)>,
    rulings: Vec<LoggedRuling>,
    imported: Imported,
    /// The standings whose sums did not fit at some point, though the whole may.
    recount: Recount,
}

impl<'a> Import<'a> {
    fn new(transaction: WriteTransaction<'a>) -> Self {
        Self {
            transaction,
            players: Vec::new(),
            results: Vec::new(),
            rulings: Vec::new(),
            imported: Imported::default(),
            recount: Recount::default(),
        }
    }

    async fn take(&mut self, line: Line) -> anyhow::Result<()> {
        match line {
            Line::Player {
                player_id,
                banned,
                name,
            } => {
                ensure!(
                    self.imported.results == 0,
                    "players must come before results"
                );
                check_id("player_id", &player_id)?;
                self.players.push((
                    player_id,
                    Player {
                        is_banned: banned,
                        name: name.map(storable_text),
                        last_undated_ms: None,
                    },
                ));
            }
            Line::Result(listed) => {
                self.results
                    .push(listed.into_result(&self.transaction.board.rules)?);
                self.imported.results += 1;
            }
            Line::Ruling(logged) => self.rulings.push(*logged),
            Line::Certificate(certificate) => self.store_certificate(&certificate).await?,
            Line::GrandstandLedger(_) | Line::Board { .. } | Line::End(_) => {
                bail!("this line is out of place")
            }
        }
        if self.players.len() + self.results.len() >= self.transaction.rows_per_scan() {
            self.store_rows().await?;
        }
        Ok(())
    }

    async fn store_certificate(&mut self, certificate: &Certificate) -> anyhow::Result<()> {
        let ledger = &mut self.transaction.ledger;
        let stored =
            certificates::revision(ledger, &certificate.season, certificate.summary.revision)
                .await?;
        ensure!(
            stored.is_none_or(|stored| stored.file == certificate.file),
            "the ledger already has another certificate with this season and revision"
        );
        certificates::save(ledger, certificate);
        Ok(())
    }

    async fn store_rows(&mut self) -> anyhow::Result<()> {
        let transaction = &mut self.transaction;
        transaction
            .load_for_each(&self.players, |update, (id, _), wanted| {
                update.rows.want_player(id, wanted)
            })
            .await?;
        for (id, player) in self.players.drain(..) {
            transaction.update.rows.set_player(&id, player);
        }
        transaction
            .load_for_each(&self.results, |update, (id, result), wanted| {
                update.rows.want_result(id, wanted);
                update.want_standings(&id.player_id, result.outcome.ended_at_ms, wanted);
            })
            .await?;
        let update = &mut transaction.update;
        for (id, result) in self.results.drain(..) {
            ensure!(
                update.rows.result(&id).is_none(),
                "match {:?} of player {:?} is in it twice",
                id.match_id,
                id.player_id
            );
            let ended_at_ms = result.outcome.ended_at_ms;
            self.imported.in_no_season += usize::from(update.seasons_at(ended_at_ms).is_empty());
            if !standings::count(update, &id, &result) {
                self.recount.include(update, &id.player_id, ended_at_ms);
            }
            update.store_result(&id, result);
        }
        Ok(transaction.flush_if_large().await?)
    }

    async fn finish(mut self) -> anyhow::Result<Imported> {
        self.store_rows().await?;
        let Self {
            mut transaction,
            rulings: mut log,
            imported,
            recount,
            ..
        } = self;
        transaction.recount(recount).await?;

        // A board that was cleared keeps its log, which may have these rulings already.
        log.sort_by_key(|logged| logged.number);
        let stored = rulings::with_numbers(
            &mut transaction.ledger,
            log.iter().map(|logged| logged.number).collect(),
        )
        .await?;
        let stored: HashSet<String> = stored.into_iter().map(|row| row.entry).collect();
        for logged in log {
            if !stored.contains(&ruling_row(&logged).entry) {
                transaction.update.append_to_log(logged);
            }
        }
        let verdict = Verdict {
            added: imported.results,
            ..Verdict::effect_if(true)
        };
        transaction
            .update
            .log_ruling(Ruling::new(Action::Import), verdict);
        // Publishers build the rankings.
        transaction.commit_to_ledger().await?;
        Ok(imported)
    }
}
