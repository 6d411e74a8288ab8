use std::{
    io,
    net::SocketAddr,
    path::PathBuf,
    process::{Command, Output},
};

use aws_lc_rs::hmac;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::*;

pub const SECRET: &str = "a-signing-secret-that-is-long-enough";
pub const ADMIN_TOKEN: &str = "an-admin-token-that-is-long-enough-too";
pub const SCORES: &str = "/v2/games/g1/modes/m03/scores";
pub const ADMIN: &str = "/admin/boards/g1/m03";

/// Real processes for the board `g1/m03`: one with every role, or a publisher, two `api`s and a gateway.
pub struct Site {
    /// The first takes results and rulings, and the last has the viewers.
    pub services: Vec<Service>,
    flags: Vec<String>,
    pub settings: String,
    pub admin: SocketAddr,
    pub stores: Stores,
}

pub fn now() -> String {
    jiff::Timestamp::now().to_string()
}

pub fn result(match_id: impl ToString, player_id: impl ToString, score: impl Into<Value>) -> Value {
    json!({ "match_id": match_id.to_string(), "player_id": player_id.to_string(), "score": score.into(), "signed_at": now() })
}

pub fn with(mut value: Value, more: Value) -> Value {
    value
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    value
}

/// Written from the manual, and not with the program's own code.
pub fn signature(key_id: &str, secret: &str, path: &str, body: &str) -> String {
    let digest = hmac::sign(
        &hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()),
        format!("{path}\n{body}").as_bytes(),
    );
    format!(
        "X-Result-Signature: kid={key_id};hmac-sha256={}\r\n",
        data_encoding::HEXLOWER.encode(digest.as_ref())
    )
}

/// The status, the head and the JSON of the answer.
pub async fn try_post(
    address: SocketAddr,
    path: &str,
    headers: &str,
    body: &str,
) -> io::Result<(u16, String, Value)> {
    let (mut socket, mut answer) = (TcpStream::connect(address).await?, String::new());
    let request = format!(
        "POST {path} HTTP/1.1\r\nHost: test\r\nConnection: close\r\nContent-Length: {}\r\n{headers}\r\n{body}",
        body.len()
    );
    socket.write_all(request.as_bytes()).await?;
    tokio::time::timeout(DEADLINE, socket.read_to_string(&mut answer)).await??;
    let (head, json) = answer
        .split_once("\r\n\r\n")
        .ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok((
        head[9..12].parse().unwrap(),
        head.to_owned(),
        serde_json::from_str(json)?,
    ))
}

/// An array goes as a batch.
pub async fn try_send(address: SocketAddr, results: &Value) -> io::Result<(u16, String, Value)> {
    let (path, body) = (
        format!("{SCORES}{}", if results.is_array() { "/batch" } else { "" }),
        results.to_string(),
    );
    try_post(
        address,
        &path,
        &signature("k1", SECRET, &path, &body),
        &body,
    )
    .await
}

impl Site {
    pub async fn start(stores: Stores, board: &str) -> Self {
        Self::with_settings(
            stores,
            &format!("[signing_keys]\nk1 = '{SECRET}'\n[[board]]\nid = 'g1/m03'\n{board}"),
            "100ms",
        )
        .await
    }

    pub async fn with_settings(stores: Stores, settings: &str, tick: &str) -> Self {
        let (place, roles): (_, &[&str]) = match &stores.servers {
            Some((postgres, redis)) => (
                format!("postgres = '{}'\nredis = '{}'", postgres.url(), redis.url()),
                &["api", "api", "publisher", "gateway"],
            ),
            None => (
                format!("data = '{}'", stores.folder.path().join("data").display()),
                &["all"],
            ),
        };
        let addresses = || {
            format!(
                "--listen 127.0.0.1:{} --admin-listen 127.0.0.1:{}",
                free_port(),
                free_port()
            )
        };
        let flags: Vec<_> = roles
            .iter()
            .map(|role| format!("--roles {role} {}", addresses()))
            .collect();
        let settings =
            format!("{place}\ntick = '{tick}'\nadmin_token = '{ADMIN_TOKEN}'\n{settings}");
        let admin = flags[0].rsplit(' ').next().unwrap().parse().unwrap();
        let mut site = Self {
            services: Vec::new(),
            flags,
            settings,
            admin,
            stores,
        };
        site.services = (0..roles.len()).map(|number| site.launch(number)).collect();
        eventually("the board is served", async || {
            site.read("current/top").await.status == 200
        })
        .await;
        site
    }

    fn launch(&self, number: usize) -> Service {
        Service::start(&self.flags[number], &self.settings)
    }

