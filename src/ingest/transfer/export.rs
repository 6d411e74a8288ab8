//! Writes a ledger, or one season of it for the public.

use std::{collections::HashSet, hash::BuildHasher, io::Write};

use anyhow::{Context, ensure};

use super::{FORMAT, Line};
use crate::{
    board::{BoardId, Rules, Season, SeasonId},
    ingest::{
        Listed, Ruling, Submission,
        head::Head,
        keys::{Keys, Kind, last_id},
        record::{Player, Record, time},
        session::{Session, decode},
    },
    store::ledger::Ledger,
};

/// Writes the ledger as it is at one instant, and returns how many results each board has.
///
/// With `only`, it is one closed season of one board, fit to be published: it has no held results, no notes, and no
/// ids of keys or servers.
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
        let (id, head) = (
            Keys::board_of(&key).context("the ledger has a board without an id")?,
            Head::read(Some(&head))?,
        );
        let now_ms = ledger.now_ms();
        // The file has only a time, so that of a freeze that has begun must not be one to come.
        let frozen_at_ms = head.frozen_at_ms.map(|at_ms| {
            if head.freeze_has_begun {
                at_ms.min(now_ms)
            } else {
                at_ms
            }
        });
        let span = match only {
            Some((board, ..)) if *board != id => continue,
            Some((_, rules, season)) => {
                ensure!(
                    head.is_closed(season, rules, now_ms)
                        && !head.may_withhold(season, rules, now_ms),
                    "the season {} has not closed, or is still frozen or delayed",
                    season.id
                );
                Some(season.start.as_millisecond()..head.end_ms(season))
            }
            None => None,
        };
        let (keys, mut results, mut players) = (Keys::new(&id), 0, HashSet::new());
        let finished = head
            .finished
            .into_iter()
            .map(|(season, time_ms)| (season, time(time_ms)))
            .collect();
        write(Some(Line::Board {
            id: id.clone(),
            finished,
            frozen_at: frozen_at_ms.map(time),
            delay_s: head.delay_s,
        }))?;
        for kind in [Kind::Player, Kind::Result, Kind::Ruling, Kind::Revision] {
            let mut range = keys.all(kind);
            while let Some(rows) = session.next_rows(&mut range).await? {
                for (key, value) in rows {
                    let mut line = match kind {
                        Kind::Player => {
                            let Player {
                                is_banned: banned,
                                name,
                            } = decode(&value)?;
                            let player_id = last_id(&key);
                            if let Some(span) = &span
                                && !(banned
                                    && has_played(&mut session, &keys, &player_id, span).await?)
                            {
                                continue;
                            }
                            Line::Player {
                                player_id,
                                banned,
                                name,
                            }
                        }
                        Kind::Result => Line::Result(
                            Listed::of(keys.ids_of(&key), decode(&value)?, head.ordering.decimals)
                                .into(),
                        ),
                        Kind::Ruling => Line::Ruling(serde_json::from_slice(&value)?),
                        _ => Line::Certificate(serde_json::from_slice(&value)?),
                    };
                    if only.zip(span.as_ref()).is_none_or(|((.., season), span)| {
                        make_public(&mut line, &season.id, span, &mut players)
                    }) {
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

async fn has_played(
    session: &mut Session,
    keys: &Keys,
    player_id: &str,
    span: &std::ops::Range<i64>,
) -> anyhow::Result<bool> {
    let mut range = keys.all_of(Kind::Result, player_id);
    while let Some(rows) = session.next_rows(&mut range).await? {
        let is_shown =
            |record: Record| record.holds.is_empty() && span.contains(&record.outcome.ended_at_ms);
        if rows
            .iter()
            .any(|(_, value)| decode(value).is_ok_and(is_shown))
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Says whether a line bears on the season. `matches` gathers its players, and each of them with each match.
fn make_public(
    line: &mut Line,
    season: &SeasonId,
    span: &std::ops::Range<i64>,
    matches: &mut HashSet<u64>,
) -> bool {
    // Only hashes, since there may be tens of millions.
    let hash = |player_id: &str, match_id: Option<&str>| {
        foldhash::quality::FixedState::default().hash_one((player_id, match_id))
    };
    match line {
        Line::Result(listed) => {
            let Listed {
                result:
                    Submission {
                        player_id,
                        match_id,
                        ended_at,
                        server_id,
                        meta,
                        ..
                    },
                key_id,
                holds,
                ..
            } = &mut **listed;
            (*server_id, *key_id, *meta) = Default::default();
            let counts =
                holds.is_empty() && ended_at.is_some_and(|at| span.contains(&at.as_millisecond()));
            matches.extend(
                [None, Some(&**match_id)]
                    .map(|match_id| hash(player_id, match_id))
                    .into_iter()
                    .filter(|_| counts),
            );
            counts
        }
        Line::Ruling(recorded) => {
            let Ruling {
                player_id,
                match_id,
                season: named,
                note,
                ..
            } = &mut recorded.ruling;
            *note = None;
            named.as_ref().is_none_or(|named| named == season.as_str())
                && player_id
                    .as_ref()
                    .is_none_or(|player_id| matches.contains(&hash(player_id, match_id.as_deref())))
        }
        Line::Certificate(certificate) => certificate.season == *season,
        _ => true,
    }
}
