use futures_util::StreamExt;
use grandstand::{
    client::{BoardFollower, PinnedPlayers, Surroundings},
    frame::{Frame, FullFrame, State},
};
use tokio::sync::watch;
use tokio_tungstenite::{connect_async, tungstenite::Message};

use super::DEADLINE;

/// One connection, read all the time. It must never close, break its chain or see a version fall.
pub struct Spectator(watch::Receiver<Vec<(Frame, FullFrame)>>);

pub fn scores(board: &FullFrame) -> Vec<(String, f64)> {
    let score =
        |entry: &grandstand::frame::RankedRow| entry.row.score.finite().unwrap_or(f64::INFINITY);
    board
        .entries
        .iter()
        .map(|entry| (entry.row.player_id.to_string(), score(entry)))
        .collect()
}

impl Spectator {
    pub async fn connect(url: &str) -> Self {
        let (mut socket, _) = connect_async(url).await.unwrap();
        let (sender, history) = watch::channel(Vec::new());
        tokio::spawn(async move {
            let mut follower = BoardFollower::default();
            while let Some(Ok(message)) = socket.next().await {
                if let Message::Text(json) = message {
                    let frame = serde_json::from_str(&json).unwrap();
                    follower.apply(&frame).unwrap();
                    sender.send_modify(|history| {
                        history.push((frame, follower.board().expect("no bye").clone()))
                    });
                }
            }
        });
        let spectator = Self(history);
        spectator.until("a board arrives", |_| true).await;
        spectator
    }

    /// Each frame so far, with the board after it.
    pub fn history(&self) -> Vec<(Frame, FullFrame)> {
        assert!(self.0.has_changed().is_ok(), "the connection ended");
        self.0.borrow().clone()
    }

    /// The board of each version so far.
    pub fn boards(&self) -> Vec<FullFrame> {
        let updates = self
            .history()
            .into_iter()
            .filter(|(frame, _)| !matches!(frame, Frame::Status(_)));
        updates.map(|(_, board)| board).collect()
    }

    pub async fn until(&self, what: &str, is_wanted: impl Fn(&FullFrame) -> bool) -> FullFrame {
        let mut history = self.0.clone();
        let wait =
            history.wait_for(|history| history.last().is_some_and(|(_, board)| is_wanted(board)));
        let found = tokio::time::timeout(DEADLINE, wait)
            .await
            .map(|history| history.map(|history| history.last().cloned()));
        let found = found.unwrap_or_else(|_| {
            panic!(
                "timed out waiting until {what}: {:?}",
                self.0.borrow().last()
            )
        });
        found.expect("the connection ended").unwrap().1
    }

    /// What has been around the first followed player, after each frame so far.
    pub fn surroundings(&self) -> Vec<Surroundings> {
        let mut followed = PinnedPlayers::default();
        let after = |(frame, board): (Frame, FullFrame)| {
            followed.apply(&frame).unwrap();
            followed.get(0, &board)
        };
        self.history().into_iter().filter_map(after).collect()
    }

    pub async fn until_around(
        &self,
        what: &str,
        is_wanted: impl Fn(&Surroundings) -> bool,
    ) -> Surroundings {
        let mut found = None;
        super::eventually(what, async || {
            found = self.surroundings().pop().filter(&is_wanted);
            found.is_some()
        })
        .await;
        found.unwrap()
    }

    pub async fn until_rank(&self, rank: usize) -> Surroundings {
        let has_it =
            |around: &Surroundings| around.me.as_ref().is_ok_and(|me| me.rank == Some(rank));
        self.until_around(&format!("the player is at rank {rank}"), has_it)
            .await
    }

    pub async fn shows(&self, truth: &[(String, f64)]) -> FullFrame {
        self.until(&format!("it shows {truth:?}"), |board| {
            board.state == State::Live && scores(board) == truth
        })
        .await
    }

    pub async fn sees_versions(&self, count: usize) {
        let target = self.boards().len() + count;
        super::eventually("more versions arrive", async || {
            self.boards().len() >= target
        })
        .await;
    }
}