    /// With `kill -9`, and on the same addresses.
    pub fn restart(&mut self, number: usize) {
        self.services[number].process.kill();
        self.services[number] = self.launch(number);
    }

    /// Restarts a process with libfaketime, which shifts its time of day by `offset`, such as `+2` or `+1d`.
    pub fn restart_with_clock(&mut self, number: usize, offset: &str) {
        let preload = Command::new("faketime")
            .args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"])
            .output();
        let preload = String::from_utf8(
            preload
                .expect("faketime is missing; tests/run installs it")
                .stdout,
        )
        .unwrap();
        self.services[number].process.kill();
        let file = self.step_clock(number, offset);
        self.services[number] =
            Service::start_adjusted(&self.flags[number], &self.settings, |command| {
                command
                    .env("LD_PRELOAD", preload.trim())
                    .env("FAKETIME_TIMESTAMP_FILE", file);
                command
                    .env("FAKETIME_NO_CACHE", "1")
                    .env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
            });
    }

    /// For a process that was restarted with a clock of its own.
    pub fn step_clock(&self, number: usize, offset: &str) -> PathBuf {
        let file = self.stores.folder.path().join(format!("clock-{number}"));
        std::fs::rename(self.file("next-clock", offset), &file).unwrap();
        file
    }

    pub fn api(&self) -> SocketAddr {
        self.services[0].address
    }

    pub fn gateway(&self) -> &Service {
        self.services.last().unwrap()
    }

    pub async fn spectator(&self, season: &str) -> Spectator {
        self.gateway().spectator(&format!("g1/m03/{season}")).await
    }

    /// `path` starts with the season.
    pub async fn read(&self, path: &str) -> Response {
        self.gateway()
            .get(&format!("/v2/games/g1/modes/m03/seasons/{path}"))
            .await
    }

    pub async fn send(&self, results: Value) -> Value {
        let (status, _, answer) = try_send(self.api(), &results).await.unwrap();
        assert_eq!(status, 200, "{answer}");
        answer
    }

    pub async fn try_rule(&self, ruling: Value) -> (u16, Value) {
        let headers = format!("Authorization: Bearer {ADMIN_TOKEN}\r\n");
        let (status, _, answer) = try_post(
            self.admin,
            &format!("{ADMIN}/rulings"),
            &headers,
            &ruling.to_string(),
        )
        .await
        .unwrap();
        (status, answer)
    }

    pub async fn rule(&self, ruling: Value) -> Value {
        let (status, answer) = self.try_rule(ruling).await;
        assert_eq!(status, 200, "{answer}");
        answer
    }

    pub async fn list(&self, path: &str) -> Value {
        Socket::connect(self.admin)
            .await
            .request(
                &format!("{ADMIN}/{path}"),
                &format!("Authorization: Bearer {ADMIN_TOKEN}\r\n"),
            )
            .await
            .json()
    }

    /// Summed over the processes.
    pub async fn metric(&self, name: &str) -> f64 {
        let mut sum = 0.0;
        for flags in &self.flags {
            let text = Socket::connect(flags.rsplit(' ').next().unwrap().parse().unwrap())
                .await
                .request("/metrics", "")
                .await
                .body;
            let value = |line: &str| {
                line.strip_prefix(&format!("grandstand_{name} "))?
                    .parse::<f64>()
                    .ok()
            };
            sum += String::from_utf8(text)
                .unwrap()
                .lines()
                .find_map(value)
                .unwrap_or(0.0);
        }
        sum
    }

    pub fn file(&self, name: &str, text: &str) -> PathBuf {
        let path = self.stores.folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        path
    }

    /// Runs a command in the site's folder, where its settings are. `Err` has what it said as it failed.
    pub fn command(&self, words: &str) -> Result<String, String> {
        self.file(
            "grandstand.toml",
            &format!(
                "listen = '{}'\nadmin_listen = '{}'\n{}",
                self.api(),
                self.admin,
                self.settings
            ),
        );
        said(
            grandstand(&words.split(' ').collect::<Vec<_>>())
                .current_dir(&self.stores.folder)
                .output()
                .unwrap(),
        )
    }
}

pub fn said(output: Output) -> Result<String, String> {
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    if output.status.success() {
        Ok(text)
    } else {
        Err(text)
    }
}

/// `"a9 b8"` is player a with 9, then b with 8.
pub fn board(text: &str) -> Vec<(String, f64)> {
    text.split_whitespace()
        .map(|word| (word[..1].to_owned(), word[1..].parse().unwrap()))
        .collect()
}
