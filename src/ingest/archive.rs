//! A closed season's standings, in sorted pages of the ledger, so that it takes no memory.

use std::{collections::VecDeque, sync::Arc};

use super::{
    Book,
    draft::Draft,
    head::{Head, OpenSeason},
    keys::Kind,
    session::{Session, damaged, decode, encode},
};
use crate::{
    board::{Entry, Histogram, Hold, Season, SeasonId},
    store::{
        StoreError,
        ranking::{Question, Reply},
    },
};

/// A ruling's change to a standing in an archive.
pub struct Amendment {
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

struct Pages<'a> {
    book: &'a Book,
    session: &'a mut Session,
    season: &'a SeasonId,
    /// A bucket is a page.
    directory: Histogram,
    edition: u64,
}

impl<'a> Pages<'a> {
    async fn open(
        book: &'a Book,
        session: &'a mut Session,
        season: &'a SeasonId,
    ) -> Result<Self, StoreError> {
        let (directory, edition) = book.histogram(session, Kind::Directory, season).await?;
        Ok(Self {
            book,
            session,
            season,
            directory,
            edition,
        })
    }

    async fn page(&mut self, number: usize) -> Result<Vec<Entry>, StoreError> {
        let page: Vec<Entry> = self
            .session
            .get(&self.book.keys.page(self.season, number))
            .await?
            .unwrap_or_default();
        if page.len() == self.directory.counts[number] {
            Ok(page)
        } else {
            Err(damaged("a page of an archive"))
        }
    }

    /// The page in which these bytes belong, its number, and their place in it.
    async fn find(&mut self, bytes: &[u8]) -> Result<(Vec<Entry>, usize, usize), StoreError> {
        let number = self.directory.bucket_of(bytes);
        let page = self.page(number).await?;
        let at = page.partition_point(|entry| entry.as_bytes() < bytes);
        Ok((page, number, at))
    }

    async fn ahead(&mut self, bytes: &[u8]) -> Result<usize, StoreError> {
        let (_, number, at) = self.find(bytes).await?;
        Ok(self.directory.ahead_of(number) + at)
    }

    fn put(&mut self, number: usize, page: &[Entry]) {
        self.directory.counts[number] = page.len();
        self.session.set(
            self.book.keys.page(self.season, number),
            Some(encode(&page)),
        );
    }
}

