//! Copies one board of format 1 into the tables.

use std::collections::{BTreeMap, HashMap};

use serde_bytes::ByteBuf;

use super::{
    keys::{Kind, OldRow, OldRows, OldTables},
    progress::Progress,
    records::{Head, OldPlayer, OldResult, OldStanding, decode, sort_key_and_player},
};
use crate::{
    board::{
        BoardId, BoardState, BucketBounds, Certification, Cut, Freeze, MatchResult,
        PendingCertificate, Phase, Player, Queues, ResultId, SeasonId, SeasonState, Seasons,
        Sorting, StandingId, StoredResult, Tier, storable_text,
    },
    certificate::Certificate,
    store::{
        StoreError,
        ledger::{
            tables::{
                boards, certificates, histograms, players, results,
                rulings::{self, RulingRow},
                seasons, sort_keys, standings,
            },
            transaction::Transaction,
            values::damaged,
        },
    },
};

/// A new undated result is dated after its player's last one. That matters only if the last one's time is about now or
/// later, so times that are this much before the board's newest result are not copied.
const RECENT_MS: i64 = 61_000;

struct Conversion<'a> {
    transaction: &'a mut Transaction,
    tables: OldTables,
    board: String,
    seasons: BTreeMap<SeasonId, SeasonState>,
}

pub async fn convert(
    transaction: &mut Transaction,
    tables: OldTables,
    id: &BoardId,
    head: Head,
    progress: &mut Progress,
) -> Result<(), StoreError> {
    boards::create(transaction, id).await?;
    boards::save(transaction, id, &board_state(&head));
    let mut conversion = Conversion {
        transaction,
        tables,
        board: id.to_string(),
        seasons: BTreeMap::new(),
    };
    let players = conversion.copy_players(head.newest_ms.unwrap_or(0)).await?;
    conversion.copy_results(&players, progress).await?;
    conversion.copy_season_states(head);
    conversion.copy_standings(progress).await?;
    conversion.copy_rulings().await?;
    conversion.copy_certificates().await?;
    for (id, season) in conversion.seasons.clone() {
        match (season.phase, season.sorting) {
            (Phase::Archived, _) => conversion.copy_archive_order(&id).await?,
            (Phase::Open, Sorting::Sorted) => conversion.copy_tier_order(&id).await?,
            (Phase::Open, _) => {}
        }
    }
    seasons::save(conversion.transaction, &conversion.seasons);
    Ok(())
}

/// The last commit keeps its id, so a ranking in Redis that has reached it need not be built again.
fn board_state(head: &Head) -> BoardState {
    BoardState {
        last_commit: head.mark,
        counting_rules: head.ordering.clone(),
        newest_result_ms: head.newest_ms,
        seasons: Seasons {
            closed_up_to_ms: head.closed_up_to_ms,
            ..Seasons::default()
        },
        freeze: head
            .frozen_at_ms
            .map_or(Freeze::Off, |at_ms| Freeze::Scheduled { at_ms }),
        delay_s: head.delay_s,
        queues: Queues {
            in_review: head.held,
            withheld: head.withheld,
            next_release_ms: head.next_release_ms,
        },
        last_ruling: head.rulings,
        ..BoardState::default()
    }
}

fn two_ids(row: &OldRow) -> Result<[&str; 2], StoreError> {
    row.ids()?
        .try_into()
        .map_err(|_| damaged("a key without its two ids"))
}

