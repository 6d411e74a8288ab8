//! Lobby polls and "around me" calls, at fixed rates however slowly they are answered.

use std::{sync::Arc, time::Duration};

use anyhow::{anyhow, ensure};
use bytes::Bytes;
use grandstand::{
    gateway::clock::unix_ms,
    token::{self, Holder, Role},
};
use hyper::{Request, StatusCode, header};
use parking_lot::Mutex;
use rustls::ClientConfig;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep_until},
};

use super::players::{self, Draw, player_path};
use crate::{
    endpoint::Endpoint,
    http::{Client, read_body},
    report::{Tally, count},
};

/// This many reads of each kind may be under way. At 10,000 a second, each may then take 400 ms.
const MOST_CONNECTIONS: usize = 4000;
const PLAYERS: Draw = Draw {
    players: 10_000,
    among_the_best: usize::MAX,
    most_reads: 100,
};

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
    #[arg(
        long,
        value_name = "SECRET",
        env = "GRANDSTAND_TOKEN_SECRET",
        hide_env_values = true
    )]
    token_secret: Option<String>,
}

/// A path below the season's, and its `Authorization`.
type Read = (String, Option<String>);

struct ReadKind {
    name: &'static str,
    rate: u32,
    /// A player may have left the board, and viewers are meant to be limited and shed.
    right_answers: &'static [u16],
    reads: Vec<Read>,
}

#[derive(Clone)]
pub struct Readers {
    kinds: Vec<Arc<ReadKind>>,
    endpoints: Vec<Endpoint>,
    tls: Arc<ClientConfig>,
    tally: Arc<Mutex<Tally>>,
}

impl Readers {
    pub async fn prepare(
        options: &Options,
        endpoints: &[Endpoint],
        tls: Arc<ClientConfig>,
    ) -> anyhow::Result<Self> {
        let Options {
            polls,
            around,
            around_players,
            ref token_secret,
        } = *options;
        ensure!(
            around_players == 0 || token_secret.is_some(),
            "--around-players needs --token-secret or GRANDSTAND_TOKEN_SECRET"
        );
        let client = Client::new(endpoints[0].clone(), tls.clone());
        let players = if around + around_players > 0 {
            players::draw(client, PLAYERS).await?
        } else {
            Vec::new()
        };
        let path = |id: &String| format!("{}/around", player_path(id));
        let with_token = |id: &String| {
            let holder = Holder {
                role: Role::Player,
                subject: id.clone(),
            };
            let token = token::issue(
                token_secret.as_deref().unwrap_or_default(),
                holder,
                unix_ms() / 1000 + 7 * 86_400,
            )?;
            anyhow::Ok((path(id), Some(format!("Bearer {token}"))))
        };
        let with_tokens = if around_players > 0 {
            players.iter().map(with_token).collect::<Result<_, _>>()?
        } else {
            Vec::new()
        };
        let kinds = [
            ReadKind {
                name: "polls",
                rate: polls,
                right_answers: &[200],
                reads: vec![("top".to_owned(), None)],
            },
            ReadKind {
                name: "around",
                rate: around,
                right_answers: &[200, 404, 429, 503],
                reads: players.iter().map(|id| (path(id), None)).collect(),
            },
            ReadKind {
                name: "around_players",
                rate: around_players,
                right_answers: &[200, 404],
                reads: with_tokens,
            },
        ];
        let kinds = kinds
            .into_iter()
            .filter(|kind| kind.rate > 0)
            .map(Arc::new)
            .collect();
        // The players are those of the first URL's board.
        let same_board = endpoints
            .iter()
            .filter(|other| other.season_path() == endpoints[0].season_path());
        Ok(Self {
            kinds,
            endpoints: same_board.cloned().collect(),
            tls,
            tally: Arc::default(),
        })
    }

    /// Each task ends when its last read has.
    pub fn start(&self, time: Duration) -> JoinSet<()> {
        self.kinds
            .iter()
            .map(|kind| self.clone().send_all(kind.clone(), time))
            .collect()
    }

    /// A read that finds no idle connection opens one, so that a slow answer does not hold up the next.
    async fn send_all(self, kind: Arc<ReadKind>, time: Duration) {
        let start = Instant::now();
        let mut under_way = JoinSet::new();
        let clients: Vec<_> = self
            .endpoints
            .iter()
            .map(|endpoint| Arc::new(Client::new(endpoint.clone(), self.tls.clone())))
            .collect();
        for number in 0..(time.as_secs_f64() * f64::from(kind.rate)).ceil() as u64 {
            let due = start + Duration::from_secs_f64(number as f64 / f64::from(kind.rate));
            if due > Instant::now() {
                sleep_until(due).await;
            } else {
                tokio::task::coop::consume_budget().await;
            }
            self.tally.lock().dial_delay_ms.record(due.elapsed());
            while under_way.try_join_next().is_some() {}
            if under_way.len() < MOST_CONNECTIONS {
                let client = clients[number as usize % clients.len()].clone();
                under_way.spawn(read(client, kind.clone(), due, self.tally.clone()));
            } else {
                let refusal = anyhow!("not sent, since {MOST_CONNECTIONS} were still out");
                record_answer(&self.tally, &kind, Err(refusal), due);
            }
        }
        under_way.join_all().await;
    }

    pub fn take_tally(&self) -> Tally {
        std::mem::take(&mut self.tally.lock())
    }
}

fn record_answer(
    tally: &Mutex<Tally>,
    kind: &ReadKind,
    answer: anyhow::Result<StatusCode>,
    due: Instant,
) {
    let mut tally = tally.lock();
    let reads = tally.reads.entry(kind.name.to_owned()).or_default();
    reads.failed += u64::from(
        !answer
            .as_ref()
            .is_ok_and(|status| kind.right_answers.contains(&status.as_u16())),
    );
    count(
        &mut reads.answers,
        &answer.map_or_else(
            |error| error.to_string(),
            |status| status.as_str().to_owned(),
        ),
        1,
    );
    reads.latency_ms.record(due.elapsed());
}

async fn read(client: Arc<Client>, kind: Arc<ReadKind>, due: Instant, tally: Arc<Mutex<Tally>>) {
    let (path, authorization) = &kind.reads[fastrand::usize(..kind.reads.len())];
    let mut request = Request::get(format!("{}/{path}", client.endpoint.season_path()))
        .header(header::ACCEPT_ENCODING, "gzip");
    if let Some(authorization) = authorization {
        request = request.header(header::AUTHORIZATION, authorization);
    }
    let exchange = async {
        let response = client.send(request, Bytes::new()).await?;
        let status = response.status();
        read_body(response).await.map(|_| status)
    };
    record_answer(&tally, &kind, exchange.await, due);
}
