//! Has a closed season counted again, and signs the outcome once it has settled.
//!
//! The counting holds no lock. Its outcome is stored only if the season has not changed meanwhile and nobody else was
//! quicker, so any number of processes make one certificate.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Book, Fault, Verdict,
    draft::Draft,
    head::Head,
    keys::{Kind, last_id},
    record::time,
    session::{Session, damaged, encode},
};
use crate::{
    board::{Season, SeasonId},
    certificate::{Certificate, Difference, FORMAT, Line, Standings, Status, Terms},
    metrics::METRICS,
    store::StoreError,
};

/// A season whose standings are not those of a final certificate.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Uncertified {
    /// The positions of its last change, and of the last that has been counted.
    pub changed_at: u64,
    counted_at: Option<u64>,
    /// An admin has cut its settling period short.
    is_settled: bool,
    /// Some process has the key, so one without it leaves the season waiting.
    has_signer: bool,
}

impl Uncertified {
    pub fn is_counted(self) -> bool {
        self.counted_at == Some(self.changed_at)
    }
}

/// A season that is being counted.
struct Pending {
    season: Season,
    seen: Uncertified,
    terms: Terms,
}

fn parse(json: &[u8]) -> Result<Certificate, StoreError> {
    serde_json::from_slice(json).map_err(damaged)
}

impl Book {
    /// One revision, or else the certificate that stands now. Revision 0 is that one while it is provisional.
    pub(super) async fn certificate(
        &self,
        season: &SeasonId,
        revision: Option<u32>,
    ) -> Result<Option<Arc<Certificate>>, StoreError> {
        let key = revision.filter(|&revision| revision > 0).map_or_else(
            || self.keys.certified(season),
            |revision| self.keys.revision(season, revision),
        );
        let certificate = self
            .ledger
            .get(key)
            .await?
            .as_deref()
            .map(parse)
            .transpose()?;
        Ok(certificate
            .filter(|found| revision.is_none_or(|revision| revision == found.summary.revision))
            .map(Arc::new))
    }

    /// Says whether there was any to do.
    pub(super) async fn certify_seasons(&self, head: &Head) -> Result<bool, StoreError> {
        let (rules, now_ms, mut pending, mut shown) =
            (&self.rules, self.now_ms(), Vec::new(), Vec::new());
        // The newest first, since somebody is waiting for it.
        for (id, &seen) in head.uncertified.iter().rev() {
            if pending.len() == self.thresholds.seasons_per_count {
                break;
            }
            let Some(season) = rules.find_season(id) else {
                continue;
            };
            if !head.is_closed(&season, rules, now_ms) || head.may_withhold(&season, rules, now_ms)
            {
                continue;
            }
            let is_due = self.has_settled(head, &season, seen)
                && self
                    .has_no_holds(&mut self.snapshot().await?.0, head, &season)
                    .await?;
            if !seen.is_counted() || is_due || self.is_to_be_parked(head, id, seen) {
                shown.push(self.shown(&season).await?);
                pending.push(Pending {
                    terms: Terms::new(rules, season.start, time(head.end_ms(&season))),
                    season,
                    seen,
                });
            }
        }
        let counted = self
            .recount(
                &pending
                    .iter()
                    .map(|pending| &pending.terms)
                    .collect::<Vec<_>>(),
            )
            .await?;
        let was_any = !pending.is_empty();
        for ((pending, shown), entries) in pending.into_iter().zip(shown).zip(counted) {
            self.certify(
                pending,
                head.mark.position,
                shown.differences(&entries),
                entries,
            )
            .await?;
        }
        Ok(was_any)
    }

    /// Without a key it would stay in the head for ever, which each commit writes.
    fn is_to_be_parked(&self, head: &Head, id: &SeasonId, seen: Uncertified) -> bool {
        self.certificate_key.is_none()
            && !seen.has_signer
            && !seen.is_settled
            && !head.open.contains_key(id)
    }

    fn has_settled(&self, head: &Head, season: &Season, seen: Uncertified) -> bool {
        let due_ms =
            head.closed_at_ms(season, &self.rules) + self.rules.settling.as_millis() as i64;
        self.certificate_key.is_some() && (seen.is_settled || due_ms <= self.now_ms())
    }

    /// Unlike for an archive, a late result counts here.
    async fn has_no_holds(
        &self,
        session: &mut Session,
        head: &Head,
        season: &Season,
    ) -> Result<bool, StoreError> {
        let mut is_clear = !head.open.contains_key(&season.id);
        for queue in [Kind::Held, Kind::Withheld] {
            let during = self
                .keys
                .during(queue, season.start.as_millisecond()..head.end_ms(season));
            is_clear = is_clear && session.scan(during, 1).await?.is_empty();
        }
        Ok(is_clear)
    }

