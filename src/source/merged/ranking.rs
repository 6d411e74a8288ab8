//! Merges the top rows that the regions of a global board stream.
//!
//! Each row names its region. A publisher that never reached a lost region can therefore take its
//! last rows from the frame log.

use std::{
    cmp::Ordering,
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use aws_lc_rs::hmac;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::history::{History, REGION, RegionList};
use crate::{
    board::{Calendar, Rules, Season, SortKey},
    frame::{FullFrame, Head, Redactions, Row, Rows, State, TOP, Version, WHOLE_EVERY},
    source::{
        published::{PublishedRanking, slice_without_ties},
        ranking::Ranking,
    },
    store::StoreError,
};

/// A region counts as lost after this long without its stream. A deploy in the region interrupts it
/// for less.
const LOST_AFTER: Duration = Duration::from_secs(3);

struct Region {
    /// This is `None` until the first frame has arrived.
    rows: Option<Rows>,
    season: String,
    version: Version,
    state: State,
    /// If true, the region may have more players after its last row.
    has_more_rows: bool,
    /// The regions that it has lost itself, if it is a merged board too.
    stale_regions: Vec<String>,
    disconnected_at: Option<Instant>,
}

/// A region's row, with what is needed to merge it.
struct Candidate {
    row: Arc<Row>,
    /// `Less` for an infinitely good score, `Greater` for an infinitely bad one, and `Equal` for a
    /// finite one.
    infinity: Ordering,
    /// If true, this is the last row that its region sent, and the region may have more.
    has_unknown_successor: bool,
}

impl Region {
    fn candidates(&self) -> impl Iterator<Item = Candidate> {
        let rows = self.rows.as_deref().unwrap_or_default();
        let first_finite = rows.iter().position(|row| row.score.finite().is_some());
        let first_finite = first_finite.unwrap_or(rows.len());
        rows.iter().enumerate().map(move |(at, row)| Candidate {
            row: row.clone(),
            // A frame does not give the sign of an infinite score, but the row's position does.
            infinity: match row.score.finite() {
                Some(_) => Ordering::Equal,
                None => at.cmp(&first_finite),
            },
            has_unknown_successor: self.has_more_rows && at + 1 == rows.len(),
        })
    }

    fn is_lost(&self) -> bool {
        self.state == State::Stale
            || self
                .disconnected_at
                .is_some_and(|at| at.elapsed() >= LOST_AFTER)
    }
}

pub struct MergedRanking {
    rules: Rules,
    regions: Mutex<Vec<Region>>,
    published: PublishedRanking,
    pseudonyms: Option<hmac::Key>,
    history: tokio::sync::Mutex<History>,
    /// The newest list of each region that has one, by the region's name.
    lists: Mutex<HashMap<String, RegionList>>,
}

impl MergedRanking {
    /// With a secret, each id becomes a pseudonym that is the same wherever that secret is used.
    pub fn new(rules: Rules, published: PublishedRanking, secret: Option<&str>) -> Self {
        let new_region = |_| Region {
            rows: None,
            season: String::new(),
            version: Version(0),
            state: State::Live,
            has_more_rows: false,
            stale_regions: Vec::new(),
            disconnected_at: Some(Instant::now()),
        };
        let pseudonyms = secret.map(|secret| hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()));
        Self {
            regions: Mutex::new(rules.regions().iter().map(new_region).collect()),
            rules,
            published,
            pseudonyms,
            history: tokio::sync::Mutex::default(),
            lists: Mutex::default(),
        }
    }

    pub fn mark_disconnected(&self, number: usize) {
        self.regions.lock()[number]
            .disconnected_at
            .get_or_insert_with(Instant::now);
    }

    /// Stores a region's newest board, or returns why it cannot be merged.
    pub fn update_region(&self, number: usize, board: &FullFrame) -> Result<(), &'static str> {
        let rows: Rows = board
            .entries
            .iter()
            .map(|entry| self.to_merged_row(number, &entry.row))
            .collect();
        let mismatch = self.find_mismatch(board, &rows);
        let region = &mut self.regions.lock()[number];
        if let Some(mismatch) = mismatch {
            region.rows = Some(Vec::new());
            region.state = State::Stale;
            return Err(mismatch);
        }
        // A stale board is taken only if it is no older and no shorter than the last. A gateway
        // that has lost its store may be behind, and a merged board that restarts without its
        // region is empty.
        let lacks_no_rows = !rows.is_empty()
            && region
                .rows
                .as_ref()
                .is_none_or(|known| rows.len() >= known.len());
        if board.state != State::Stale || (board.version >= region.version && lacks_no_rows) {
            region.has_more_rows = rows.len() >= board.limit;
            region.version = board.version;
            region.rows = Some(rows);
            region.season = board
                .board
                .rsplit(':')
                .next()
                .unwrap_or_default()
                .to_owned();
        }
        region.state = board.state;
        region.stale_regions = board.stale_regions.clone();
        region.disconnected_at = None;
        Ok(())
    }

    /// Returns how a region's board differs from this one, if that keeps them from being merged.
    fn find_mismatch(&self, board: &FullFrame, rows: &Rows) -> Option<&'static str> {
        if board.format != self.rules.format {
            return Some("it has another format");
        }
        if rows
            .iter()
            .any(|row| row.subscores.len() != self.rules.subscores.len())
        {
            return Some("it has another number of subscores");
        }
        let finite = rows.iter().filter(|row| row.score.finite().is_some());
        if !finite.is_sorted_by(|above, below| self.compare(above, below).is_le()) {
            return Some("it has another order");
        }
        None
    }

    fn to_merged_row(&self, number: usize, row: &Row) -> Arc<Row> {
        let mut row = Row {
            tied: false,
            ..row.clone()
        };
        let meta = Arc::make_mut(&mut row.meta);
        meta.retain(|label, _| self.rules.labels.contains(label));
        meta.insert(REGION.to_owned(), self.rules.regions()[number].clone());
        row.player_id = self.public_id(row.player_id);
        Arc::new(row)
    }

    /// Returns the id that this board shows for one of a region's ids.
    fn public_id(&self, player_id: Box<str>) -> Box<str> {
        match &self.pseudonyms {
            Some(key) => data_encoding::HEXLOWER
                .encode(&hmac::sign(key, player_id.as_bytes()).as_ref()[..10])
                .into(),
            None => player_id,
        }
    }

    /// Returns the version of the region's board, unless its stream is interrupted or stale.
    pub fn streamed_version(&self, number: usize) -> Option<Version> {
        let region = &self.regions.lock()[number];
        let is_streaming = region.disconnected_at.is_none() && region.state != State::Stale;
        is_streaming.then_some(region.version)
    }

    /// Replaces what is known of a region's history. The list has the region's own ids.
    pub fn set_list(&self, number: usize, list: Option<RegionList>) {
        let name = &self.rules.regions()[number];
        match list {
            // A stale region may have restarted with nothing, which is no reason to empty the past.
            Some(mut list) if list.recent.state != State::Stale => {
                let players = list.recent.players.into_iter();
                list.recent.players = players
                    .map(|(id, player)| (self.public_id(id), player))
                    .collect();
                self.lists.lock().insert(name.clone(), list);
            }
            _ => {
                self.lists.lock().remove(name);
            }
        }
    }

    /// Gives `history` the entries of the frame log that it has not had yet.
    async fn catch_up(&self, history: &mut History) -> Result<(), StoreError> {
        let PublishedRanking { log, board } = &self.published;
        let known = history.head().map(|head| head.position);
        let mut records = Vec::new();
        // The longer reads are for a publisher that has left some ticks to the other one, and for a
        // start.
        for count in [2, WHOLE_EVERY, usize::MAX] {
            records = log.tail(board, count).await?.records;
            if records.len() < count || Some(records[0].position) <= known {
                break;
            }
        }
        records.retain(|record| Some(record.position) > known);
        let now = Instant::now();
        for head in Head::replay(history.head().cloned(), &records) {
            history.push(head, now);
        }
        Ok(())
    }

    /// Orders the better row first, as a sort key does.
    fn compare(&self, a: &Row, b: &Row) -> Ordering {
        let a = SortKey::score_parts(&self.rules, a.score.as_ordered_integer(), &a.subscores);
        let b = SortKey::score_parts(&self.rules, b.score.as_ordered_integer(), &b.subscores);
        a.cmp(b)
    }

    /// A board with seasons of its own takes only the same season from each region.
    fn shows_season(&self, region: &Region, season: &Season) -> bool {
        self.rules.calendar == Calendar::AllTime || region.season == season.id.as_str()
    }

    /// Takes a lost region's rows from the published board, if those are newer than this process's
    /// own.
    async fn restore_lost_regions(&self, season: &Season) -> Result<(), StoreError> {
        let Some(shown) = self.published.snapshot(season).await? else {
            return Ok(());
        };
        for (region, name) in self
            .regions
            .lock()
            .iter_mut()
            .zip(self.rules.regions())
            .filter(|(region, _)| region.is_lost())
        {
            let mut rows = slice_without_ties(&shown.rows, 0, TOP);
            rows.retain(|row| row.meta.get(REGION) == Some(name));
            let is_newer = |own: &Rows| {
                !shown.header.stale_regions.contains(name)
                    && rows.iter().any(|row| !own.contains(row))
            };
            if region.rows.as_ref().is_none_or(is_newer) {
                region.rows = Some(rows);
                region.season = season.id.to_string();
                region.has_more_rows = false;
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Ranking for MergedRanking {
    async fn prepare(&self, season: &Season) -> Result<State, StoreError> {
        if self
            .regions
            .lock()
            .iter()
            .any(|region| region.rows.is_none() && !region.is_lost())
        {
            return Err(StoreError::Unreachable(
                "not all regions have been heard yet".into(),
            ));
        }
        if self.regions.lock().iter().any(Region::is_lost) {
            self.restore_lost_regions(season).await?;
        }
        let states: Vec<State> = self
            .regions
            .lock()
            .iter()
            .map(|region| {
                if region.is_lost() {
                    State::Stale
                } else {
                    region.state
                }
            })
            .collect();
        let all_among = |allowed: &[State]| states.iter().all(|state| allowed.contains(state));
        Ok(if all_among(&[State::Stale]) {
            State::Stale
        } else if all_among(&[State::Final]) {
            State::Final
        } else if all_among(&[State::Frozen, State::Final]) {
            State::Frozen
        } else {
            State::Live
        })
    }

    /// These redactions are not numbered. Each is returned until the frame log has it.
    async fn redactions(&self, after: u64) -> Result<Redactions, StoreError> {
        let mut history = self.history.lock().await;
        self.catch_up(&mut history).await?;
        Ok(Redactions {
            up_to: after,
            new: history.redactions(&self.lists.lock(), Instant::now()),
        })
    }

    fn stale_regions(&self, season: &Season) -> Vec<String> {
        let mut names = Vec::new();
        for (region, name) in self.regions.lock().iter().zip(self.rules.regions()) {
            let is_stale = region.is_lost() || !self.shows_season(region, season);
            names.extend(if is_stale {
                vec![name.clone()]
            } else {
                region.stale_regions.clone()
            });
        }
        names
    }

    async fn rows(&self, season: &Season, offset: usize, count: usize) -> Result<Rows, StoreError> {
        let mut candidates = Vec::new();
        for region in self.regions.lock().iter() {
            if self.shows_season(region, season) {
                candidates.extend(region.candidates());
            }
        }
        candidates.sort_by(|a, b| {
            a.infinity
                .cmp(&b.infinity)
                .then_with(|| self.compare(&a.row, &b.row))
        });
        // Below the last row of a region that has more, the right order is not known.
        if let Some(last_known) = candidates.iter().position(|row| row.has_unknown_successor) {
            candidates.truncate(last_known + 1);
        }
        let mut seen = HashSet::new();
        let distinct = candidates
            .iter()
            .map(|candidate| &candidate.row)
            .filter(|row| seen.insert(&row.player_id));
        Ok(distinct.skip(offset).take(count).cloned().collect())
    }
}
