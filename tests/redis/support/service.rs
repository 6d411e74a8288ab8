use std::{net::SocketAddr, process::Command};

use tempfile::{NamedTempFile, TempDir};

use super::{KEY, Process, Response, Socket, Spectator, eventually, grandstand};

pub const SEASON: &str = "/v2/games/g1/modes/m03/seasons/current";

/// A `grandstand serve` process.
pub struct Service {
    pub process: Process,
    pub address: SocketAddr,
    log: NamedTempFile,
    /// It has the settings, and so also the default `data` folder.
    _folder: TempDir,
}

fn serve(flags: &str, settings: &str) -> (Command, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("grandstand.toml");
    std::fs::write(&file, settings).unwrap();
    let mut command = grandstand(&["serve", "--config"]);
    command
        .arg(file)
        .args(flags.split_whitespace())
        .env("GRANDSTAND_LISTEN", "127.0.0.1:0");
    (command, folder)
}

/// What `serve` says as it refuses to start.
pub fn startup_error(flags: &str) -> String {
    Service::refusal(flags, "")
}

impl Service {
    pub fn refusal(flags: &str, settings: &str) -> String {
        let (mut command, _folder) = serve(flags, settings);
        let log = NamedTempFile::new().unwrap();
        let status = Process::start(command.stderr(log.reopen().unwrap())).exit_status();
        assert!(!status.success());
        std::fs::read_to_string(log).unwrap()
    }

    pub fn start(flags: &str, settings: &str) -> Self {
        Self::start_adjusted(flags, settings, |_| {})
    }

    pub fn start_adjusted(flags: &str, settings: &str, adjust: impl FnOnce(&mut Command)) -> Self {
        let ((mut command, _folder), log) = (serve(flags, settings), NamedTempFile::new().unwrap());
        adjust(&mut command);
        let process = Process::start(command.stderr(log.reopen().unwrap()));
        let mut service = Self {
            process,
            address: ([0; 4], 0).into(),
            log,
            _folder,
        };
        service.address = service.process.address();
        service
    }

    /// Every role, on a quick tick, with `board` as the settings of `g1/m03`.
    pub fn whole(url: &str, board: &str) -> Self {
        let zset = if board.contains("zset") {
            String::new()
        } else {
            format!("zset = '{KEY}'")
        };
        Self::start(
            &format!("--redis {url} --tick 100ms"),
            &format!("[[board]]\nid = 'g1/m03'\n{zset}\n{board}"),
        )
    }

    pub fn publisher(url: &str, tick: &str) -> Self {
        Self::start(
            &format!("--roles publisher --redis {url} --zset g1/m03={KEY} --tick {tick}"),
            "",
        )
    }

    pub fn gateway(url: &str) -> Self {
        Self::start(&format!("--roles gateway --redis {url}"), "")
    }

    pub async fn get(&self, target: &str) -> Response {
        Socket::connect(self.address)
            .await
            .request(target, "")
            .await
    }

    /// Asks for a player who is not there, which only the ranking can answer.
    pub async fn ask_the_ranking(&self) -> u16 {
        self.get(&format!(
            "{SEASON}/players/nobody{}/rank",
            fastrand::u64(..)
        ))
        .await
        .status
    }

    pub async fn spectator(&self, stream: &str) -> Spectator {
        Spectator::connect(&format!("ws://{}/v2/boards/{stream}", self.address)).await
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    pub async fn logs(&self, text: &str) {
        eventually(&format!("the log says {text:?}"), async || {
            self.log().contains(text)
        })
        .await;
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        // Shown only if the test fails.
        eprintln!("log of {}:\n{}", self.address, self.log());
    }
}
