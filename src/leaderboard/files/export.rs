//! Writes a whole ledger, or one season of it for the public.

use std::{collections::HashSet, hash::BuildHasher, io::Write, ops::Range};

use anyhow::ensure;

use super::export_format::{FORMAT, Line};
use crate::{
    board::{
        BoardId, BoardState, Freeze, Meta, ResultId, Rules, Season, SeasonId, StoredResult,
        timestamp,
    },
    leaderboard::{
        moderation::listing::read_logged,
        rules::{listed_result::ListedResult, ruling::Ruling, thresholds::Thresholds},
    },
    store::ledger::{
        Ledger, Transaction,
        tables::{
            boards, certificates, players,
            results::{self, PlayerScan},
            rulings,
        },
    },
};

/// A closed season to be written in a form that can be published: without held results, notes, or ids of keys and servers.
pub struct OneSeason {
    pub board: BoardId,
    pub rules: Rules,
    pub season: Season,
}

/// Writes the ledger as it is at one instant, and returns how many results each board has.
pub async fn export(
    ledger: &Ledger,
    only: Option<&OneSeason>,
    out: impl Write,
) -> anyhow::Result<Vec<(BoardId, usize)>> {
    let mut export = Export {
        ledger: ledger.read_all_boards().await?,
        out,
        lines: 0,
        rows_per_scan: Thresholds::default().rows_per_scan,
    };
    export.write(&Line::GrandstandLedger(FORMAT))?;
    let mut counts = Vec::new();
    for id in boards::list(&mut export.ledger).await? {
        if only.is_some_and(|only| only.board != id) {
            continue;
        }
        let state = boards::switch_to(&mut export.ledger, &id).await?;
        let now_ms = ledger.now_ms();
        let mut public = only
            .map(|only| PublicPart::new(only, &state, now_ms))
            .transpose()?;
        export.write(&board_line(&id, &state, now_ms))?;
        export.write_players(public.as_ref()).await?;
        let count = export
            .write_results(state.counting_rules.decimals, public.as_mut())
            .await?;
        export
            .write_rulings(state.last_ruling, public.as_ref())
            .await?;
        export.write_certificates(public.as_ref()).await?;
        counts.push((id, count));
    }
    export.write(&Line::End(export.lines))?;
    export.out.flush()?;
    Ok(counts)
}

fn board_line(id: &BoardId, state: &BoardState, now_ms: i64) -> Line {
    let seasons = state.seasons.by_id.iter();
    let finished =
        seasons.filter_map(|(id, season)| Some((id.clone(), timestamp(season.finished_at_ms?))));
    let frozen_at_ms = match state.freeze {
        // The file has only a time, so that of a freeze that has begun must not be one to come.
        Freeze::Begun { at_ms } => Some(at_ms.min(now_ms)),
        freeze => freeze.at_ms(),
    };
    Line::Board {
        id: id.clone(),
        finished: finished.collect(),
        frozen_at: frozen_at_ms.map(timestamp),
        delay_s: state.delay_s,
    }
}

/// Decides which rows bear on the one season that is written.
struct PublicPart {
    season: SeasonId,
    span_ms: Range<i64>,
    /// The players that have been written, and each of them with each match. They are hashes, as there may be millions.
    written: HashSet<u64>,
}

impl PublicPart {
    fn new(
        OneSeason { rules, season, .. }: &OneSeason,
        state: &BoardState,
        now_ms: i64,
    ) -> anyhow::Result<Self> {
        ensure!(
            state.seasons.is_closed(season, rules, now_ms)
                && !state.may_withhold(season, rules, now_ms),
            "the season {} has not closed, or is still frozen or delayed",
            season.id
        );
        Ok(Self {
            season: season.id.clone(),
            span_ms: state.seasons.span_ms(season),
            written: HashSet::new(),
        })
    }

    fn hash(player_id: &str, match_id: Option<&str>) -> u64 {
        foldhash::quality::FixedState::default().hash_one((player_id, match_id))
    }

    fn has_result(&self, stored: &StoredResult) -> bool {
        stored.result.holds.is_empty() && self.span_ms.contains(&stored.result.outcome.ended_at_ms)
    }

