//! A whole ledger as JSON Lines: for backups, for moving between stores, and for counting again under new rules.
//!
//! It holds results, rulings and final certificates. Standings and archives are derived again.

use std::{
    collections::{BTreeMap, HashSet},
    hash::BuildHasher,
    io::{BufRead, Write},
    sync::Arc,
};

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Action, Book, Listed, Recorded, Ruling, Submission, Verdict,
    draft::{Draft, Touched},
    head::Head,
    keys::{Keys, Kind, last_id},
    record::{Player, time},
    session::{Session, decode, encode},
    withhold::Stored,
};
use crate::{
    board::{BoardId, Rules, Season, SeasonId, Tally},
    certificate::{self, Certificate, Shortlist, Terms},
    store::ledger::Ledger,
};

const FORMAT: u32 = 1;
const RESULTS_PER_FLUSH: usize = 5000;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    /// The first line, with the format's version.
    GrandstandLedger(u32),
    /// The lines up to the next of these are its own.
    Board {
        id: BoardId,
        finished: BTreeMap<SeasonId, Timestamp>,
        frozen_at: Option<Timestamp>,
        #[serde(default)]
        delay_s: u32,
    },
    /// Before all results.
    Player {
        player_id: String,
        banned: bool,
        name: Option<String>,
    },
    Result(Box<Listed>),
    Ruling(Box<Recorded>),
    Certificate(Box<Certificate>),
    /// The last line, with the number of those before it.
    End(u64),
}

/// Writes the ledger as it is at one instant, and returns how many results each board has.
///
/// With `only`, it is one closed season of one board, fit to be published: it has no notes, and no ids of keys or servers.
pub async fn export(
    ledger: &dyn Ledger,
    only: Option<(&BoardId, &Rules, &Season)>,
    mut out: impl Write,
) -> anyhow::Result<Vec<(BoardId, usize)>> {
    let (mut session, mut lines, mut counts) = (Session::new(ledger.read().await?), 0, Vec::new());
    let mut write = |line: Option<Line>| {
        serde_json::to_writer(&mut out, &line.unwrap_or(Line::End(lines)))?;
        lines += 1;
        out.write_all(b"\n")
    };
    write(Some(Line::GrandstandLedger(FORMAT)))?;
    for (key, head) in session.scan(Keys::all_heads(), u32::MAX as usize).await? {
        let (id, head) =
            (Keys::board_of(&key).context("the ledger has a board without an id")?, Head::read(Some(&head))?);
        let span = match only {
            Some((board, ..)) if *board != id => continue,
            Some((_, rules, season)) => {
                let now_ms = Timestamp::now().as_millisecond();
                ensure!(
                    head.is_closed(season, rules, now_ms) && !head.may_withhold(season, rules, now_ms),
                    "the season {} has not closed, or is still frozen or delayed",
                    season.id
                );
                Some(season.start.as_millisecond()..head.end_ms(season))
            }
            None => None,
        };
        let (keys, mut results, mut players) = (Keys::new(&id), 0, HashSet::new());
        let finished = head.finished.into_iter().map(|(season, time_ms)| (season, time(time_ms))).collect();
        write(Some(Line::Board {
            id: id.clone(),
            finished,
            frozen_at: head.frozen_at_ms.map(time),
            delay_s: head.delay_s,
        }))?;
        for kind in [Kind::Player, Kind::Result, Kind::Ruling, Kind::Revision] {
            let mut range = keys.all(kind);
            while let Some(rows) = session.next_rows(&mut range).await? {
                for (key, value) in rows {
                    let mut line = match kind {
                        Kind::Player => {
                            let Player { is_banned: banned, name } = decode(&value)?;
                            Line::Player { player_id: last_id(&key), banned, name }
                        }
                        Kind::Result => {
                            Line::Result(Listed::of(keys.ids_of(&key), decode(&value)?, head.ordering.decimals).into())
                        }
                        Kind::Ruling => Line::Ruling(serde_json::from_slice(&value)?),
                        _ => Line::Certificate(serde_json::from_slice(&value)?),
                    };
                    if only
                        .zip(span.as_ref())
                        .is_none_or(|((.., season), span)| make_public(&mut line, &season.id, span, &mut players))
                    {
                        results += usize::from(matches!(line, Line::Result(_)));
                        write(Some(line))?;
                    }
                }
            }
        }
        counts.push((id, results));
    }
    write(None)?;
    out.flush()?;
    Ok(counts)
}

