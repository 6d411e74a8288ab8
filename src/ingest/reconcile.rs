//! Holds each ranking against the ledger, for damage that its label does not show, such as a hand in Redis.

use tokio::time::{Instant, sleep};

use super::{
    Book,
    follow::{Reached, whole_at},
    session::Session,
};
use crate::{
    board::Season,
    metrics::METRICS,
    store::{StoreError, ranking::Question},
};

/// It rests this many times as long as it works.
const REST: u32 = 9;

impl Book {
    /// Drops each ranking that differs, to be built again. Returns how many differences it found.
    pub async fn reconcile(&self) -> Result<usize, StoreError> {
        let mut found = 0;
        let head = self.head().await?;
        for season in self.open_seasons(&head) {
            let (mut range, mut suspects) = (self.ranked_keys(&head, &season.id), Vec::new());
            let mut began = Instant::now();
            while let Some(entries) = {
                self.next_entries(&mut self.snapshot().await?.0, &season.id, &mut range)
                    .await?
            } {
                let ids: Vec<&str> = entries
                    .iter()
                    .filter_map(|entry| str::from_utf8(entry.player_id()).ok())
                    .collect();
                let (_, reply) = self.index.ask(&season.id, Question::Players(&ids)).await?;
                let pairs = ids.iter().zip(&entries).zip(reply.found);
                suspects.extend(
                    pairs
                        .filter(|((_, entry), found)| {
                            found.as_ref().is_none_or(|(_, ranked)| ranked != *entry)
                        })
                        .map(|((id, _), _)| id.to_string()),
                );
                if suspects.len() >= self.thresholds.suspects_per_check {
                    found += self.judge(&season, &std::mem::take(&mut suspects)).await?;
                }
                sleep(began.elapsed() * REST).await;
                began = Instant::now();
            }
            found += self.judge(&season, &suspects).await?;
        }
        Ok(found)
    }

    /// Most suspects have only scored meanwhile. This looks again, with the board held still.
    async fn judge(&self, season: &Season, suspects: &[String]) -> Result<usize, StoreError> {
        if self.nudge(season, &self.head().await?).await? != Reached::Head {
            return Ok(0);
        }
        let (mut session, head) = self
            .begin(Session::new(self.ledger.write(&self.id).await?))
            .await?;
        let Some(open) = head.open.get(&season.id) else {
            return Ok(0);
        };
        let (label, _) = self.index.ask(&season.id, Question::Total).await?;
        if let Some((next, changes)) = self.next_step(&mut session, &head, season, &label).await? {
            self.index
                .apply(&season.id, &label, &next, &changes)
                .await?;
        }
        let ids: Vec<&str> = suspects.iter().map(String::as_str).collect();
        let (label, reply) = self.index.ask(&season.id, Question::Players(&ids)).await?;
        if label != whole_at(head.mark) {
            return Ok(0);
        }
        let expected = self
            .entries_of(&mut session, &season.id, &ids)
            .await?
            .into_iter();
        let expected =
            expected.map(|entry| entry.filter(|entry| head.is_ranked(&season.id, entry)));
        let wrong = expected
            .zip(reply.found)
            .filter(|(entry, found)| entry.as_ref() != found.as_ref().map(|(_, entry)| entry))
            .count();
        let differences = wrong.max(
            reply.count.abs_diff(
                head.cut(&season.id)
                    .map_or(open.players, |(_, ranked)| *ranked),
            ),
        );
        if differences > 0 {
            METRICS.ranking_mismatches.inc_by(differences as u64);
            tracing::error!(board = %self.id, season = %season.id, differences, "the ranking differs from the ledger, and is built again");
            self.index.apply(&season.id, &label, &[], &[]).await?;
        }
        Ok(differences)
    }
}
