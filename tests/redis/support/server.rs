use std::{
    process::Command,
    time::{Duration, Instant},
};

use redis::{Cmd, FromRedisValue, RedisResult, Value};
use tempfile::TempDir;
use tokio::task::AbortHandle;

use super::{DEADLINE, KEY, Process, free_port};

pub struct Redis {
    pub port: u16,
    pub process: Process,
    pub folder: TempDir,
    is_sentinel: bool,
}

/// Runs a command on a connection of its own.
fn try_command<T: FromRedisValue>(port: u16, command: &Cmd) -> RedisResult<T> {
    let patience = Duration::from_secs(10);
    let mut connection =
        redis::Client::open(("127.0.0.1", port))?.get_connection_with_timeout(patience)?;
    connection.set_read_timeout(Some(patience))?;
    command.query(&mut connection)
}

fn words(line: &str) -> Cmd {
    Cmd::new()
        .arg(line.split_whitespace().collect::<Vec<_>>())
        .take()
}

impl Redis {
    /// `settings` are lines of redis.conf.
    pub fn start(settings: &str) -> Self {
        Self::configured(
            &format!("save \"\"\nrepl-diskless-sync-delay 0\n{settings}"),
            false,
        )
    }

    pub fn sentinel(settings: &str) -> Self {
        Self::configured(settings, true)
    }

    fn configured(settings: &str, is_sentinel: bool) -> Self {
        let (port, folder) = (free_port(), tempfile::tempdir().unwrap());
        let base = format!(
            "port {port}\nbind 127.0.0.1\nlogfile log\ndir \"{}\"\n",
            folder.path().display()
        );
        std::fs::write(folder.path().join("redis.conf"), base + settings).unwrap();
        Self {
            port,
            process: Self::launch(&folder, port, is_sentinel),
            folder,
            is_sentinel,
        }
    }

    fn launch(folder: &TempDir, port: u16, is_sentinel: bool) -> Process {
        let mut command = Command::new("redis-server");
        let process = Process::start(
            command
                .arg(folder.path().join("redis.conf"))
                .args(is_sentinel.then_some("--sentinel")),
        );
        let since = Instant::now();
        while try_command::<Value>(port, &words("PING"))
            .is_err_and(|error| error.code() != Some("NOAUTH"))
        {
            assert!(
                since.elapsed() < DEADLINE,
                "{:?}",
                std::fs::read_to_string(folder.path().join("log"))
            );
            std::thread::sleep(Duration::from_millis(10));
        }
        process
    }

    pub fn start_again(&mut self) {
        self.process = Self::launch(&self.folder, self.port, self.is_sentinel);
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn try_ask<T: FromRedisValue>(&self, line: &str) -> RedisResult<T> {
        try_command(self.port, &words(line))
    }

    pub fn ask<T: FromRedisValue>(&self, line: &str) -> T {
        self.try_ask(line)
            .unwrap_or_else(|error| panic!("{line}: {error}"))
    }

    pub fn run(&self, line: &str) {
        self.ask::<Value>(line);
    }

    pub fn send(&self, command: &Cmd) {
        try_command::<Value>(self.port, command).unwrap();
    }

    pub fn info(&self, field: &str) -> String {
        self.ask::<redis::InfoDict>("INFO everything")
            .get(field)
            .unwrap_or_default()
    }

    /// Whether this server is the one that answers the gateway's reads.
    pub async fn serves_reads_of(&self, gateway: &super::Service) -> bool {
        self.run("CONFIG RESETSTAT");
        gateway.ask_the_ranking().await == 404 && !self.info("cmdstat_zrevrank").is_empty()
    }

    /// Puts `leader` on top of the board, and returns the board.
    pub fn crown(&self, leader: &str) -> Vec<(String, f64)> {
        self.try_crown(leader).unwrap()
    }

    pub fn try_crown(&self, leader: &str) -> RedisResult<Vec<(String, f64)>> {
        self.try_ask::<Value>(&format!(
            "ZADD {KEY} {} {leader}",
            grandstand::gateway::clock::unix_ms()
        ))?;
        self.try_ask(&format!("ZREVRANGE {KEY} 0 99 WITHSCORES"))
    }

    /// Keeps crowning one of 150 players, so that the best score is always the time now.
    pub fn churn(&self) -> AbortHandle {
        let client = redis::Client::open(self.url()).unwrap();
        let play = async move {
            let mut connection = client.get_multiplexed_async_connection().await.unwrap();
            let mut random = fastrand::Rng::with_seed(1);
            loop {
                let line = format!(
                    "ZADD {KEY} {} p{}",
                    grandstand::gateway::clock::unix_ms(),
                    random.u8(..150)
                );
                words(&line).exec_async(&mut connection).await.ok();
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::spawn(play).abort_handle()
    }
}