/// Says whether a line bears on the season. `matches` gathers its players, and each of them with each match.
fn make_public(line: &mut Line, season: &SeasonId, span: &std::ops::Range<i64>, matches: &mut HashSet<u64>) -> bool {
    // Only hashes, since there may be tens of millions.
    let hash = |player_id: &str, match_id: Option<&str>| {
        foldhash::quality::FixedState::default().hash_one((player_id, match_id))
    };
    match line {
        Line::Player { banned, .. } => *banned,
        Line::Result(listed) => {
            let Listed { result: Submission { player_id, match_id, ended_at, server_id, meta, .. }, key_id, .. } =
                &mut **listed;
            (*server_id, *key_id, *meta) = Default::default();
            let counts = ended_at.is_some_and(|at| span.contains(&at.as_millisecond()));
            matches.extend(
                [None, Some(&**match_id)].map(|match_id| hash(player_id, match_id)).into_iter().filter(|_| counts),
            );
            counts
        }
        Line::Ruling(recorded) => {
            let Ruling { player_id, match_id, season: named, note, .. } = &mut recorded.ruling;
            *note = None;
            named.as_ref().is_none_or(|named| named == season.as_str())
                && player_id.as_ref().is_none_or(|player_id| matches.contains(&hash(player_id, match_id.as_deref())))
        }
        Line::Certificate(certificate) => certificate.season == *season,
        _ => true,
    }
}

/// The standings that an export gives for one board under these terms, whatever the order of its lines.
pub fn recount(file: impl BufRead, board: &BoardId, terms: &Terms) -> anyhow::Result<Vec<certificate::Line>> {
    let (rules, mut is_wanted, mut was_found) = (terms.rules(), false, false);
    let (mut tallies, mut banned) = (BTreeMap::<String, Option<Tally>>::new(), HashSet::new());
    for line in lines(file) {
        match line? {
            (_, Line::Board { id, .. }) => (is_wanted, was_found) = (id == *board, was_found || id == *board),
            (_, Line::Player { player_id, banned: true, .. }) if is_wanted => drop(banned.insert(player_id)),
            (number, Line::Result(listed)) if is_wanted => {
                let Stored { player_id, match_id, record } =
                    listed.stored(&rules).with_context(|| format!("line {number}"))?;
                if record.is_public(&Player::default()) && terms.covers(record.outcome.ended_at_ms) {
                    let (sum, tally) = (
                        tallies.entry(player_id).or_default(),
                        Tally::of_one(&match_id, &record.outcome, None, &Default::default()),
                    );
                    *sum = sum.take().into_iter().chain([tally]).reduce(|sum, tally| sum.plus(tally, &rules));
                }
            }
            _ => {}
        }
    }
    ensure!(was_found, "it has no board {board}");
    let mut shortlist = Shortlist::default();
    for (player_id, tally) in tallies.into_iter().filter(|(player_id, _)| !banned.contains(player_id)) {
        tally.into_iter().for_each(|tally| shortlist.offer(&rules, tally.standing(&player_id)));
    }
    Ok(shortlist.lines(&rules))
}

/// Each line with its number. It ends with an error if the file is not whole.
fn lines(file: impl BufRead) -> impl Iterator<Item = anyhow::Result<(u64, Line)>> {
    let (mut texts, mut number) =
        (file.lines().filter(|line| !line.as_ref().is_ok_and(|line| line.trim().is_empty())), 0);
    let mut next = move || {
        let text = texts.next().context("it has no last line, so it was cut short")??;
        let line = Submission::parse(text.trim_start_matches('\u{FEFF}').as_bytes());
        number += 1;
        match (number, line) {
            (1, Ok(Line::GrandstandLedger(format))) if format > FORMAT => {
                bail!("it has format {format}; import it with a newer release")
            }
            (1, Ok(line @ Line::GrandstandLedger(_))) => Ok(Some((number, line))),
            (1, _) => {
                bail!("it is not what `grandstand export` writes; for a file of results, use `grandstand submit`")
            }
            (_, Ok(Line::End(count))) => {
                ensure!(
                    count + 1 == number && texts.next().is_none(),
                    "its last line counts {count} before it, so lines were lost or added"
                );
                Ok(None)
            }
            (_, line) => Ok(Some((number, line.with_context(|| format!("line {number}"))?))),
        }
    };
    std::iter::from_fn(move || next().transpose())
}