    async fn certify(
        &self,
        Pending {
            season,
            seen,
            terms,
        }: Pending,
        ledger_position: u64,
        mut differences: Vec<Difference>,
        entries: Vec<Line>,
    ) -> Result<(), StoreError> {
        let (season, count) = (&season, differences.len());
        let mut draft = self.draft().await?;
        if draft.head.uncertified.get(&season.id) != Some(&seen)
            || draft.head.may_withhold(season, &self.rules, draft.now_ms)
        {
            return Ok(());
        }
        let last = draft
            .session
            .scan(self.keys.all_of(Kind::Revision, season.id.as_str()), 1)
            .await?
            .pop();
        let last = last.map(|(_, json)| parse(&json)).transpose()?;
        let says_the_same = |last: &&Certificate| {
            serde_json::from_str(&last.file)
                .is_ok_and(|old: Standings| old.entries == entries && old.terms == terms)
        };
        let certificate = match last.as_ref().filter(says_the_same) {
            Some(last) => last.clone(),
            None => {
                let standing = draft
                    .session
                    .bytes(&self.keys.certified(&season.id))
                    .await?
                    .map(parse)
                    .transpose()?;
                // A final certificate that is known to be wrong does not wait for its successor.
                let is_correction = standing
                    .as_ref()
                    .is_some_and(|standing| standing.summary.status == Status::Final);
                // The ranking that viewers saw has gone with the close.
                if let Some(standing) =
                    standing.filter(|_| !is_correction && differences.is_empty())
                {
                    differences = standing.summary.differences;
                }
                let is_due = self.has_settled(&draft.head, season, seen)
                    && self
                        .has_no_holds(&mut draft.session, &draft.head, season)
                        .await?;
                let key = self
                    .certificate_key
                    .as_deref()
                    .filter(|_| is_correction || is_due);
                let standings = Standings {
                    grandstand_standings: FORMAT,
                    board: self.id.clone(),
                    season: season.id.clone(),
                    status: if key.is_some() {
                        Status::Final
                    } else {
                        Status::Provisional
                    },
                    revision: key.map_or(0, |_| {
                        last.as_ref().map_or(1, |last| last.summary.revision + 1)
                    }),
                    previous_sha256: last.map(|last| last.summary.sha256),
                    issued_at: time(draft.now_ms),
                    ledger_position,
                    terms,
                    key_id: None,
                    entries,
                    seal: None,
                };
                Certificate::new(standings, key, differences)
            }
        };
        draft.put_certificate(&certificate, seen);
        let (commit, head) = draft.commit().await?;
        let (status, revision) = (certificate.summary.status, certificate.summary.revision);
        tracing::info!(board = %self.id, season = %season.id, ?status, revision, "the standings have been counted again");
        if count > 0 {
            METRICS.ranking_mismatches.inc_by(count as u64);
            tracing::error!(board = %self.id, season = %season.id, differences = count, "the live board differs from the certified standings");
        }
        self.spread(&commit, &head).await
    }

    /// Takes up the seasons that stayed provisional for want of a key.
    pub(super) async fn resume_certifying(&self) -> Result<(), StoreError> {
        let all = self.keys.all(Kind::Unsigned);
        if self.certificate_key.is_none()
            || self
                .snapshot()
                .await?
                .0
                .scan(all.clone(), 1)
                .await?
                .is_empty()
        {
            return Ok(());
        }
        let mut draft = self.draft().await?;
        for (key, _) in draft.session.scan(all.clone(), u32::MAX as usize).await? {
            draft
                .head
                .uncertified
                .entry(last_id(&key).parse().map_err(damaged)?)
                .or_default()
                .has_signer = true;
        }
        draft.session.flush(vec![all]).await?;
        draft.commit().await.map(drop)
    }
}

impl Draft<'_> {
    fn put_certificate(&mut self, certificate: &Certificate, seen: Uncertified) {
        let (keys, id) = (&self.book.keys, &certificate.season);
        let json = serde_json::to_vec(certificate).expect("a certificate has only string keys");
        self.session.set(keys.certified(id), Some(json.clone()));
        self.head.uncertified.remove(id);
        if certificate.summary.status == Status::Final {
            self.session
                .set(keys.revision(id, certificate.summary.revision), Some(json));
        } else if self.book.is_to_be_parked(&self.head, id, seen) {
            self.session.set(keys.unsigned(id), Some(encode(&())));
        } else {
            self.head.uncertified.insert(
                id.clone(),
                Uncertified {
                    counted_at: Some(seen.changed_at),
                    ..seen
                },
            );
        }
    }

    /// Ends a closed season's settling period now.
    pub async fn end_settling(&mut self, name: &mut String) -> Result<Verdict, Fault> {
        let season = self.begun_season(name)?;
        if !self.is_closed(&season) {
            return Err(Fault::Conflict(format!(
                "the season {name} has not closed; finish it first"
            )));
        }
        if self
            .session
            .bytes(&self.book.keys.unsigned(&season.id))
            .await?
            .is_some()
        {
            self.head.uncertified.entry(season.id.clone()).or_default();
        }
        let was_settled = self
            .head
            .uncertified
            .get_mut(&season.id)
            .is_none_or(|seen| std::mem::replace(&mut seen.is_settled, true));
        Ok(Verdict {
            took_effect: !was_settled,
            ..Verdict::default()
        })
    }
}
