//! Joins the rules to the ledger: it loads the rows that they ask for, and stores their effects in one transaction.

use tokio::{
    sync::{MutexGuard, SemaphorePermit},
    task::spawn_blocking,
};

use super::{
    board::Leaderboard,
    ranking::{catch_up::apply_to_rankings, sort_key_writer::SortKeyWriter},
    rules::{
        admit, clock::board_time, effects::Effects, fault::Fault, recount::Recount,
        ruling::LoggedRuling, submission::CheckedResult, update::BoardUpdate,
    },
};
use crate::{
    board::{BoardState, Commit, ResultId, SeasonId, StoredResult, WantedRows},
    store::{
        StoreError,
        ledger::{
            Transaction,
            tables::{
                boards, certificates, commits, lookup, players, redactions,
                results::{self, PlayerScan, QueueScan, TimeScan},
                rulings::{self, RulingRow},
                seasons, standings,
            },
        },
    },
};

/// A dry run cannot store its rows to make room, so it keeps this many times as many before it forgets them.
const DRY_RUN_ROOM: usize = 25;

/// Dropping it undoes everything.
pub struct WriteTransaction<'a> {
    pub board: &'a Leaderboard,
    pub ledger: Transaction,
    pub update: BoardUpdate,
    sort_keys: SortKeyWriter,
    mode: Mode<'a>,
}

enum Mode<'a> {
    Write {
        _turn: MutexGuard<'a, ()>,
    },
    /// A dry run reads a snapshot, so that nobody waits for it.
    DryRun {
        _turn: SemaphorePermit<'a>,
    },
}

pub fn ruling_row(logged: &LoggedRuling) -> RulingRow {
    let entry = serde_json::to_string(logged).expect("a ruling has only string keys");
    RulingRow {
        number: logged.number,
        player_id: logged.ruling.player_id.clone(),
        entry,
    }
}

impl<'a> WriteTransaction<'a> {
    /// Waits until nobody else is writing to the board.
    pub async fn begin(board: &'a Leaderboard) -> Result<Self, StoreError> {
        let _turn = board.write_turn.lock().await;
        let (ledger, state) = board.ledger.write(&board.id).await?;
        Ok(Self::new(
            board,
            ledger,
            board.adopt(state)?,
            Mode::Write { _turn },
        ))
    }

    pub async fn begin_dry_run(board: &'a Leaderboard) -> Result<Self, StoreError> {
        let _turn = board.ledger.long_read_turn().await;
        let (ledger, state) = board.snapshot().await?;
        Ok(Self::new(board, ledger, state, Mode::DryRun { _turn }))
    }

    fn new(board: &'a Leaderboard, ledger: Transaction, state: BoardState, mode: Mode<'a>) -> Self {
        let now_ms = board_time(board.ledger_clock_ms(), state.committed_at_ms);
        let update = BoardUpdate::new(board.rules.clone(), board.thresholds, state, now_ms);
        Self {
            board,
            ledger,
            update,
            sort_keys: SortKeyWriter::default(),
            mode,
        }
    }

    /// Deletes rows that nothing needs any more. That changes no standing, so it is no commit that rankings must follow.
    pub async fn tidy(
        board: &'a Leaderboard,
        delete: impl FnOnce(&mut Transaction),
    ) -> Result<(), StoreError> {
        let Self {
            mut ledger,
            mode: _turn,
            ..
        } = Self::begin(board).await?;
        delete(&mut ledger);
        ledger.commit().await
    }

    pub fn rows_per_scan(&self) -> usize {
        self.board.thresholds.rows_per_scan
    }

