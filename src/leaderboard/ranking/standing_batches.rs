//! Reads the standings of players below an exact tier. All who ask while one read is under way share the next.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{
    deadline::{READ_WAIT, too_slow, within},
    entries,
    histograms::BoundsCache,
};
use crate::{
    board::{BoardId, Entry, Histogram, Rules, SeasonId, Sorting},
    store::{StoreError, ledger::Ledger},
};

const PLAYERS_PER_READ: usize = 2000;

/// Each player's entry, if they have a standing, with the season's histogram of the same instant.
pub struct BelowTier {
    pub entries: Vec<Option<Entry>>,
    pub histogram: Arc<Histogram>,
}

/// It is `None` for a season that has no complete tier.
type Answer = Result<Option<BelowTier>, StoreError>;

struct Request {
    players: Vec<String>,
    reply: oneshot::Sender<Answer>,
}

pub struct StandingBatches {
    board: BoardId,
    ledger: Ledger,
    bounds: Arc<BoundsCache>,
    /// A season is listed while a task is reading for it.
    waiting: Mutex<HashMap<SeasonId, Vec<Request>>>,
}

impl StandingBatches {
    pub fn new(board: BoardId, ledger: Ledger, bounds: Arc<BoundsCache>) -> Self {
        Self {
            board,
            ledger,
            bounds,
            waiting: Mutex::default(),
        }
    }

    pub async fn ask(
        self: &Arc<Self>,
        rules: &Arc<Rules>,
        season: &SeasonId,
        players: &[&str],
    ) -> Answer {
        let (reply, answer) = oneshot::channel();
        let request = Request {
            players: players
                .iter()
                .map(|&player_id| player_id.to_owned())
                .collect(),
            reply,
        };
        let start_reading = || {
            tokio::spawn(self.clone().keep_reading(rules.clone(), season.clone()));
            Vec::new()
        };
        self.waiting
            .lock()
            .entry(season.clone())
            .or_insert_with(start_reading)
            .push(request);
        within(READ_WAIT, async { answer.await.map_err(|_| too_slow())? }).await
    }

    async fn keep_reading(self: Arc<Self>, rules: Arc<Rules>, season: SeasonId) {
        while let Some(requests) = self.next_requests(&season) {
            let players: Vec<&String> = requests
                .iter()
                .flat_map(|request| &request.players)
                .collect();
            let mut all = within(READ_WAIT, self.read(&rules, &season, &players)).await;
            // Each request takes its entries off the end.
            for Request { players, reply } in requests.into_iter().rev() {
                let own = |all: &mut BelowTier| BelowTier {
                    entries: all.entries.split_off(all.entries.len() - players.len()),
                    histogram: all.histogram.clone(),
                };
                reply
                    .send(
                        all.as_mut()
                            .map(|all| all.as_mut().map(own))
                            .map_err(|error| error.clone()),
                    )
                    .ok();
            }
        }
    }

    fn next_requests(&self, season: &SeasonId) -> Option<Vec<Request>> {
        let mut waiting = self.waiting.lock();
        let requests = waiting.get_mut(season)?;
        requests.retain(|request| !request.reply.is_closed());
        if requests.is_empty() {
            waiting.remove(season);
            return None;
        }
        let mut players = 0;
        let has_room = |request: &&Request| {
            let had_room = players < PLAYERS_PER_READ;
            players += request.players.len();
            had_room
        };
        let count = requests.iter().take_while(has_room).count();
        Some(requests.drain(..count).collect())
    }

    async fn read(&self, rules: &Rules, season: &SeasonId, players: &[&String]) -> Answer {
        let (mut ledger, state) = self.ledger.read(&self.board).await?;
        if !state
            .seasons
            .if_open(season)
            .is_some_and(|open| open.tier.is_some() && open.sorting == Sorting::Sorted)
        {
            return Ok(None);
        }
        let entries = entries::of_players(&mut ledger, rules, season, players).await?;
        let histogram = Arc::new(self.bounds.load(&mut ledger, season).await?.histogram);
        Ok(Some(BelowTier { entries, histogram }))
    }
}