impl Book {
    /// Results that came after the close do not count: whether a season is final must not tell of them.
    async fn has_holds(
        &self,
        session: &mut Session,
        head: &Head,
        season: &Season,
    ) -> Result<bool, StoreError> {
        if head.may_withhold(season, &self.rules, self.now_ms()) {
            return Ok(true);
        }
        for queue in [Kind::Held, Kind::Withheld] {
            let mut held = self
                .keys
                .during(queue, season.start.as_millisecond()..head.end_ms(season));
            while let Some(rows) = session.next_rows(&mut held).await? {
                if rows.iter().any(|(_, holds)| {
                    !decode(holds).is_ok_and(|holds: Vec<Hold>| holds.contains(&Hold::Late))
                }) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    pub(super) async fn ask_archive(
        &self,
        session: &mut Session,
        season: &SeasonId,
        question: Question<'_>,
    ) -> Result<Reply, StoreError> {
        let mut pages = Pages::open(self, session, season).await?;
        let mut reply = Reply {
            count: pages.directory.players(),
            found: Vec::new(),
        };
        match question {
            Question::Total => {}
            Question::Ahead(bytes) => reply.count = pages.ahead(bytes).await?,
            Question::Players(players) => {
                let entries = self.entries_of(pages.session, season, players).await?;
                let needed = entries.iter().flatten().map(|entry| {
                    self.keys
                        .page(season, pages.directory.bucket_of(entry.as_bytes()))
                });
                pages.session.load(needed.collect()).await?;
                for entry in entries {
                    reply.found.push(match entry {
                        Some(entry) => Some((pages.ahead(entry.as_bytes()).await?, entry)),
                        None => None,
                    });
                }
            }
            Question::Range { offset, count } => {
                let (wanted, counts) = (offset..offset + count, &pages.directory.counts);
                let starts = pages
                    .directory
                    .starts()
                    .enumerate()
                    .take_while(|(_, start)| *start < wanted.end);
                for (number, start) in starts
                    .filter(|&(number, start)| offset < start + counts[number])
                    .collect::<Vec<_>>()
                {
                    let numbered = (start..).zip(pages.page(number).await?);
                    reply.found.extend(
                        numbered
                            .filter(|(index, _)| wanted.contains(index))
                            .map(Some),
                    );
                }
            }
        }
        Ok(reply)
    }

    /// Archives a closed season unless results in it are held. If a standing changes meanwhile it gives up,
    /// to be called again. Processes that do this at once write each page once between them.
    pub(super) async fn archive(
        &self,
        season: &Season,
        seen: OpenSeason,
    ) -> Result<(), StoreError> {
        let (mut session, head) = self.snapshot().await?;
        if self.has_holds(&mut session, &head, season).await? {
            return Ok(());
        }
        drop(session);
        // A tier's sort keys give the order a slice at a time. Other seasons fit in memory, and are sorted there.
        let is_sorted = head.is_sorted(&season.id);
        let entries_per_commit =
            self.thresholds.entries_per_page * self.thresholds.pages_per_commit;
        let mut range = self.keys.all_of(
            if is_sorted {
                Kind::Sorted
            } else {
                Kind::Standing
            },
            season.id.as_str(),
        );
        let (mut waiting, mut directory) = (
            VecDeque::new(),
            Histogram {
                counts: Vec::new(),
                ..Histogram::default()
            },
        );
        loop {
            while (!is_sorted || waiting.len() <= entries_per_commit)
                && let Some(entries) = {
                    self.next_entries(&mut self.snapshot().await?.0, &season.id, &mut range)
                        .await?
                }
            {
                waiting.extend(entries);
            }
            if !is_sorted && directory.counts.is_empty() {
                let sorted = tokio::task::spawn_blocking(move || {
                    waiting.make_contiguous().sort_unstable();
                    waiting
                });
                waiting = sorted
                    .await
                    .map_err(|_| StoreError::Unreachable("the process is stopping".into()))?;
            }
            let (slice, start) = (
                waiting
                    .drain(..waiting.len().min(entries_per_commit))
                    .collect::<Vec<_>>(),
                directory.players(),
            );
            let mut draft = self.draft().await?;
            let is_same = draft.head.is_sorted(&season.id) == is_sorted;
            let Some(open) = draft
                .head
                .open
                .get_mut(&season.id)
                .filter(|open| is_same && open.changed_at == seen.changed_at)
            else {
                return Ok(());
            };
            let is_ours = open.archived == start;
            open.archived = open.archived.max(start + slice.len());
            if is_ours && start == 0 {
                draft
                    .session
                    .flush(vec![self.keys.all_of(Kind::Page, season.id.as_str())])
                    .await?;
            }
            for page in slice.chunks(self.thresholds.entries_per_page) {
                if is_ours {
                    draft.session.set(
                        self.keys.page(&season.id, directory.counts.len()),
                        Some(encode(&page)),
                    );
                }
                Arc::make_mut(&mut directory.fences).extend(
                    (!directory.counts.is_empty()).then(|| page[0].sort_key().to_vec().into()),
                );
                directory.counts.push(page.len());
            }
            let is_last = waiting.is_empty();
            let is_final = is_last
                && draft.is_closed(season)
                && !self
                    .has_holds(&mut draft.session, &draft.head, season)
                    .await?;
            if is_final {
                directory.counts.resize(directory.counts.len().max(1), 0);
                self.set_histogram(
                    &mut draft.session,
                    Kind::Directory,
                    &season.id,
                    &directory,
                    None,
                );
                draft.head.note_archived(season);
            }
            if is_final || is_ours && !is_last {
                draft.commit().await?;
            }
            if is_final {
                tracing::info!(board = %self.id, season = %season.id, players = directory.players(), "the season is final");
            }
            if is_last {
                return Ok(());
            }
        }
    }
}

impl Draft<'_> {
    /// Takes a season out of its archive. Its ranking is built from its standings, of which it has `players`.
    pub fn open_again(&mut self, season: &SeasonId, players: usize) {
        let changed_at = self.head.mark.position + 1;
        self.head.open.insert(
            season.clone(),
            OpenSeason {
                players,
                changed_at,
                ..OpenSeason::default()
            },
        );
        self.rebuild_ranking(season);
    }

    pub async fn amend_archive(
        &mut self,
        season: &Season,
        amendments: Vec<Amendment>,
    ) -> Result<(), StoreError> {
        self.head.note_archived(season);
        let mut pages = Pages::open(self.book, &mut self.session, &season.id).await?;
        let count = |side: fn(&Amendment) -> bool| {
            amendments
                .iter()
                .filter(|amendment| side(amendment))
                .count()
        };
        let players = pages.directory.players() + count(|change| change.new.is_some())
            - count(|change| change.old.is_some());
        let longest = pages.directory.counts.iter().max().copied().unwrap_or(0);
        let thresholds = &self.book.thresholds;
        if amendments.len() > thresholds.amendments_per_commit
            || longest > 4 * thresholds.entries_per_page
        {
            self.open_again(&season.id, players);
            return Ok(());
        }
        for Amendment { old, new } in amendments {
            if let Some(old) = old {
                let (mut page, number, at) = pages.find(old.as_bytes()).await?;
                if page.get(at) != Some(&old) {
                    return Err(damaged("a standing that its archive lacks"));
                }
                page.remove(at);
                pages.put(number, &page);
            }
            if let Some(new) = new {
                let (mut page, number, at) = pages.find(new.as_bytes()).await?;
                page.insert(at, new);
                pages.put(number, &page);
            }
        }
        let Pages {
            directory, edition, ..
        } = pages;
        self.book.set_histogram(
            &mut self.session,
            Kind::Directory,
            &season.id,
            &directory,
            Some(edition),
        );
        Ok(())
    }
}
