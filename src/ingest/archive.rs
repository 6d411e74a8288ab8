//! A closed season's standings, in sorted pages of the ledger, so that it takes no memory.

use super::{
    Book,
    draft::Draft,
    head::{Head, OpenSeason},
    keys::Kind,
    session::{Session, damaged, decode, encode},
};
use crate::{
    board::{Entry, Hold, Season, SeasonId, Tally},
    store::{
        StoreError,
        index::{Question, Reply},
    },
};

const PAGE: usize = 256;
/// Small enough that results for other seasons do not wait long.
const ENTRIES_PER_COMMIT: usize = 64 * PAGE;
/// Past either, the season is opened and archived again.
const MOST_AMENDMENTS: usize = 200;
const LONGEST_PAGE: usize = 4 * PAGE;

/// A ruling's change to a standing in an archive.
pub struct Amendment {
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

struct Pages<'a> {
    book: &'a Book,
    session: &'a mut Session,
    season: &'a SeasonId,
    lengths: Vec<usize>,
}

impl<'a> Pages<'a> {
    async fn open(book: &'a Book, session: &'a mut Session, season: &'a SeasonId) -> Result<Self, StoreError> {
        let lengths = session.get(&book.keys.directory(season)).await?.unwrap_or_else(|| vec![0]);
        Ok(Self { book, session, season, lengths })
    }

    async fn page(&mut self, number: usize) -> Result<Vec<Entry>, StoreError> {
        let page: Vec<Entry> = self.session.get(&self.book.keys.page(self.season, number)).await?.unwrap_or_default();
        if page.len() == self.lengths[number] { Ok(page) } else { Err(damaged("a page of an archive")) }
    }

    /// The page in which these bytes belong, its number, and their place in it.
    async fn find(&mut self, bytes: &[u8]) -> Result<(Vec<Entry>, usize, usize), StoreError> {
        let filled: Vec<usize> = (0..self.lengths.len()).filter(|&number| self.lengths[number] > 0).collect();
        let mut left = &filled[..];
        while left.len() > 1 {
            let (low, high) = left.split_at(left.len() / 2);
            left = if self.page(high[0]).await?[0].as_bytes() <= bytes { high } else { low };
        }
        let number = left.first().copied().unwrap_or(0);
        let page = self.page(number).await?;
        let at = page.partition_point(|entry| entry.as_bytes() < bytes);
        Ok((page, number, at))
    }

    async fn ahead(&mut self, bytes: &[u8]) -> Result<usize, StoreError> {
        let (_, number, at) = self.find(bytes).await?;
        Ok(self.lengths[..number].iter().sum::<usize>() + at)
    }

    fn put(&mut self, number: usize, page: &[Entry]) {
        self.lengths[number] = page.len();
        self.session.set(self.book.keys.page(self.season, number), Some(encode(&page)));
    }
}

