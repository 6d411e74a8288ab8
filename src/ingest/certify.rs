//! Counts a closed season again from its results alone, and signs the outcome once it has settled.
//!
//! The counting holds no lock. Its outcome is stored only if the season has not changed meanwhile and nobody else was
//! quicker, so any number of processes make one certificate.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::{
    Book, Fault, Verdict,
    draft::Draft,
    head::Head,
    keys::{Kind, last_id},
    record::{Player, Record, time},
    session::{Session, damaged, decode},
};
use crate::{
    board::{Season, SeasonId, Tally},
    certificate::{CERTIFIED_TOP, Certificate, Difference, FORMAT, Line, Scored, Shortlist, Standings, Status, Terms},
    frame::Row,
    metrics::METRICS,
    store::{StoreError, ledger::Key, ranking::Ranking},
};

const DIFFERENCES_LISTED: usize = 100;

/// A season whose standings are not those of a final certificate.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Uncertified {
    /// The positions of its last change, and of the last that has been counted.
    pub changed_at: u64,
    counted_at: Option<u64>,
    /// An admin has cut its settling period short.
    is_settled: bool,
}

fn parse(json: &[u8]) -> Result<Certificate, StoreError> {
    serde_json::from_slice(json).map_err(damaged)
}

async fn read(session: &mut Session, key: Key) -> Result<Option<Certificate>, StoreError> {
    session.bytes(&key).await?.map(parse).transpose()
}

impl Book {
    /// One revision, or else the certificate that stands now. Revision 0 is that one while it is provisional.
    pub(super) async fn certificate(
        &self,
        season: &SeasonId,
        revision: Option<u32>,
    ) -> Result<Option<Arc<Certificate>>, StoreError> {
        let key = revision
            .filter(|&revision| revision > 0)
            .map_or_else(|| self.keys.certified(season), |revision| self.keys.revision(season, revision));
        let certificate = self.ledger.get(key).await?.as_deref().map(parse).transpose()?;
        Ok(certificate.filter(|found| revision.is_none_or(|revision| revision == found.summary.revision)).map(Arc::new))
    }

    pub(super) async fn certify_seasons(&self, head: &Head) -> Result<(), StoreError> {
        let (rules, now_ms) = (&self.rules, self.now_ms());
        for (id, &seen) in &head.uncertified {
            let Some(season) = rules.find_season(id) else { continue };
            if head.is_closed(&season, rules, now_ms) && !head.may_withhold(&season, rules, now_ms) {
                let is_due = self.has_settled(head, &season, seen)
                    && self.has_no_holds(&mut self.snapshot().await?.0, head, &season).await?;
                if seen.counted_at != Some(seen.changed_at)
                    || is_due
                    || self.certificate_key.is_none() && !head.open.contains_key(id)
                {
                    self.certify(&season, head, seen).await?;
                }
            }
        }
        Ok(())
    }

    fn has_settled(&self, head: &Head, season: &Season, seen: Uncertified) -> bool {
        let due_ms = head.closed_at_ms(season, &self.rules) + self.rules.settling.as_millis() as i64;
        self.certificate_key.is_some() && (seen.is_settled || due_ms <= self.now_ms())
    }

    /// Unlike for an archive, a late result counts here.
    async fn has_no_holds(&self, session: &mut Session, head: &Head, season: &Season) -> Result<bool, StoreError> {
        let mut is_clear = !head.open.contains_key(&season.id);
        for queue in [Kind::Held, Kind::Withheld] {
            let during = self.keys.during(queue, season.start.as_millisecond()..head.end_ms(season));
            is_clear = is_clear && session.scan(during, 1).await?.is_empty();
        }
        Ok(is_clear)
    }

    async fn recount(&self, terms: &Terms) -> Result<Vec<Line>, StoreError> {
        let (mut range, mut shortlist, mut current) =
            (self.keys.all(Kind::Result), Shortlist::default(), None::<(String, Tally)>);
        loop {
            let (began, (mut session, _)) = (Instant::now(), self.snapshot().await?);
            let Some(rows) = session.next_rows(&mut range).await? else { break };
            let mut results = Vec::new();
            for (key, value) in rows {
                let record: Record = decode(&value)?;
                results.extend(terms.covers(record.outcome.ended_at_ms).then(|| (self.keys.ids_of(&key), record)));
            }
            session.load(results.iter().map(|((player_id, _), _)| self.keys.player(player_id)).collect()).await?;
            for ((player_id, match_id), record) in results {
                let player: Player = session.get(&self.keys.player(&player_id)).await?.unwrap_or_default();
                if record.is_public(&player) {
                    let mut tally = record.tally(&match_id, &player);
                    match current.take() {
                        Some((same, sum)) if same == player_id => tally = sum.plus(tally, &self.rules),
                        Some((other, sum)) => shortlist.offer(&self.rules, sum.standing(&other)),
                        None => {}
                    }
                    current = Some((player_id, tally));
                }
            }
            drop(session);
            // Results for other seasons go on meanwhile.
            sleep(began.elapsed() / 2).await;
        }
        current.into_iter().for_each(|(player_id, sum)| shortlist.offer(&self.rules, sum.standing(&player_id)));
        Ok(shortlist.lines(&self.rules))
    }

