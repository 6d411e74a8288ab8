//! Opens a season that was finished by mistake, or closed by a clock that was ahead.

use std::collections::BTreeMap;

use super::{
    Fault, Verdict,
    draft::{Draft, Touched},
    keys::Kind,
    record::Record,
    session::decode,
};
use crate::{
    board::{Hold, Season},
    store::StoreError,
};

impl Draft<'_> {
    /// The verdict counts the results that waited for review only because the season was closed.
    pub async fn reopen(&mut self, name: &mut String) -> Result<Verdict, Fault> {
        let season = self.begun_season(name)?;
        if !self.is_closed(&season) {
            return Ok(Verdict::default());
        }
        let grace_ms = self.book.rules.grace.unwrap_or_default().as_millis() as i64;
        let due_up_to_ms = self.now_ms - grace_ms;
        let finished_at_ms = self.head.finished.get(&season.id).copied();
        if !self
            .head
            .closed_early(&season, &self.book.rules, self.now_ms)
        {
            return Err(Fault::Conflict(format!(
                "the season {name} has ended and its grace period is over; to count a late result in it, approve that"
            )));
        }

        // One time closes the seasons of every kind, so all those that it closed too early open together.
        let mut seasons = BTreeMap::from([(season.id.clone(), season.clone())]);
        for calendar in self.book.rules.calendars() {
            let closed = calendar.backwards(self.head.closed_up_to_ms.cast_unsigned());
            let early = closed.take_while(|other| other.end.as_millisecond() > due_up_to_ms);
            let by_the_clock = early.filter(|other| {
                self.is_closed(other) && !self.head.finished.contains_key(&other.id)
            });
            seasons.extend(by_the_clock.map(|other| (other.id.clone(), other)));
        }
        self.head.closed_up_to_ms = self.head.closed_up_to_ms.min(due_up_to_ms);
        self.head.finished.remove(&season.id);
        for season in seasons.values() {
            self.leave_archive(season).await?;
        }

        let changed = self.count_late_results().await?;
        if let Some(finished_at_ms) = finished_at_ms {
            self.count_matches_that_ended_in(finished_at_ms..season.end.as_millisecond())
                .await?;
        }
        Ok(Verdict {
            took_effect: true,
            changed,
            ..Verdict::default()
        })
    }

    /// Signed revisions stay, since others may hold copies. The next one names the last.
    async fn leave_archive(&mut self, season: &Season) -> Result<(), StoreError> {
        let (book, id) = (self.book, &season.id);
        if !self.head.open.contains_key(id) {
            let (pages, _) = book
                .histogram(&mut self.session, Kind::Directory, id)
                .await?;
            if pages.players() > 0 {
                self.open_again(id, pages.players());
            }
        }
        self.session.set(book.keys.certified(id), None);
        self.session.set(book.keys.unsigned(id), None);
        self.head.uncertified.remove(id);
        if self.head.open.contains_key(id) {
            self.head
                .uncertified
                .entry(id.clone())
                .or_default()
                .changed_at = self.head.mark.position + 1;
        }
        Ok(())
    }

    /// Returns how many results were no longer late.
    async fn count_late_results(&mut self) -> Result<usize, StoreError> {
        let (mut range, mut count) = (self.book.keys.all(Kind::Held), 0);
        while let Some(rows) = self.session.next_rows(&mut range).await? {
            let results = self.book.results_of(&mut self.session, &rows).await?;
            self.prepare_for(&results).await?;
            for result in results
                .iter()
                .filter(|result| result.record.holds.contains(&Hold::Late))
            {
                let seasons = self.seasons_at(result.record.outcome.ended_at_ms);
                if seasons.iter().all(|season| !self.is_closed(season)) {
                    let mut on_time = result.record.holding(|hold| hold != Hold::Late);
                    self.follow_freeze(&mut on_time);
                    self.lift(result, on_time).await?;
                    count += 1;
                }
            }
        }
        Ok(count)
    }

    /// Such matches were stored for the board's other seasons while this one was finished.
    async fn count_matches_that_ended_in(
        &mut self,
        span: std::ops::Range<i64>,
    ) -> Result<(), Fault> {
        if self.head.newest_ms < Some(span.start) {
            return Ok(());
        }
        let (mut range, mut touched) = (self.book.keys.all(Kind::Result), Touched::new());
        while let Some(rows) = self.session.next_rows(&mut range).await? {
            for (key, value) in rows {
                if span.contains(&decode::<Record>(&value)?.outcome.ended_at_ms) {
                    touched.entry(self.book.keys.ids_of(&key).0).or_default();
                }
            }
        }
        self.derive(&touched).await
    }
}
