//! Lobby polls and "around me" calls, at fixed rates however slowly they are answered.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use bytes::Bytes;
use grandstand::{
    gateway::clock::unix_ms,
    token::{self, Holder, Role},
};
use hyper::{Request, header};
use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rustls::ClientConfig;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep_until},
};

use crate::{
    endpoint::Endpoint,
    http::{Client, read_body},
    report::{Tally, count},
};

/// Enough for each read to take this long before the next has to wait.
const CONNECTIONS_FOR: Duration = Duration::from_millis(100);
const MOST_CONNECTIONS: usize = 256;
/// Reads are given up when this much of them is waiting.
const LONGEST_QUEUE: Duration = Duration::from_secs(10);
const PAGES_OF_PLAYERS: usize = 100;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Reads, each a rate per second")]
pub struct Options {
    /// Polls of `top`, as from a game's lobby.
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=1_000_000))]
    polls: u32,
    /// "Around me" without a token, for players drawn from the whole board.
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=1_000_000))]
    around: u32,
    /// "Around me" by players with their own tokens.
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=1_000_000))]
    around_players: u32,
    /// The gateways' token_secret, to make those tokens.
    #[arg(long, value_name = "SECRET", env = "GRANDSTAND_TOKEN_SECRET", hide_env_values = true)]
    token_secret: Option<String>,
}

/// A path below the season's, and its `Authorization`.
type Read = (String, Option<String>);

struct Kind {
    name: &'static str,
    rate: u32,
    reads: Vec<Read>,
}

pub struct Readers {
    kinds: Vec<Arc<Kind>>,
    endpoints: Vec<Endpoint>,
    tls: Arc<ClientConfig>,
    tally: Arc<Mutex<Tally>>,
}

impl Readers {
    pub async fn prepare(options: &Options, endpoints: &[Endpoint], tls: Arc<ClientConfig>) -> anyhow::Result<Self> {
        let Options { polls, around, around_players, ref token_secret } = *options;
        ensure!(
            around_players == 0 || token_secret.is_some(),
            "--around-players needs --token-secret or GRANDSTAND_TOKEN_SECRET"
        );
        let client = Client::new(endpoints[0].clone(), tls.clone());
        let players = if around + around_players > 0 { draw_players(client).await? } else { Vec::new() };
        let path = |id: &String| format!("{}/around", player_path(id));
        let with_token = |id: &String| {
            let holder = Holder { role: Role::Player, subject: id.clone() };
            let token =
                token::issue(token_secret.as_deref().unwrap_or_default(), holder, unix_ms() / 1000 + 7 * 86_400)?;
            anyhow::Ok((path(id), Some(format!("Bearer {token}"))))
        };
        let with_tokens = players.iter().filter(|_| around_players > 0).map(with_token).collect::<Result<_, _>>()?;
        let kinds = [
            Kind { name: "polls", rate: polls, reads: vec![("top".to_owned(), None)] },
            Kind { name: "around", rate: around, reads: players.iter().map(|id| (path(id), None)).collect() },
            Kind { name: "around_players", rate: around_players, reads: with_tokens },
        ];
        let kinds = kinds.into_iter().filter(|kind| kind.rate > 0).map(Arc::new).collect();
        // The players are those of the first URL's board.
        let same_board = endpoints.iter().filter(|other| other.season_path() == endpoints[0].season_path());
        Ok(Self { kinds, endpoints: same_board.cloned().collect(), tls, tally: Arc::default() })
    }

    /// They go on until the result is dropped.
    pub fn start(&self) -> JoinSet<()> {
        let mut tasks = JoinSet::new();
        for kind in &self.kinds {
            let (due, queue) = flume::bounded(kind.rate as usize * LONGEST_QUEUE.as_secs() as usize);
            let wanted = (f64::from(kind.rate) * CONNECTIONS_FOR.as_secs_f64()) as usize;
            for endpoint in
                self.endpoints.iter().cycle().take(wanted.max(self.endpoints.len()).clamp(4, MOST_CONNECTIONS))
            {
                tasks.spawn(read(
                    Client::new(endpoint.clone(), self.tls.clone()),
                    kind.clone(),
                    queue.clone(),
                    self.tally.clone(),
                ));
            }
            tasks.spawn(schedule(kind.clone(), due, self.tally.clone()));
        }
        tasks
    }

    pub fn take_tally(&self) -> Tally {
        std::mem::take(&mut self.tally.lock())
    }
}

fn player_path(id: &str) -> String {
    format!("players/{}", utf8_percent_encode(id, NON_ALPHANUMERIC))
}

async fn draw_players(mut client: Client) -> anyhow::Result<Vec<String>> {
    let season = client.endpoint.season_path();
    let mut get = async |path: String| {
        client
            .get_json(&format!("{season}/{path}"))
            .await?
            .with_context(|| format!("cannot draw players for \"around me\": {path} was refused"))
    };
    let ids = |page: serde_json::Value| -> Vec<String> {
        page["entries"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|entry| Some(entry["player_id"].as_str()?.to_owned()))
            .collect()
    };
    let leader =
        ids(get("top?limit=1".to_owned()).await?).pop().context("\"around me\" needs a board with players on it")?;
    let total = get(format!("{}/rank", player_path(&leader))).await?["total_players"].as_u64().unwrap_or(0) as usize;
    let (mut players, step) = (Vec::new(), (total / PAGES_OF_PLAYERS).max(100));
    for offset in (0..total.max(1)).step_by(step) {
        players.extend(ids(get(format!("top?offset={offset}")).await?));
    }
    Ok(if players.is_empty() { vec![leader] } else { players })
}

fn note(tally: &Mutex<Tally>, kind: &Kind, answer: &str, due: Instant) {
    let mut tally = tally.lock();
    let reads = tally.reads.entry(kind.name.to_owned()).or_default();
    count(&mut reads.answers, answer, 1);
    reads.latency_ms.record(due.elapsed());
}

async fn schedule(kind: Arc<Kind>, queue: flume::Sender<Instant>, tally: Arc<Mutex<Tally>>) {
    let start = Instant::now();
    for number in 0u64.. {
        let due = start + Duration::from_secs_f64(number as f64 / f64::from(kind.rate));
        if due > Instant::now() {
            sleep_until(due).await;
        } else {
            tokio::task::coop::consume_budget().await;
        }
        if queue.try_send(due).is_err() {
            note(&tally, &kind, "not sent, since earlier ones were still waiting", due - LONGEST_QUEUE);
        }
    }
}

async fn read(mut client: Client, kind: Arc<Kind>, queue: flume::Receiver<Instant>, tally: Arc<Mutex<Tally>>) {
    let season = client.endpoint.season_path();
    while let Ok(due) = queue.recv_async().await {
        let (path, authorization) = &kind.reads[fastrand::usize(..kind.reads.len())];
        let mut request = Request::get(format!("{season}/{path}")).header(header::ACCEPT_ENCODING, "gzip");
        if let Some(authorization) = authorization {
            request = request.header(header::AUTHORIZATION, authorization);
        }
        let exchange = async {
            let response = client.send(request, Bytes::new()).await?;
            let status = response.status();
            read_body(response).await.map(|_| status)
        };
        let answer = exchange.await.map_or_else(|error| error.to_string(), |status| status.as_str().to_owned());
        note(&tally, &kind, &answer, due);
    }
}
