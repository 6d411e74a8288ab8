//! Feeds a merged board by following each region's stream as a viewer.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use tokio::{sync::Notify, task::JoinSet, time::sleep};
use url::Url;

use super::{
    history_poller::{HistoryPoller, http_client},
    ranking::MergedRanking,
};
use crate::{
    board::{BoardId, Definition, Merge},
    client::spectator::{StreamEvent, spectate},
    frame::printable,
    source::{pages::Source, published::PublishedRanking},
    store::frame_log::FrameLog,
};

/// Viewers back off so that they do not all reconnect at once. There are few publishers, so they
/// can retry sooner.
const MAX_RECONNECT_WAIT: Duration = Duration::from_secs(1);

/// Starts a task in `tasks` for each region, and returns the board that they feed.
pub fn follow_regions(
    board: &Definition,
    merge: &Merge,
    pseudonym_secret: Option<&str>,
    log: Arc<dyn FrameLog>,
    tasks: &mut JoinSet<()>,
) -> anyhow::Result<Source> {
    let secret = if merge.pseudonyms {
        pseudonym_secret
    } else {
        None
    };
    let published = PublishedRanking::new(board.id.clone(), log);
    let merged = Arc::new(MergedRanking::new(board.rules(), published, secret));
    let client = http_client()?;
    for (number, region) in merge.regions.iter().enumerate() {
        let url = region
            .url
            .clone()
            .with_context(|| format!("board {}: a region needs a url", board.id))?;
        let frames = Arc::new(Notify::new());
        let poller = HistoryPoller {
            merged: merged.clone(),
            board: board.id.clone(),
            number,
            region: region.name.clone(),
            stream_url: url.clone(),
            client: client.clone(),
            frames: frames.clone(),
        };
        tasks.spawn(poller.run());
        let follower = RegionFollower {
            merged: merged.clone(),
            board: board.id.clone(),
            number,
            name: region.name.clone(),
            frames,
            last_failure: None,
        };
        tasks.spawn(follower.run(url));
    }
    Ok(Source {
        id: board.id.clone(),
        rules: board.rules(),
        ranking: merged,
    })
}

struct RegionFollower {
    merged: Arc<MergedRanking>,
    board: BoardId,
    number: usize,
    /// The log shows this and never the URL, which may contain a token.
    name: String,
    /// Wakes the region's [`HistoryPoller`] after each frame.
    frames: Arc<Notify>,
    last_failure: Option<String>,
}

impl RegionFollower {
    async fn run(mut self, url: Url) {
        loop {
            let on_event = |event: StreamEvent| {
                self.handle(event);
                Ok(())
            };
            let error = spectate(url.clone(), MAX_RECONNECT_WAIT, on_event).await;
            self.handle(StreamEvent::Interruption(&error.to_string()));
            sleep(MAX_RECONNECT_WAIT).await;
        }
    }

    fn handle(&mut self, event: StreamEvent) {
        let failure = match event {
            StreamEvent::Board(frame) => {
                let updated = self.merged.update_region(self.number, frame);
                self.frames.notify_one();
                updated.err()
            }
            StreamEvent::Interruption(cause) => {
                self.merged.mark_disconnected(self.number);
                Some(cause)
            }
        };
        if failure == self.last_failure.as_deref() {
            return;
        }
        match failure {
            Some(cause) => {
                tracing::warn!(board = %self.board, region = self.name, "cannot merge the region: {}", printable(cause))
            }
            None => tracing::info!(board = %self.board, region = self.name, "the region is back"),
        }
        self.last_failure = failure.map(str::to_owned);
    }
}