impl Conversion<'_> {
    fn rows(&self, kind: Kind) -> OldRows {
        OldRows::new(self.tables, kind, &[&self.board])
    }

    fn rows_of_season(&self, kind: Kind, season: &SeasonId) -> OldRows {
        OldRows::new(self.tables, kind, &[&self.board, season.as_str()])
    }

    /// A season that was not listed as open had been archived.
    fn season(&mut self, id: SeasonId) -> &mut SeasonState {
        self.seasons
            .entry(id)
            .or_insert_with(|| SeasonState::empty(Phase::Archived))
    }

    async fn copy_players(
        &mut self,
        newest_ms: i64,
    ) -> Result<HashMap<String, Player>, StoreError> {
        let mut players = HashMap::<String, Player>::new();
        for row in self.rows(Kind::Player).all(self.transaction).await? {
            let OldPlayer { is_banned, name } = decode(&row.value)?;
            players.insert(
                row.ids()?[0].to_owned(),
                Player {
                    is_banned,
                    name: name.map(storable_text),
                    last_undated_ms: None,
                },
            );
        }
        let mut times = self.rows(Kind::LastUndatedTime);
        while let Some(rows) = times.next(self.transaction).await? {
            for row in rows {
                let time_ms: i64 = decode(&row.value)?;
                if newest_ms - time_ms <= RECENT_MS {
                    players
                        .entry(row.ids()?[0].to_owned())
                        .or_default()
                        .last_undated_ms = Some(time_ms);
                }
            }
        }
        players::save(self.transaction, players.clone().into_iter().collect());
        Ok(players)
    }

    async fn copy_results(
        &mut self,
        players: &HashMap<String, Player>,
        progress: &mut Progress,
    ) -> Result<(), StoreError> {
        let convert = |row: OldRow| {
            let [player_id, match_id] = two_ids(&row)?.map(str::to_owned);
            let result = MatchResult::from(decode::<OldResult>(&row.value)?);
            let state = result.state(players.get(&player_id).unwrap_or(&Player::default()));
            Ok(StoredResult {
                id: ResultId {
                    player_id,
                    match_id,
                },
                result,
                state,
            })
        };
        let mut old = self.rows(Kind::Result);
        while let Some(rows) = old.next(self.transaction).await? {
            progress.advance(rows.len());
            results::insert(
                self.transaction,
                rows.into_iter()
                    .map(convert)
                    .collect::<Result<_, StoreError>>()?,
            );
        }
        Ok(())
    }

    fn copy_season_states(&mut self, mut head: Head) {
        for (id, open) in head.open {
            let mut season = SeasonState {
                withheld_lead: open.withheld_lead,
                ..SeasonState::empty(Phase::Open)
            };
            // Sorting that was under way starts again.
            if let Some(tier) = head.tiers.remove(&id).filter(|tier| tier.stage == "Sorted") {
                let cut = tier.cut.map(|(sort_key, players_above)| Cut {
                    sort_key,
                    players_above,
                });
                season.sorting = Sorting::Sorted;
                season.tier = Some(Tier { top: tier.top, cut });
            }
            self.seasons.insert(id, season);
        }
        for (id, at_ms) in head.finished {
            self.season(id).finished_at_ms = Some(at_ms);
        }
        for (id, at_ms) in head.amended {
            self.season(id).amended_at_ms = Some(at_ms);
        }
        for (id, old) in head.uncertified {
            self.season(id).certification = Certification::Pending(PendingCertificate {
                changed_in_commit: old.changed_at,
                counted_up_to_commit: old.counted_at,
                is_settled: old.is_settled,
                has_signer: old.has_signer,
            });
        }
    }

    async fn copy_standings(&mut self, progress: &mut Progress) -> Result<(), StoreError> {
        let mut old = self.rows(Kind::Standing);
        while let Some(rows) = old.next(self.transaction).await? {
            progress.advance(rows.len());
            let mut converted = Vec::with_capacity(rows.len());
            for row in rows {
                let [season, player_id] = two_ids(&row)?;
                let id = StandingId {
                    season: season.parse().map_err(damaged)?,
                    player_id: player_id.to_owned(),
                };
                self.season(id.season.clone()).players += 1;
                converted.push((id, decode::<OldStanding>(&row.value)?.into()));
            }
            standings::insert(self.transaction, converted);
        }
        Ok(())
    }

    async fn copy_rulings(&mut self) -> Result<(), StoreError> {
        let convert = |row: OldRow| {
            let entry = String::from_utf8(row.value).map_err(damaged)?;
            let json: serde_json::Value = serde_json::from_str(&entry).map_err(damaged)?;
            let number = json["number"]
                .as_u64()
                .ok_or_else(|| damaged("a ruling without a number"))?;
            Ok(RulingRow {
                number,
                player_id: json["ruling"]["player_id"].as_str().map(str::to_owned),
                entry,
            })
        };
        let mut old = self.rows(Kind::Ruling);
        while let Some(rows) = old.next(self.transaction).await? {
            rulings::save(
                self.transaction,
                rows.into_iter()
                    .map(convert)
                    .collect::<Result<Vec<_>, StoreError>>()?,
            );
        }
        Ok(())
    }

    async fn copy_certificates(&mut self) -> Result<(), StoreError> {
        for kind in [Kind::SignedCertificate, Kind::CurrentCertificate] {
            let mut old = self.rows(kind);
            while let Some(rows) = old.next(self.transaction).await? {
                for row in rows {
                    let certificate: Certificate =
                        serde_json::from_slice(&row.value).map_err(damaged)?;
                    certificates::save(self.transaction, &certificate);
                    if matches!(kind, Kind::CurrentCertificate) {
                        self.season(certificate.season).certificate_revision =
                            Some(certificate.summary.revision);
                    }
                }
            }
        }
        for row in self.rows(Kind::Unsigned).all(self.transaction).await? {
            let season = self.season(row.ids()?[0].parse().map_err(damaged)?);
            if season.certification == Certification::UpToDate {
                season.certification = Certification::Unsigned;
            }
        }
        Ok(())
    }

    /// Each page becomes a bucket of the season's histogram.
    async fn copy_archive_order(&mut self, season: &SeasonId) -> Result<(), StoreError> {
        let mut pages = self.rows_of_season(Kind::ArchivePage, season);
        while let Some(rows) = pages.next(self.transaction).await? {
            for row in rows {
                let entries: Vec<ByteBuf> = decode(&row.value)?;
                let players: Option<_> = entries
                    .iter()
                    .map(|entry| sort_key_and_player(entry))
                    .collect();
                sort_keys::insert(
                    self.transaction,
                    season,
                    players.ok_or_else(|| damaged("a page of an archive"))?,
                );
            }
        }
        self.copy_histogram(Kind::ArchiveHistogram, season).await
    }

    async fn copy_tier_order(&mut self, season: &SeasonId) -> Result<(), StoreError> {
        // The player's id follows the last zero of a sort key.
        let with_player = |row: OldRow| {
            let player_id = row
                .rest_of_key
                .rsplit(|&byte| byte == 0)
                .next()
                .unwrap_or_default();
            let player_id = String::from_utf8_lossy(player_id).into_owned();
            (row.rest_of_key, player_id)
        };
        let mut old = self.rows_of_season(Kind::SortKey, season);
        while let Some(rows) = old.next(self.transaction).await? {
            sort_keys::insert(
                self.transaction,
                season,
                rows.into_iter().map(with_player).collect(),
            );
        }
        self.copy_histogram(Kind::TierHistogram, season).await
    }

    async fn copy_histogram(&mut self, kind: Kind, season: &SeasonId) -> Result<(), StoreError> {
        let rows = self
            .rows_of_season(kind, season)
            .all(self.transaction)
            .await?;
        let part = |name: &[u8]| {
            rows.iter()
                .find(|row| row.rest_of_key == name)
                .map(|row| &row.value[..])
        };
        if let Some(counts) = part(b"c") {
            let (_, counts): (u64, Vec<usize>) = decode(counts)?;
            let bounds: BucketBounds = part(b"f").map(decode).transpose()?.unwrap_or_default();
            histograms::save_counts(self.transaction, season, fastrand::u64(1..), &counts);
            histograms::save_bounds(self.transaction, season, &bounds);
        }
        Ok(())
    }
}
