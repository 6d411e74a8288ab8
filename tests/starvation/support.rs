use std::{net::SocketAddr, process::Command};

use grandstand::leaderboard::submit::SigningKey;
pub use serde_json::{Value, json};
use tempfile::TempDir;

pub use crate::servers::*;

const SECRET: &str = "a-secret-that-is-long-enough-for-anything";
pub const BATCH: &str = "/v2/games/g1/modes/m03/scores/batch";
pub const RULINGS: &str = "/admin/boards/g1/m03/rulings";
pub const STREAM: &str = "/v2/boards/g1/m03/current";

/// One process with every role, and the board `g1/m03` in a SQLite ledger.
pub struct Server {
    pub process: Process,
    pub public: SocketAddr,
    pub admin: SocketAddr,
    _folder: TempDir,
}

impl Server {
    pub async fn start(settings: &str) -> Self {
        Self::launch(grandstand(&[]), settings).await
    }

    /// `command` is the program, before its arguments.
    pub async fn launch(mut command: Command, settings: &str) -> Self {
        grandstand::cli::raise_descriptor_limit().unwrap();
        let folder = tempfile::tempdir().unwrap();
        let [public, admin] = [(); 2].map(|()| SocketAddr::from(([127, 0, 0, 1], free_port())));
        let settings = format!(
            "listen = '{public}'\nadmin_listen = '{admin}'\nadmin_token = '{SECRET}'\n{settings}\n\
            [signing_keys]\nk1 = '{SECRET}'\n[[board]]\nid = 'g1/m03'"
        );
        std::fs::write(folder.path().join("grandstand.toml"), settings).unwrap();
        let mut process = Process::start(command.arg("serve").current_dir(&folder));
        process.line_with("Serving at");
        let server = Self {
            process,
            public,
            admin,
            _folder: folder,
        };
        server.has_published("g1/modes/m03").await;
        server
    }

    pub async fn has_published(&self, board: &str) {
        let top = format!("/v2/games/{board}/seasons/current/top");
        eventually("the board is published", async || {
            get(self.public, &top).await.status == 200
        })
        .await;
    }

    pub async fn submit(&self, batch: &str) -> Response {
        exchange(self.public, &signed(batch)).await
    }

    pub async fn rule(&self, ruling: &Value) -> Response {
        exchange(self.admin, &from_admin(RULINGS, &ruling.to_string())).await
    }
}

pub async fn get(address: SocketAddr, target: &str) -> Response {
    Socket::connect(address).await.request(target, "").await
}

/// A server may answer, and close, before it has read the whole request.
pub async fn exchange(address: SocketAddr, request: &[u8]) -> Response {
    let mut socket = Socket::connect(address).await;
    socket.try_send(request).await.ok();
    socket.response().await
}

pub fn post(path: &str, header: &str, body: &str) -> Vec<u8> {
    format!(
        "POST {path} HTTP/1.1\r\nHost: test\r\nContent-Length: {}\r\n{header}\r\n\r\n{body}",
        body.len()
    )
    .into()
}

pub fn signed(batch: &str) -> Vec<u8> {
    let signature = SigningKey::new("k1", SECRET).sign(BATCH, batch.as_bytes());
    post(BATCH, &format!("X-Result-Signature: {signature}"), batch)
}

/// A batch whose header is well formed and names a real key, as anyone can write.
pub fn badly_signed(body: &str) -> Vec<u8> {
    post(
        BATCH,
        &format!("X-Result-Signature: kid=k1;hmac-sha256={}", "0".repeat(64)),
        body,
    )
}

pub fn from_admin(path: &str, body: &str) -> Vec<u8> {
    post(path, &format!("Authorization: Bearer {SECRET}"), body)
}

/// A JSON array of results of different players, each with this many labels of this many bytes.
pub fn results(match_id: &str, count: usize, labels: usize, label_bytes: usize) -> String {
    let labels: Vec<_> = (0..labels)
        .map(|label| format!(r#""l{label}":"{}""#, "x".repeat(label_bytes)))
        .collect();
    let rest = format!(
        r#""signed_at":"{}","meta":{{{}}}"#,
        jiff::Timestamp::now(),
        labels.join(",")
    );
    let result = |number| {
        format!(r#"{{"match_id":"{match_id}","player_id":"p{number}","score":{number},{rest}}}"#)
    };
    format!("[{}]", (0..count).map(result).collect::<Vec<_>>().join(","))
}

/// Sends all of a request but its last byte, on each of `count` connections.
pub async fn stall(address: SocketAddr, request: &[u8], count: usize) -> Vec<Socket> {
    let mut sockets = Vec::new();
    for number in 0..count {
        // The kernel is slow to find a free port once one address has many thousands.
        let mut socket = Socket::connect_as(1 + (number / 1000) as u8, address).await;
        socket.try_send(&request[..request.len() - 1]).await.ok();
        sockets.push(socket);
    }
    sockets
}

/// Waits until the server has read all that was sent to this port, as the kernel's table of sockets shows.
pub async fn has_read_everything(address: SocketAddr) {
    let port = format!(":{:04X}", address.port());
    let is_pending = |line: &str| {
        let [_, local, remote, _, queues] = line.split_whitespace().take(5).collect::<Vec<_>>()[..]
        else {
            return false;
        };
        let is_unread = local.ends_with(&port) && !queues.ends_with(":00000000");
        is_unread || (remote.ends_with(&port) && !queues.starts_with("00000000:"))
    };
    let is_done = async || {
        !std::fs::read_to_string("/proc/net/tcp")
            .unwrap()
            .lines()
            .any(is_pending)
    };
    eventually("the server has read everything", is_done).await;
}
