//! Keeps each ban, rename and erasure until publishers have passed it on to the gateways' histories.

use super::{
    Book,
    draft::Draft,
    keys::Kind,
    session::{decode, encode},
};
use crate::{
    frame::{PlayerDigest, Redaction, RedactionKind, Redactions},
    store::{StoreError, ledger::Writes},
};

const MOST_PER_TICK: usize = 1000;
/// This is far longer than any viewer's delay, and also covers a frame log that was away for a while.
const KEPT_FOR_MS: i64 = 3_600_000;

/// A redaction with the board's time when it was made.
type Dated = (i64, Redaction);

impl Draft<'_> {
    pub fn redact(&mut self, player_id: &str, kind: RedactionKind) {
        self.head.redactions += 1;
        let dated: Dated = (
            self.now_ms,
            Redaction {
                player: PlayerDigest::of(player_id),
                kind,
            },
        );
        self.session.set(
            self.book.keys.redaction(self.head.redactions),
            Some(encode(&dated)),
        );
    }
}

impl Book {
    /// It goes by the head that the last `prepare` read, and so costs nothing while there is no news.
    pub(super) async fn redactions_after(&self, number: u64) -> Result<Redactions, StoreError> {
        let newest = self
            .seen
            .lock()
            .as_ref()
            .map_or(number, |head| head.redactions);
        if newest == number {
            return Ok(Redactions::none_after(number));
        }
        // The frame log is ahead only if the ledger has been restored from a backup.
        let first = if number < newest { number + 1 } else { 0 };
        let range = self.keys.redaction(first)..self.keys.redaction(newest + 1);
        let rows = self.snapshot().await?.0.scan(range, MOST_PER_TICK).await?;
        let up_to = rows
            .get(MOST_PER_TICK - 1)
            .map_or(newest, |(key, _)| self.keys.number_in(key).cast_unsigned());
        let new = rows
            .iter()
            .map(|(_, value)| decode(value).map(|(_, redaction): Dated| redaction));
        Ok(Redactions {
            up_to,
            new: new.collect::<Result<_, _>>()?,
        })
    }

    pub(super) async fn forget_old_redactions(&self) -> Result<(), StoreError> {
        let mut range = self.keys.all(Kind::Redaction);
        while let Some(rows) = { self.snapshot().await?.0.next_rows(&mut range).await? } {
            let is_old = |value: &[u8]| {
                decode(value).is_ok_and(|(at_ms, _): Dated| self.now_ms() - at_ms > KEPT_FOR_MS)
            };
            let remove: Vec<_> = rows
                .into_iter()
                .take_while(|(_, value)| is_old(value))
                .map(|(key, _)| key)
                .collect();
            if remove.is_empty() {
                break;
            }
            self.ledger
                .write(&self.id)
                .await?
                .commit(Writes {
                    remove,
                    ..Writes::default()
                })
                .await?;
        }
        Ok(())
    }
}