    /// Runs a rule that may take long on a thread of its own, where it holds up no other task.
    pub async fn run_long<T: Send + 'static>(
        &mut self,
        rule: impl FnOnce(&mut BoardUpdate) -> T + Send + 'static,
    ) -> Result<T, StoreError> {
        let mut update = std::mem::take(&mut self.update);
        let outcome = spawn_blocking(move || (rule(&mut update), update)).await;
        let (value, update) =
            outcome.map_err(|_| StoreError::Unreachable("the process is stopping".into()))?;
        self.update = update;
        Ok(value)
    }

    /// Loads the rows that `want` asks for.
    pub async fn load(
        &mut self,
        want: impl FnOnce(&mut BoardUpdate, &mut WantedRows),
    ) -> Result<(), StoreError> {
        let mut wanted = WantedRows::default();
        want(&mut self.update, &mut wanted);
        self.update
            .provide(lookup::find(&mut self.ledger, wanted).await?);
        Ok(())
    }

    /// Loads the rows that `want` asks for with each item, for a scan's worth of items at a time.
    pub async fn load_for_each<T>(
        &mut self,
        items: &[T],
        want: impl Fn(&mut BoardUpdate, &T, &mut WantedRows),
    ) -> Result<(), StoreError> {
        for part in items.chunks(2 * self.rows_per_scan()) {
            self.load(|update, wanted| part.iter().for_each(|item| want(update, item, wanted)))
                .await?;
        }
        Ok(())
    }

    pub async fn load_seasons(&mut self, ids: &[SeasonId]) -> Result<(), StoreError> {
        self.load_for_each(ids, |update, id, wanted| update.want_season(id, wanted))
            .await
    }

    /// Loads all that admitting these results needs.
    pub async fn load_to_admit(&mut self, results: &[CheckedResult]) -> Result<(), StoreError> {
        self.load_for_each(results, admit::want_rows).await?;
        self.load_for_each(results, admit::want_rows_of_repeat)
            .await
    }

    /// Takes results from a scan, loads all that counting them needs, and returns their ids.
    pub async fn load_to_count(
        &mut self,
        scanned: Vec<StoredResult>,
    ) -> Result<Vec<ResultId>, StoreError> {
        let mut ids = Vec::with_capacity(scanned.len());
        self.load(|update, wanted| {
            for stored in scanned {
                update.want_standings(
                    &stored.id.player_id,
                    stored.result.outcome.ended_at_ms,
                    wanted,
                );
                ids.push(stored.id.clone());
                update.rows.provide_scanned(stored);
            }
        })
        .await?;
        Ok(ids)
    }

    /// Applies a rule to each result of a queue. Returns for how many it returned true.
    pub async fn apply_to_queue(
        &mut self,
        mut scan: QueueScan,
        rule: impl Fn(&mut BoardUpdate, &ResultId) -> bool,
    ) -> Result<usize, StoreError> {
        let mut count = 0;
        while let Some(scanned) = scan.next(&mut self.ledger).await? {
            for id in self.load_to_count(scanned).await? {
                count += usize::from(rule(&mut self.update, &id));
            }
            self.flush_if_large().await?;
        }
        Ok(count)
    }

    /// Reads the results that a recount needs, and sets the standings that they add up to.
    pub async fn recount(&mut self, mut recount: Recount) -> Result<(), Fault> {
        self.load_seasons(&recount.seasons()).await?;
        self.load_for_each(&recount.standings(), |update, id, wanted| {
            update.rows.want_player(&id.player_id, wanted);
            update.rows.want_standing(&id.season, &id.player_id, wanted);
        })
        .await?;
        // Seasons with few results are read through, so that correcting a day costs nothing for its players' other days.
        let players = recount.players();
        let spans_ms = recount.spans_ms(&self.update);
        let thresholds = self.board.thresholds;
        let few = thresholds
            .results_read_by_time
            .max(players.len() * thresholds.results_per_recounted_player);
        if results::are_at_most(&mut self.ledger, &spans_ms, few).await? {
            for span_ms in spans_ms {
                let mut scan = TimeScan::new(span_ms, None, self.rows_per_scan());
                while let Some(results) = scan.next(&mut self.ledger).await? {
                    recount.add_stored(&mut self.update, &results);
                }
            }
        } else {
            let mut scan = PlayerScan::new(players, self.rows_per_scan());
            while let Some(results) = scan.next(&mut self.ledger).await? {
                recount.add_stored(&mut self.update, &results);
            }
        }
        self.run_long(|update| recount.finish(update)).await?
    }

    /// Stores the changed rows and forgets all loaded ones, if they are many.
    pub async fn flush_if_large(&mut self) -> Result<(), StoreError> {
        let most = self.board.thresholds.rows_in_memory;
        let count = self.update.rows.count();
        if matches!(self.mode, Mode::Write { .. }) && count > most {
            self.store_effects().await?;
            self.ledger.send_writes().await?;
        } else if count > most * DRY_RUN_ROOM {
            self.update.take_effects();
        }
        Ok(())
    }

    /// Hands the effects so far to the ledger, whose later reads see them. The rules must load their rows again.
    pub async fn store_effects(&mut self) -> Result<(), StoreError> {
        assert!(
            matches!(self.mode, Mode::Write { .. }),
            "a dry run stores nothing"
        );
        let Effects {
            clears_board,
            players,
            results,
            standings,
            sort_keys,
            rulings,
            redactions,
            withdrawn_certificates,
        } = self.update.take_effects();
        let ledger = &mut self.ledger;
        if clears_board {
            boards::clear(ledger);
        }
        players::save(ledger, players);
        results::delete(ledger, results.deleted);
        results::update(ledger, results.updated);
        results::insert(ledger, results.inserted);
        standings::delete(ledger, standings.deleted);
        standings::update(ledger, standings.updated);
        standings::insert(ledger, standings.inserted);
        rulings::save(ledger, rulings.iter().map(ruling_row));
        redactions::insert(ledger, self.update.now_ms, &redactions);
        for season in &withdrawn_certificates {
            certificates::delete_provisional(ledger, season);
        }
        self.sort_keys
            .store(ledger, &self.board.bounds, sort_keys)
            .await
    }

    /// Returns the commit, which the rankings have yet to be given, and the state after it.
    pub async fn commit_to_ledger(mut self) -> Result<(Commit, BoardState), StoreError> {
        self.store_effects().await?;
        let Self {
            board,
            mut ledger,
            mut update,
            sort_keys,
            mode: _turn,
        } = self;
        sort_keys
            .finish(&mut ledger, &board.bounds, &mut update)
            .await?;
        let finished = update.finish(fastrand::u64(..));
        let state = finished.state;
        boards::save(&mut ledger, &board.id, &state);
        seasons::save(
            &mut ledger,
            finished
                .changed_seasons
                .iter()
                .map(|id| (id, &state.seasons.by_id[id])),
        );
        if finished.is_logged {
            commits::insert(&mut ledger, &finished.commit);
        }
        ledger.commit().await?;
        Ok((finished.commit, state))
    }

    /// Commits, and then updates the rankings. If that fails the commit still stands, and publishers mend the rankings.
    pub async fn commit(self) -> Result<BoardState, StoreError> {
        let board = self.board;
        let (commit, state) = self.commit_to_ledger().await?;
        apply_to_rankings(board, &commit, &state).await.ok();
        Ok(state)
    }
}
