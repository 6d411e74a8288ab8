//! Keeps asking a region of a merged board which players its history still shows.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, anyhow, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};
use url::Url;

use super::{history::RegionList, ranking::MergedRanking};
use crate::{
    board::BoardId,
    frame::{RecentPlayers, printable},
};

/// A region is asked after each frame of its stream, but no more often than this.
const MIN_PAUSE: Duration = Duration::from_millis(250);
/// A ruling on a player who has left the top brings no frame, so a quiet region is asked too.
const MAX_PAUSE: Duration = Duration::from_secs(1);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
/// This is enough for 100 new players in each second of the history, with long ids and names.
const MAX_ANSWER_BYTES: usize = 16 << 20;

pub type HttpClient = Client<HttpsConnector<HttpConnector>, Empty<Bytes>>;

pub fn http_client() -> anyhow::Result<HttpClient> {
    let connector = HttpsConnectorBuilder::new()
        .with_tls_config(crate::tls::client_settings(None)?)
        .https_or_http()
        .enable_http1()
        .build();
    Ok(Client::builder(TokioExecutor::new()).build(connector))
}

pub struct HistoryPoller {
    pub merged: Arc<MergedRanking>,
    pub board: BoardId,
    /// The region's place in the board's `merge`.
    pub number: usize,
    pub region: String,
    pub stream_url: Url,
    pub client: HttpClient,
    /// It is notified of each frame of the region's stream.
    pub frames: Arc<Notify>,
}

impl HistoryPoller {
    pub async fn run(self) {
        let mut is_failing = false;
        loop {
            timeout(MAX_PAUSE - MIN_PAUSE, self.frames.notified())
                .await
                .ok();
            match self.ask().await {
                Ok(()) => is_failing = false,
                Err(error) => {
                    self.merged.set_list(self.number, None);
                    if !is_failing {
                        let cause = printable(&error.root_cause().to_string());
                        tracing::warn!(board = %self.board, region = self.region,
                            "the region's bans, renames and erasures cannot reach delayed views: {cause}");
                    }
                    is_failing = true;
                    sleep(MAX_PAUSE).await;
                }
            }
            sleep(MIN_PAUSE).await;
        }
    }

    async fn ask(&self) -> anyhow::Result<()> {
        let Some(streamed_version) = self.merged.streamed_version(self.number) else {
            self.merged.set_list(self.number, None);
            return Ok(());
        };
        let requested_at = Instant::now();
        let recent = timeout(ANSWER_TIMEOUT, self.fetch())
            .await
            .context("it does not answer")??;
        // The answer may come from a gateway that is behind the one with the stream, and would then
        // lack the newest players.
        if recent.version >= streamed_version {
            let list = RegionList {
                recent,
                requested_at,
                delay: delay_of(&self.stream_url),
            };
            self.merged.set_list(self.number, Some(list));
        }
        Ok(())
    }

    async fn fetch(&self) -> anyhow::Result<RecentPlayers> {
        let mut url = list_url(&self.stream_url).context("its address has no such read")?;
        // This keeps a cache in front of the region from giving an old answer.
        url.query_pairs_mut()
            .append_pair("_", &fastrand::u64(..).to_string());
        let response = self.client.get(url.as_str().parse()?).await?;
        let status = response.status();
        let body = Limited::new(response.into_body(), MAX_ANSWER_BYTES)
            .collect()
            .await
            .map_err(|error| anyhow!(error))?;
        ensure!(
            status.is_success(),
            "it answers {status} to recent-players; it may need an upgrade"
        );
        Ok(serde_json::from_slice(&body.to_bytes())?)
    }
}

/// Returns the address of `recent-players` for the board and season of a stream.
fn list_url(stream_url: &Url) -> Option<Url> {
    let (prefix, board) = stream_url.path().rsplit_once("/v2/boards/")?;
    let [game, mode, season, ..] = board.split('/').collect::<Vec<_>>()[..] else {
        return None;
    };
    let mut url = stream_url.clone();
    url.set_scheme(&stream_url.scheme().replace("ws", "http"))
        .ok()?;
    url.set_path(&format!(
        "{prefix}/v2/games/{game}/modes/{mode}/seasons/{season}/recent-players"
    ));
    url.set_query(None);
    Some(url)
}

fn delay_of(stream_url: &Url) -> Duration {
    let seconds = stream_url
        .query_pairs()
        .find(|(name, _)| name == "delay")
        .and_then(|(_, seconds)| seconds.parse().ok());
    Duration::from_secs(seconds.unwrap_or(0))
}