impl Book {
    /// Results that came after the close do not count: whether a season is final must not tell of them.
    async fn has_holds(&self, session: &mut Session, head: &Head, season: &Season) -> Result<bool, StoreError> {
        if head.may_withhold(season, &self.rules, self.now_ms()) {
            return Ok(true);
        }
        for queue in [Kind::Held, Kind::Withheld] {
            let mut held = self.keys.during(queue, season.start.as_millisecond()..head.end_ms(season));
            while let Some(rows) = session.next_rows(&mut held).await? {
                if rows
                    .iter()
                    .any(|(_, holds)| !decode(holds).is_ok_and(|holds: Vec<Hold>| holds.contains(&Hold::Late)))
                {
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
        let mut reply = Reply { count: pages.lengths.iter().sum(), found: Vec::new() };
        match question {
            Question::Total => {}
            Question::Ahead(bytes) => reply.count = pages.ahead(bytes).await?,
            Question::Players(players) => {
                for player_id in players {
                    let tally: Option<Tally> = pages.session.get(&self.keys.standing(season, player_id)).await?;
                    reply.found.push(match tally.map(|tally| Entry::new(&self.rules, &tally.standing(player_id))) {
                        Some(entry) => Some((pages.ahead(entry.as_bytes()).await?, entry)),
                        None => None,
                    });
                }
            }
            Question::Range { offset, count } => {
                let mut start = 0;
                for number in 0..pages.lengths.len() {
                    let end = start + pages.lengths[number];
                    if start < offset + count && offset < end {
                        let numbered = (start..).zip(pages.page(number).await?);
                        reply
                            .found
                            .extend(numbered.filter(|(index, _)| (offset..offset + count).contains(index)).map(Some));
                    }
                    start = end;
                }
            }
        }
        Ok(reply)
    }

    /// Archives a closed season unless results in it are held. If a standing changes meanwhile it gives up,
    /// to be called again. Processes that do this at once write each page once between them.
    pub(super) async fn archive(&self, season: &Season, seen: OpenSeason) -> Result<(), StoreError> {
        let (mut session, head) = self.snapshot().await?;
        if self.has_holds(&mut session, &head, season).await? {
            return Ok(());
        }
        drop(session);
        let (mut entries, mut range) = (Vec::new(), self.keys.all_of(Kind::Standing, season.id.as_str()));
        while let Some(rows) = { self.snapshot().await?.0.next_rows(&mut range).await? } {
            entries.extend(self.entries(rows)?);
        }
        let sorted = tokio::task::spawn_blocking(move || {
            entries.sort_unstable();
            entries
        });
        let entries = sorted.await.map_err(|_| StoreError::Unreachable("the process is stopping".into()))?;

        loop {
            let mut draft = self.draft().await?;
            let Some(open) = draft.head.open.get_mut(&season.id).filter(|open| open.changed_at == seen.changed_at)
            else {
                return Ok(());
            };
            let slice = open.archived.min(entries.len())..entries.len().min(open.archived + ENTRIES_PER_COMMIT);
            open.archived = slice.end;
            if slice.start == 0 {
                draft.session.flush(vec![self.keys.all_of(Kind::Page, season.id.as_str())]).await?;
            }
            for (number, page) in (slice.start / PAGE..).zip(entries[slice.clone()].chunks(PAGE)) {
                draft.session.set(self.keys.page(&season.id, number), Some(encode(&page)));
            }
            if slice.end < entries.len() {
                draft.commit().await?;
                continue;
            }
            if draft.is_closed(season) && !self.has_holds(&mut draft.session, &draft.head, season).await? {
                let lengths: Vec<usize> = entries.chunks(PAGE).map(<[Entry]>::len).collect();
                draft.session.set(self.keys.directory(&season.id), (!lengths.is_empty()).then(|| encode(&lengths)));
                draft.head.note_archived(season);
                draft.commit().await?;
                tracing::info!(board = %self.id, season = %season.id, players = entries.len(), "the season is final");
            }
            return Ok(());
        }
    }
}

impl Draft<'_> {
    pub async fn amend_archive(&mut self, season: &Season, amendments: Vec<Amendment>) -> Result<(), StoreError> {
        self.head.note_archived(season);
        let mut pages = Pages::open(self.book, &mut self.session, &season.id).await?;
        let count = |side: fn(&Amendment) -> bool| amendments.iter().filter(|amendment| side(amendment)).count();
        let players = pages.lengths.iter().sum::<usize>() + count(|change| change.new.is_some())
            - count(|change| change.old.is_some());
        let longest = pages.lengths.iter().max().copied().unwrap_or(0);
        if amendments.len() > MOST_AMENDMENTS || longest > LONGEST_PAGE {
            self.session.set(self.book.keys.directory(&season.id), None);
            self.head.open.insert(
                season.id.clone(),
                OpenSeason { players, changed_at: self.head.mark.position + 1, ..OpenSeason::default() },
            );
            self.reopened.push(season.id.clone());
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
        let lengths = encode(&pages.lengths);
        self.session.set(self.book.keys.directory(&season.id), Some(lengths));
        Ok(())
    }
}
