//! What an admin can look up: the review queue, a player's results, and the log of rulings.

use std::ops::Range;

use data_encoding::BASE64URL_NOPAD;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Book, Fault, Number, Recorded, Submission,
    keys::{Kind, after},
    record::{Player, Record, time},
    session::{Session, damaged, decode},
    withhold::Stored,
};
use crate::{
    board::{Hold, Outcome, Rules},
    store::ledger::{Key, Pair},
};

/// A stored result.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Listed {
    pub result: Submission,
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub received_at: Timestamp,
    /// The key that signed it, unless an admin entered it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_id: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<Hold>,
    /// When its hold for the lead lapses.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub release_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub delayed_until: Option<Timestamp>,
    /// It was rejected or voided.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub void: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub new_best: bool,
    /// As it was sent, if it has been corrected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub original: Option<Original>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Original {
    score: Number,
    subscores: Vec<Number>,
    #[schemars(with = "String", extend("format" = "date-time"))]
    ended_at: Timestamp,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "PageOf{T}")]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Give it as `after` to get the next page. Null on the last.
    pub next: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct PlayerFile {
    pub banned: bool,
    /// The name that an admin gave, if any.
    pub name: Option<String>,
    #[serde(flatten)]
    pub results: Page<Listed>,
}

impl Original {
    fn of(outcome: Outcome, decimals: u8) -> Self {
        let subscores = outcome
            .subscores
            .iter()
            .map(|&subscore| Number::of_units(subscore, 0))
            .collect();
        Self {
            score: Number::of_units(outcome.score, decimals),
            subscores,
            ended_at: time(outcome.ended_at_ms),
        }
    }
}

impl Listed {
    pub(super) fn of(
        (player_id, match_id): (String, String),
        record: Record,
        decimals: u8,
    ) -> Self {
        let Record {
            name,
            meta,
            duration_s: match_duration_s,
            server_id,
            key_id,
            holds,
            ..
        } = record;
        let Original {
            score,
            subscores,
            ended_at,
        } = Original::of(record.outcome, decimals);
        Self {
            result: Submission {
                match_id,
                player_id,
                score,
                subscores,
                ended_at: Some(ended_at),
                signed_at: None,
                name,
                meta,
                match_duration_s,
                server_id,
            },
            received_at: time(record.received_at_ms),
            key_id,
            holds,
            release_at: record.release_at_ms.map(time),
            delayed_until: record.delayed_until_ms.map(time),
            void: record.is_void,
            new_best: record.was_best,
            original: record
                .original
                .map(|original| Original::of(original, decimals)),
        }
    }

    /// Under rules with another number of subscores, the last ones are dropped, or are 0.
    pub(super) fn stored(mut self, rules: &Rules) -> Result<Stored, Fault> {
        let fit = |subscores: &mut Vec<Number>| {
            subscores.resize(rules.subscores.len(), Number::of_units(0, 0))
        };
        fit(&mut self.result.subscores);
        let original = self.original.map(
            |Original {
                 score,
                 mut subscores,
                 ended_at,
             }| {
                fit(&mut subscores);
                let subscores = super::submission::subscores(&subscores, rules)?;
                Ok::<_, Fault>(Outcome {
                    score: score.units("score", rules.decimals)?,
                    subscores,
                    ended_at_ms: ended_at.as_millisecond(),
                })
            },
        );
        // It has passed the check of its time once.
        let ended_at = self.result.ended_at.unwrap_or(self.received_at);
        let incoming = self.result.check(rules, ended_at.as_millisecond(), 0)?;
        let record = Record {
            key_id: self.key_id,
            received_at_ms: self.received_at.as_millisecond(),
            holds: self.holds,
            release_at_ms: self.release_at.map(Timestamp::as_millisecond),
            delayed_until_ms: self.delayed_until.map(Timestamp::as_millisecond),
            is_void: self.void,
            original: original.transpose()?,
            was_best: self.new_best,
            ..incoming.record
        };
        Ok(Stored {
            player_id: incoming.player_id,
            match_id: incoming.match_id,
            record,
        })
    }
}

async fn page(
    session: &mut Session,
    mut range: Range<Key>,
    cursor: Option<&str>,
    limit: usize,
) -> Result<Page<Pair>, Fault> {
    if let Some(cursor) = cursor {
        let key = BASE64URL_NOPAD
            .decode(cursor.as_bytes())
            .ok()
            .map(Key::from)
            .filter(|key| range.contains(key));
        range = after(
            &key.ok_or_else(|| {
                Fault::Malformed("after must be the `next` of an earlier page".into())
            })?,
            &range,
        );
    }
    let mut items = session.scan(range, limit + 1).await?;
    let next = items
        .split_off(limit.min(items.len()))
        .first()
        .and(items.last())
        .map(|(key, _)| BASE64URL_NOPAD.encode(key));
    Ok(Page { items, next })
}

impl Book {
    /// In the order in which their matches ended.
    pub async fn held(&self, cursor: Option<&str>, limit: usize) -> Result<Page<Listed>, Fault> {
        let (mut session, _) = self.snapshot().await?;
        let Page { items, next } =
            page(&mut session, self.keys.all(Kind::Held), cursor, limit).await?;
        let listed =
            |Stored {
                 player_id,
                 match_id,
                 record,
             }| Listed::of((player_id, match_id), record, self.rules.decimals);
        let items = self
            .results_of(&mut session, &items)
            .await?
            .into_iter()
            .map(listed)
            .collect();
        Ok(Page { items, next })
    }

    pub async fn player_file(
        &self,
        player_id: &str,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<PlayerFile, Fault> {
        super::submission::check_id("the player's id", player_id)?;
        let (mut session, _) = self.snapshot().await?;
        let Player {
            is_banned: banned,
            name,
        } = session
            .get(&self.keys.player(player_id))
            .await?
            .unwrap_or_default();
        let Page { items, next } = page(
            &mut session,
            self.keys.all_of(Kind::Result, player_id),
            cursor,
            limit,
        )
        .await?;
        let items = items.iter().map(|(key, value)| {
            Ok::<_, Fault>(Listed::of(
                self.keys.ids_of(key),
                decode(value)?,
                self.rules.decimals,
            ))
        });
        Ok(PlayerFile {
            banned,
            name,
            results: Page {
                items: items.collect::<Result<_, _>>()?,
                next,
            },
        })
    }

    /// The newest first.
    pub async fn rulings(
        &self,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<Recorded>, Fault> {
        let Page { items, next } = page(
            &mut self.snapshot().await?.0,
            self.keys.all(Kind::Ruling),
            cursor,
            limit,
        )
        .await?;
        let items = items
            .iter()
            .map(|(_, json)| serde_json::from_slice(json).map_err(damaged));
        Ok(Page {
            items: items.collect::<Result<_, _>>()?,
            next,
        })
    }
}