    fn note_written(&mut self, id: &ResultId) {
        self.written.extend(
            [None, Some(&*id.match_id)].map(|match_id| Self::hash(&id.player_id, match_id)),
        );
    }

    fn has_ruling(
        &self,
        Ruling {
            player_id,
            match_id,
            season,
            ..
        }: &Ruling,
    ) -> bool {
        season
            .as_ref()
            .is_none_or(|season| season == self.season.as_str())
            && player_id.as_ref().is_none_or(|player_id| {
                self.written
                    .contains(&Self::hash(player_id, match_id.as_deref()))
            })
    }
}

struct Export<W> {
    ledger: Transaction,
    out: W,
    lines: u64,
    rows_per_scan: usize,
}

impl<W: Write> Export<W> {
    fn write(&mut self, line: &Line) -> anyhow::Result<()> {
        serde_json::to_writer(&mut self.out, line)?;
        self.lines += 1;
        Ok(self.out.write_all(b"\n")?)
    }

    async fn write_players(&mut self, public: Option<&PublicPart>) -> anyhow::Result<()> {
        let mut last = String::new();
        loop {
            let players = players::after(&mut self.ledger, &last, self.rows_per_scan).await?;
            let Some((last_id, _)) = players.last() else {
                return Ok(());
            };
            last = last_id.clone();
            for (player_id, player) in players {
                let is_wanted = match public {
                    Some(public) => player.is_banned && self.has_played(&player_id, public).await?,
                    None => player.has_ruling(),
                };
                if is_wanted {
                    self.write(&Line::Player {
                        player_id,
                        banned: player.is_banned,
                        name: player.name,
                    })?;
                }
            }
        }
    }

    async fn has_played(&mut self, player_id: &str, public: &PublicPart) -> anyhow::Result<bool> {
        let mut scan = PlayerScan::new(vec![player_id.to_owned()], self.rows_per_scan);
        while let Some(results) = scan.next(&mut self.ledger).await? {
            if results.iter().any(|stored| public.has_result(stored)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns how many it wrote.
    async fn write_results(
        &mut self,
        decimals: u8,
        mut public: Option<&mut PublicPart>,
    ) -> anyhow::Result<usize> {
        let mut last = ResultId::default();
        let mut count = 0;
        loop {
            let results = results::after(&mut self.ledger, &last, self.rows_per_scan).await?;
            let Some(last_result) = results.last() else {
                return Ok(count);
            };
            last = last_result.id.clone();
            for mut stored in results {
                if let Some(public) = &mut public {
                    if !public.has_result(&stored) {
                        continue;
                    }
                    public.note_written(&stored.id);
                    stored.result.server_id = None;
                    stored.result.key_id = None;
                    stored.result.meta = Meta::default();
                }
                count += 1;
                self.write(&Line::Result(ListedResult::of(stored, decimals).into()))?;
            }
        }
    }

    async fn write_rulings(
        &mut self,
        mut newest: u64,
        public: Option<&PublicPart>,
    ) -> anyhow::Result<()> {
        loop {
            let rows = rulings::up_to(&mut self.ledger, newest, self.rows_per_scan).await?;
            let Some(oldest) = rows.last() else {
                return Ok(());
            };
            newest = oldest.number - 1;
            for row in &rows {
                let mut logged = read_logged(row)?;
                if let Some(public) = public {
                    if !public.has_ruling(&logged.ruling) {
                        continue;
                    }
                    logged.ruling.note = None;
                }
                self.write(&Line::Ruling(logged.into()))?;
            }
        }
    }

    async fn write_certificates(&mut self, public: Option<&PublicPart>) -> anyhow::Result<()> {
        for (season, revision) in certificates::list_signed(&mut self.ledger).await? {
            if public.is_none_or(|public| public.season == season)
                && let Some(certificate) =
                    certificates::revision(&mut self.ledger, &season, revision).await?
            {
                self.write(&Line::Certificate(certificate.into()))?;
            }
        }
        Ok(())
    }
}
