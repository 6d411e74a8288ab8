use std::{sync::Arc, time::Duration};

use grandstand::{
    board::{Rules, Standing},
    cli::{Node, Setup},
    gateway::{Limits, clock::unix_ms},
    net::Certificates,
    source::{MemoryRanking, Source},
};
use serde_json::Value;
use tokio::process::Command;

use crate::stalls;

const TICK: Duration = Duration::from_millis(50);
pub const STREAM: &str = "/v2/boards/g/m/current";

/// A gateway whose board of 300 changes every tick.
pub fn gateway(adjust: impl FnOnce(Setup) -> Setup) -> Node {
    let ranking = Arc::new(MemoryRanking::new(Rules::default()));
    let source = Source {
        id: "g/m".parse().unwrap(),
        rules: Rules::default(),
        ranking: ranking.clone(),
    };
    let player = |score: i64| Standing {
        player_id: format!("p/{}", score % 300),
        score,
        ..Standing::default()
    };
    ranking.set((0..300).map(player));
    tokio::spawn(async move {
        for score in 300.. {
            ranking.set([player(score)]);
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    });
    Node::start(adjust(Setup::new(
        [source],
        TICK,
        Limits::for_descriptors(1000),
    )))
    .unwrap()
}

/// The same with TLS. Its certificate is `cert` in the folder.
pub fn secure_gateway() -> (Node, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let [cert, key] = [
        ("cert", identity.cert.pem()),
        ("key", identity.signing_key.serialize_pem()),
    ]
    .map(|(name, pem)| {
        std::fs::write(folder.path().join(name), pem).unwrap();
        folder.path().join(name)
    });
    let tls = Some(Certificates::watch(cert, key).unwrap());
    (gateway(|setup| Setup { tls, ..setup }), folder)
}

pub fn url(node: &Node) -> String {
    format!("ws://{}{STREAM}", node.address)
}

/// Waits until the gateways together have a crowd of `viewers`, and the tester's extra connection for checking boards.
pub async fn gathered(nodes: &[&Node], viewers: usize) {
    let wait = async {
        while nodes
            .iter()
            .map(|node| node.gateway.viewers())
            .sum::<usize>()
            <= viewers
        {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), wait)
        .await
        .expect("the crowd does not gather");
}

pub struct Outcome {
    pub json: Value,
    pub text: String,
    /// The error message, if it failed.
    pub failure: Option<String>,
}

/// Runs the program with these arguments, which hold no spaces.
pub async fn load(arguments: &str) -> Outcome {
    load_after("true", arguments).await
}

/// Runs the program after a shell command.
///
/// A board turns stale when the machine stalls for two ticks. A run that fails because it ended just then is repeated.
pub async fn load_after(shell: &str, arguments: &str) -> Outcome {
    stalls::watch();
    for _ in 0..2 {
        let outcome = load_once(shell, arguments).await;
        let now_ms = unix_ms();
        let has_stalled = stalls::stalled_between(now_ms - 1000..now_ms) >= 2 * TICK;
        let is_stale = outcome
            .failure
            .iter()
            .any(|failure| failure.contains("stale board"));
        if !(is_stale && has_stalled) {
            return outcome;
        }
    }
    load_once(shell, arguments).await
}

async fn load_once(shell: &str, arguments: &str) -> Outcome {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut command = Command::new("sh");
    command.args([
        "-c",
        &format!("{shell} && exec \"$0\" \"$@\""),
        env!("CARGO_BIN_EXE_grandstand-load"),
    ]);
    let output = command
        .args(arguments.split_whitespace())
        .arg("--json")
        .arg(file.path())
        .output()
        .await
        .unwrap();
    Outcome {
        json: serde_json::from_reader(file).unwrap_or_default(),
        text: String::from_utf8(output.stdout).unwrap(),
        failure: (!output.status.success()).then(|| String::from_utf8(output.stderr).unwrap()),
    }
}

impl Outcome {
    /// By a JSON pointer. One that is missing is 0.
    pub fn number(&self, pointer: &str) -> f64 {
        self.json
            .pointer(pointer)
            .and_then(Value::as_f64)
            .unwrap_or(0.0)
    }

    #[track_caller]
    pub fn assert_passed(&self, viewers: usize) {
        assert_eq!(self.failure, None, "{}", self.text);
        assert_eq!(
            [
                &self.json["viewers_held"],
                &self.json["gaps"],
                &self.json["mismatches"]
            ],
            [viewers, 0, 0]
        );
    }

    #[track_caller]
    pub fn assert_failed(&self, cause: &str) {
        assert!(
            self.failure
                .as_ref()
                .is_some_and(|failure| failure.contains(cause)),
            "{:?}\n{}",
            self.failure,
            self.text
        );
    }
}