    async fn differences(&self, season: &Season, head: &Head, lines: &[Line]) -> Result<Vec<Difference>, StoreError> {
        self.prepare(season).await?;
        let shown = self
            .rules
            .exact_top
            .filter(|_| head.open.contains_key(&season.id))
            .map_or(CERTIFIED_TOP, |top| top.min(CERTIFIED_TOP));
        let rows = self.rows(season, 0, shown).await?;
        let certified = |line: &Line| Scored {
            player_id: line.player_id.clone(),
            score: line.score,
            subscores: line.subscores.clone(),
        };
        let live = |row: &Arc<Row>| Scored {
            player_id: row.player_id.to_string(),
            score: row.score,
            subscores: row.subscores.to_vec(),
        };
        let pairs = (0..shown).map(|at| Difference {
            rank: at + 1,
            certified: lines.get(at).map(certified),
            live: rows.get(at).map(live),
        });
        Ok(pairs.filter(|pair| pair.certified != pair.live).take(DIFFERENCES_LISTED).collect())
    }

    async fn certify(&self, season: &Season, head: &Head, seen: Uncertified) -> Result<(), StoreError> {
        let terms = Terms::new(&self.rules, season.start, time(head.end_ms(season)));
        let entries = self.recount(&terms).await?;
        let differences = self.differences(season, head, &entries).await?;

        let mut draft = self.draft().await?;
        if draft.head.uncertified.get(&season.id) != Some(&seen)
            || draft.head.may_withhold(season, &self.rules, draft.now_ms)
        {
            return Ok(());
        }
        let last = draft.session.scan(self.keys.all_of(Kind::Revision, season.id.as_str()), 1).await?.pop();
        let last = last.map(|(_, json)| parse(&json)).transpose()?;
        let says_the_same = |last: &&Certificate| {
            serde_json::from_str(&last.file).is_ok_and(|old: Standings| old.entries == entries && old.terms == terms)
        };
        let (certificate, count) = match last.as_ref().filter(says_the_same) {
            Some(last) => (last.clone(), 0),
            None => {
                // A final certificate that is known to be wrong does not wait for its successor.
                let is_correction = read(&mut draft.session, self.keys.certified(&season.id))
                    .await?
                    .is_some_and(|standing| standing.summary.status == Status::Final);
                let is_due = self.has_settled(&draft.head, season, seen)
                    && self.has_no_holds(&mut draft.session, &draft.head, season).await?;
                let key = self.certificate_key.as_deref().filter(|_| is_correction || is_due);
                let standings = Standings {
                    grandstand_standings: FORMAT,
                    board: self.id.clone(),
                    season: season.id.clone(),
                    status: if key.is_some() { Status::Final } else { Status::Provisional },
                    revision: key.map_or(0, |_| last.as_ref().map_or(1, |last| last.summary.revision + 1)),
                    previous_sha256: last.map(|last| last.summary.sha256),
                    issued_at: time(draft.now_ms),
                    ledger_position: head.mark.position,
                    terms,
                    key_id: None,
                    entries,
                    seal: None,
                };
                let count = differences.len();
                (Certificate::new(standings, key, differences), count)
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
        if self.certificate_key.is_none() || self.snapshot().await?.0.scan(all.clone(), 1).await?.is_empty() {
            return Ok(());
        }
        let mut draft = self.draft().await?;
        for (key, _) in draft.session.scan(all.clone(), u32::MAX as usize).await? {
            draft.head.uncertified.entry(last_id(&key).parse().map_err(damaged)?).or_default();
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
            self.session.set(keys.revision(id, certificate.summary.revision), Some(json));
        } else if self.book.certificate_key.is_none() && !self.head.open.contains_key(id) {
            // Out of the head, which each commit writes.
            self.session.set(keys.unsigned(id), Some(Vec::new()));
        } else {
            self.head.uncertified.insert(id.clone(), Uncertified { counted_at: Some(seen.changed_at), ..seen });
        }
    }

    /// Ends a closed season's settling period now.
    pub fn end_settling(&mut self, name: &mut String) -> Result<Verdict, Fault> {
        let season = self.begun_season(name)?;
        if !self.is_closed(&season) {
            return Err(Fault::Conflict(format!("the season {name} has not closed; finish it first")));
        }
        let was_settled =
            self.head.uncertified.get_mut(&season.id).is_none_or(|seen| std::mem::replace(&mut seen.is_settled, true));
        Ok(Verdict { took_effect: !was_settled, ..Verdict::default() })
    }
}