/// Reads the file through, and returns its boards that are among `books`, and the others.
pub async fn check(file: impl BufRead, books: &[Arc<Book>]) -> anyhow::Result<(Vec<BoardId>, Vec<BoardId>)> {
    let (mut known, mut unknown, mut book) = (Vec::new(), Vec::new(), None);
    for line in lines(file) {
        match line? {
            (_, Line::Board { id, .. }) => {
                book = books.iter().find(|book| book.id == id);
                if let Some(book) = book {
                    ensure_empty(&Head::read(book.ledger.get(book.keys.head()).await?.as_deref())?, &id)?;
                }
                if book.is_some() { &mut known } else { &mut unknown }.push(id);
            }
            (number, Line::Result(listed)) => drop(
                book.map(|book| listed.stored(&book.rules)).transpose().with_context(|| format!("line {number}"))?,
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
                    report(&id, import.finish().await.with_context(|| format!("board {id}"))?);
                }
                if let Some((_, Line::Board { id, finished, frozen_at, delay_s })) = line
                    && let Some(book) = books.iter().find(|book| book.id == id)
                {
                    let mut draft = book.draft().await?;
                    ensure_empty(&draft.head, &id)?;
                    draft.head.finished =
                        finished.into_iter().map(|(season, at)| (season, at.as_millisecond())).collect();
                    (draft.head.frozen_at_ms, draft.head.delay_s) = (frozen_at.map(Timestamp::as_millisecond), delay_s);
                    draft.is_upheaval = true;
                    current = Some(Import {
                        draft,
                        results: Vec::new(),
                        rulings: Vec::new(),
                        tally: Imported::default(),
                        unsure: Touched::new(),
                    });
                }
            }
            (Some((number, line)), Some(import)) => {
                import.take(line).await.with_context(|| format!("line {number}"))?
            }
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
            Line::Player { player_id, banned, name } => {
                ensure!(self.tally.results == 0, "players must come before results");
                self.draft.session.set(book.keys.player(&player_id), Some(encode(&Player { is_banned: banned, name })));
            }
            Line::Result(listed) => {
                self.results.push(listed.stored(&book.rules)?);
                self.tally.results += 1;
            }
            Line::Ruling(recorded) => self.rulings.push(*recorded),
            Line::Certificate(certificate) => {
                let (key, json) = (
                    book.keys.revision(&certificate.season, certificate.summary.revision),
                    serde_json::to_vec(&certificate)?,
                );
                let is_free = self.draft.session.bytes(&key).await?.is_none_or(|stored| stored == json);
                ensure!(is_free, "the ledger already has another certificate with this season and revision");
                self.draft.session.set(key, Some(json));
            }
            _ => bail!("this line is out of place"),
        }
        if self.results.len() >= RESULTS_PER_FLUSH { self.flush().await } else { Ok(()) }
    }

    async fn flush(&mut self) -> anyhow::Result<()> {
        let (draft, results) = (&mut self.draft, std::mem::take(&mut self.results));
        draft.prepare_for(&results).await?;
        for Stored { player_id, match_id, record } in &results {
            let (player, key) = (draft.player(player_id).await?, draft.book.keys.result(player_id, match_id));
            ensure!(
                draft.session.bytes(&key).await?.is_none(),
                "match {match_id:?} of player {player_id:?} is in it twice"
            );
            draft.put_in(player_id, match_id, record, &player);
            self.tally.in_no_season += usize::from(draft.seasons_at(record.outcome.ended_at_ms).is_empty());
            if !draft.count(player_id, match_id, record, &player).await? {
                self.unsure.entry(player_id.clone()).or_default();
            }
        }
        draft.count_moves().await?;
        Ok(draft.session.flush(Vec::new()).await?)
    }

    async fn finish(mut self) -> anyhow::Result<Imported> {
        self.flush().await?;
        let Self { mut draft, mut rulings, tally, unsure, .. } = self;
        draft.derive(&unsure).await?;
        let keys = &draft.book.keys;
        rulings.sort_by_key(|recorded| recorded.number);
        draft.session.load(rulings.iter().map(|recorded| keys.ruling(recorded.number)).collect()).await?;
        for mut recorded in rulings {
            // A board that was cleared keeps its log, which may have these already.
            if draft.session.bytes(&keys.ruling(recorded.number)).await? != Some(&serde_json::to_vec(&recorded)?) {
                draft.head.rulings += 1;
                recorded.number = draft.head.rulings;
                draft.put_recorded(&recorded);
            }
        }
        draft.record(
            Ruling::new(Action::Import),
            Verdict { took_effect: true, added: tally.results, ..Verdict::default() },
        );
        draft.commit().await?;
        Ok(tally)
    }
}
