//! Signs and sends results, as a game server does.

use std::{fmt::Write, sync::Arc, time::SystemTime};

use anyhow::{Context, ensure};
use grandstand::{
    cli::config::signing_key,
    leaderboard::submit::{SIGNATURE_HEADER, SigningKey},
};
use hyper::Request;

use crate::http::{Client, read_body};

/// Every player of a load test has an id that starts with this, which tells them from real players.
pub const PLAYER_PREFIX: &str = "load-";

/// Results with their ids and time, which stay the same if they are sent again.
pub struct Batch<'a> {
    /// Each result is a player's number and a score.
    pub results: &'a [(u64, u64)],
    pub first_match: u64,
    pub ended_at: SystemTime,
}

impl<'a> Batch<'a> {
    pub fn new(results: &'a [(u64, u64)]) -> Self {
        Self {
            results,
            first_match: fastrand::u64(..1 << 63),
            ended_at: SystemTime::now(),
        }
    }
}

/// Sends results to one board.
#[derive(Clone)]
pub struct ResultSender {
    client: Client,
    key: Arc<SigningKey>,
}

impl ResultSender {
    /// Refuses a board whose top has players that are not a load test's.
    pub async fn connect(client: Client, key: &str) -> anyhow::Result<Self> {
        let key =
            signing_key(key.rsplit(',').next().unwrap_or_default()).context("--signing-key")?;
        // A process that only takes results has no top to show.
        let top = client
            .get_json(&format!("{}/top", client.endpoint.season_path()))
            .await?
            .unwrap_or_default();
        let is_ours = |entry: &serde_json::Value| {
            entry["player_id"]
                .as_str()
                .is_some_and(|id| id.starts_with(PLAYER_PREFIX))
        };
        ensure!(
            top["entries"]
                .as_array()
                .is_none_or(|entries| entries.iter().all(is_ours)),
            "the board holds real players; give the test a board of its own"
        );
        Ok(Self {
            client,
            key: key.into(),
        })
    }

    /// Each result is a player's number and a score. Returns how many were answered without a rank.
    pub async fn send(&self, results: &[(u64, u64)]) -> anyhow::Result<u64> {
        self.send_batch(&Batch::new(results)).await
    }

    pub async fn send_batch(
        &self,
        &Batch {
            results,
            first_match,
            ended_at,
        }: &Batch<'_>,
    ) -> anyhow::Result<u64> {
        let [now, ended_at] = [SystemTime::now(), ended_at]
            .map(|time| humantime::format_rfc3339_millis(time).to_string());
        let is_batch = results.len() > 1;
        let mut body = String::with_capacity(200 * results.len());
        for ((player, score), match_id) in results.iter().zip(first_match..) {
            write!(
                body,
                r#",{{"match_id":"{match_id:016x}","player_id":"{PLAYER_PREFIX}{player}","name":"Player {player}","score":{score},"ended_at":"{ended_at}","signed_at":"{now}"}}"#
            )?;
        }
        let body = if is_batch {
            format!("[{}]", &body[1..])
        } else {
            body.split_off(1)
        };
        let (prefix, path) = self.client.endpoint.board_path();
        let path = format!("{path}/scores{}", if is_batch { "/batch" } else { "" });
        let request = Request::post(format!("{prefix}{path}"))
            .header(SIGNATURE_HEADER, self.key.sign(&path, body.as_bytes()));
        let response = self.client.send(request, body.into()).await?;
        let (status, answer) = (response.status(), read_body(response).await?);
        let count = |text| memchr::memmem::find_iter(&answer, text).count();
        if !status.is_success() || count(r#""status":"RANKED""#) != results.len() {
            let from = memchr::memmem::find(&answer, b"\"detail\"").unwrap_or(0);
            anyhow::bail!(
                "the server answered {status}: {:.200}",
                grandstand::frame::printable(&String::from_utf8_lossy(&answer[from..]))
            );
        }
        Ok(count(r#""rank":null"#) as u64)
    }
}
