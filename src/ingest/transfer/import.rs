//! Reads an export into boards that have no results.

use std::{io::BufRead, sync::Arc};

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;

use super::{Line, lines};
use crate::{
    board::BoardId,
    ingest::{
        Action, Book, Recorded, Ruling, Verdict,
        draft::{Draft, Touched},
        head::Head,
        record::Player,
        session::encode,
        withhold::Stored,
    },
};

/// Reads the file through, and returns its boards that are among `books`, and the others.
pub async fn check(
    file: impl BufRead,
    books: &[Arc<Book>],
) -> anyhow::Result<(Vec<BoardId>, Vec<BoardId>)> {
    let (mut known, mut unknown, mut book) = (Vec::new(), Vec::new(), None);
    for line in lines(file) {
        match line? {
            (_, Line::Board { id, .. }) => {
                book = books.iter().find(|book| book.id == id);
                if let Some(book) = book {
                    ensure_empty(
                        &Head::read(book.ledger.get(book.keys.head()).await?.as_deref())?,
                        &id,
                    )?;
                }
                if book.is_some() {
                    &mut known
                } else {
                    &mut unknown
                }
                .push(id);
            }
            (number, Line::Result(listed)) => drop(
                book.map(|book| listed.stored(&book.rules))
                    .transpose()
                    .with_context(|| format!("line {number}"))?,
            ),
            _ => {}
        }
    }
    Ok((known, unknown))
}

fn ensure_empty(head: &Head, id: &BoardId) -> anyhow::Result<()> {
    ensure!(
        head.newest_ms.is_none(),
        "board {id} already has results; import into an empty ledger, or clear the board"
    );
    Ok(())
}

/// Each board is taken whole or not at all. Those that are not among `books` are passed over.
pub async fn import(
    file: impl BufRead,
    books: &[Arc<Book>],
    mut report: impl FnMut(&BoardId, Imported),
) -> anyhow::Result<()> {
    let mut current: Option<Import> = None;
    for line in lines(file).map(Some).chain([None]) {
        match (line.transpose()?, &mut current) {
            (line @ (None | Some((_, Line::Board { .. }))), _) => {
                if let Some(import) = current.take() {
                    let id = import.draft.book.id.clone();
                    report(
                        &id,
                        import
                            .finish()
                            .await
                            .with_context(|| format!("board {id}"))?,
                    );
                }
                if let Some((
                    _,
                    Line::Board {
                        id,
                        finished,
                        frozen_at,
                        delay_s,
                    },
                )) = line
                    && let Some(book) = books.iter().find(|book| book.id == id)
                {
                    let mut draft = book.draft().await?;
                    ensure_empty(&draft.head, &id)?;
                    draft.head.finished = finished
                        .into_iter()
                        .map(|(season, at)| (season, at.as_millisecond()))
                        .collect();
                    (draft.head.frozen_at_ms, draft.head.delay_s) =
                        (frozen_at.map(Timestamp::as_millisecond), delay_s);
                    draft.head.freeze_has_begun = false;
                    draft.head.imported_at_ms = Some(draft.now_ms);
                    draft.starts_afresh = true;
                    current = Some(Import {
                        draft,
                        results: Vec::new(),
                        rulings: Vec::new(),
                        tally: Imported::default(),
                        unsure: Touched::new(),
                    });
                }
            }
            (Some((number, line)), Some(import)) => import
                .take(line)
                .await
                .with_context(|| format!("line {number}"))?,
            _ => {}
        }
    }
    Ok(())
}

#[derive(Default)]
pub struct Imported {
    pub results: usize,
    /// Those that are stored, but fall in none of the board's seasons.
    pub in_no_season: usize,
}

struct Import<'a> {
    draft: Draft<'a>,
    results: Vec<Stored>,
    rulings: Vec<Recorded>,
    tally: Imported,
    /// Players whose sum did not fit at some point, though the whole may.
    unsure: Touched,
}

impl Import<'_> {
    async fn take(&mut self, line: Line) -> anyhow::Result<()> {
        let book = self.draft.book;
        match line {
            Line::Player {
                player_id,
                banned,
                name,
            } => {
                ensure!(self.tally.results == 0, "players must come before results");
                self.draft.session.set(
                    book.keys.player(&player_id),
                    Some(encode(&Player {
                        is_banned: banned,
                        name,
                    })),
                );
            }
            Line::Result(listed) => {
                self.results.push(listed.stored(&book.rules)?);
                self.tally.results += 1;
            }
            Line::Ruling(recorded) => self.rulings.push(*recorded),
            Line::Certificate(certificate) => {
                let (key, json) = (
                    book.keys
                        .revision(&certificate.season, certificate.summary.revision),
                    serde_json::to_vec(&certificate)?,
                );
                let is_free = self
                    .draft
                    .session
                    .bytes(&key)
                    .await?
                    .is_none_or(|stored| stored == json);
                ensure!(
                    is_free,
                    "the ledger already has another certificate with this season and revision"
                );
                self.draft.session.set(key, Some(json));
            }
            _ => bail!("this line is out of place"),
        }
        if self.results.len() >= book.thresholds.results_per_flush {
            self.flush().await
        } else {
            Ok(())
        }
    }

    async fn flush(&mut self) -> anyhow::Result<()> {
        let (draft, results) = (&mut self.draft, std::mem::take(&mut self.results));
        draft.prepare_for(&results).await?;
        for Stored {
            player_id,
            match_id,
            record,
        } in &results
        {
            let (player, key) = (
                draft.player(player_id).await?,
                draft.book.keys.result(player_id, match_id),
            );
            ensure!(
                draft.session.bytes(&key).await?.is_none(),
                "match {match_id:?} of player {player_id:?} is in it twice"
            );
            draft.put_in(player_id, match_id, record, &player);
            self.tally.in_no_season +=
                usize::from(draft.seasons_at(record.outcome.ended_at_ms).is_empty());
            if !draft.count(player_id, match_id, record, &player).await? {
                self.unsure.entry(player_id.clone()).or_default();
            }
        }
        draft.count_moves().await?;
        Ok(draft.session.flush(Vec::new()).await?)
    }

    async fn finish(mut self) -> anyhow::Result<Imported> {
        self.flush().await?;
        let Self {
            mut draft,
            mut rulings,
            tally,
            unsure,
            ..
        } = self;
        draft.derive(&unsure).await?;
        let keys = &draft.book.keys;
        rulings.sort_by_key(|recorded| recorded.number);
        draft
            .session
            .load(
                rulings
                    .iter()
                    .map(|recorded| keys.ruling(recorded.number))
                    .collect(),
            )
            .await?;
        for mut recorded in rulings {
            // A board that was cleared keeps its log, which may have these already.
            if draft.session.bytes(&keys.ruling(recorded.number)).await?
                != Some(&serde_json::to_vec(&recorded)?)
            {
                draft.head.rulings += 1;
                recorded.number = draft.head.rulings;
                draft.put_recorded(&recorded);
            }
        }
        draft.record(
            Ruling::new(Action::Import),
            Verdict {
                took_effect: true,
                added: tally.results,
                ..Verdict::default()
            },
        );
        draft.commit().await?;
        Ok(tally)
    }
}
