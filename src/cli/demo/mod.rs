//! `grandstand demo`: the whole spectator path, fed by simulated contests.

mod contest;
mod cup;
mod heats;
mod roster;
mod switches;

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use contest::Contest;
use heats::Heats;
use switches::Switches;
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use super::{
    config::parse_tick,
    init::random_text,
    listeners::{bind, browsable_address, raise_descriptor_limit},
    node::{Node, Setup},
};
use crate::{
    api::{Admin, Policy, Readiness, admin_site},
    board::Rules,
    fleet::directory::Directory,
    gateway::{Limits, clock, platform::Listener},
    leaderboard::moderation::OverrideStore,
    source::{MemoryRanking, Source},
    store::{
        control::MemoryControl,
        frame_log::{FrameLog, MemoryLog},
    },
};

#[derive(clap::Args)]
pub struct Options {
    /// The address to serve on; port 0 picks a free one.
    #[arg(
        long,
        value_name = "ADDR",
        env = "GRANDSTAND_LISTEN",
        default_value = "127.0.0.1:8080"
    )]
    listen: SocketAddr,
    /// The address of the organiser's console.
    #[arg(
        long,
        value_name = "ADDR",
        env = "GRANDSTAND_ADMIN_LISTEN",
        default_value = "127.0.0.1:0"
    )]
    admin_listen: SocketAddr,
    /// How often the board is published.
    #[arg(long, env = "GRANDSTAND_TICK", default_value = "1s", value_parser = parse_tick)]
    tick: Duration,
}

pub async fn run(
    Options {
        listen,
        admin_listen,
        tick,
    }: Options,
) -> anyhow::Result<()> {
    let rules = Rules {
        title: "World Final".to_owned(),
        labels: roster::labels(),
        ..Rules::default()
    };
    let ranking = Arc::new(MemoryRanking::new(rules.clone()));
    let mut contest = Contest::new(fastrand::Rng::new());
    ranking.set(contest.standings());
    let finals = Source {
        id: "demo/finals".parse()?,
        rules,
        ranking: ranking.clone(),
    };
    let heats = Arc::new(Heats::new(clock::unix_ms(), fastrand::Rng::new()));
    let time_trial = Source {
        id: "demo/time-trial".parse()?,
        rules: heats.rules.clone(),
        ranking: heats.clone(),
    };

    let secret = random_text()?;
    let admin_token = random_text()?;
    let token_secret = random_text()?;
    let (leaderboard, results) = cup::start(&secret).await?;
    let log: Arc<dyn FrameLog> = Arc::new(MemoryLog::default());
    let control = Arc::new(MemoryControl::default());
    let boards = Directory::new(OverrideStore::without_backup(log.clone(), control.clone()));
    let mut policy = Policy::default();
    policy.token_keys.add_secret(&token_secret)?;
    let sources = [finals, time_trial, leaderboard.source()].map(|source| boards.add(source));

    let (switches, routes) = Switches::new();
    let limits = Limits::for_descriptors(raise_descriptor_limit()?);
    let node = Node::start(Setup {
        listen,
        routes,
        policy,
        log: log.clone(),
        results: results.clone(),
        ..Setup::new(sources, tick, limits)
    })?;
    let listener = bind(admin_listen, &[], "--admin-listen")?;
    let site = Some(format!("http://{}", browsable_address(node.address)));
    let console = format!(
        "http://{}/#token={admin_token}&board=demo/open",
        browsable_address(listener.local_addr()?)
    );
    let admin = Admin {
        token: Some(admin_token),
        log,
        control: control.clone(),
        gateway: None,
        results,
        boards,
        site,
        token_secret: Some(token_secret),
    };
    tokio::spawn(admin_site(admin, Readiness::default()).serve(Listener::new(listener)?, None));
    print_links(
        node.address,
        node.gateway.limits().viewers,
        &secret,
        &console,
    );

    // Scores change twice a tick, so that every tick has a change wherever its boundaries fall.
    let mut rounds = interval_at(Instant::now(), tick / 2);
    rounds.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let play = async {
        loop {
            rounds.tick().await;
            ranking.set(contest.play());
            heats.play(clock::unix_ms());
        }
    };
    tokio::select! {
        () = play => Ok(()),
        failed = switches.run(node, &*control) => Ok(failed?),
        stopped = tokio::signal::ctrl_c() => Ok(stopped?),
    }
}

fn print_links(listening: SocketAddr, viewers: usize, secret: &str, console: &str) {
    let address = browsable_address(listening);
    println!(
        "A simulated final is live, with room for {viewers} viewers. Ctrl-C ends it.

  Page           http://{address}/watch/demo/finals
  Lap times      http://{address}/watch/demo/time-trial
  Control room   http://{address}/demo/
  Overlay        http://{address}/overlay/demo/finals
  Build another  http://{address}/overlay-builder/demo/finals
  WebSocket      ws://{address}/v2/boards/demo/finals/current
  SSE            http://{address}/v2/boards/demo/finals/current
  Top 10         http://{address}/v2/games/demo/modes/finals/seasons/current/top?limit=10
  As a table     http://{address}/v2/games/demo/modes/finals/seasons/current/rows.csv?limit=10

The organiser's console: {console}

To add a CSV file with the columns player_id and score to http://{address}/watch/demo/open:
  GRANDSTAND_SIGNING_KEYS=demo={secret} grandstand submit --url http://{address} --board demo/open results.csv

{}",
        phone_hint(listening)
    );
}

fn phone_hint(listening: SocketAddr) -> String {
    let is_reachable = |ip: &IpAddr| !ip.is_loopback() && !ip.is_unspecified();
    let interfaces = if_addrs::get_if_addrs()
        .unwrap_or_default()
        .into_iter()
        .map(|interface| interface.ip());
    let served = interfaces
        .filter(|ip| listening.ip().is_unspecified() && ip.is_ipv4())
        .chain([listening.ip()]);
    let links: Vec<_> = served
        .filter(is_reachable)
        .map(|ip| format!("http://{}/", SocketAddr::new(ip, listening.port())))
        .collect();
    match &links[..] {
        [] => format!(
            "To watch on a phone on the same network, start the demo with --listen 0.0.0.0:{}",
            listening.port()
        ),
        _ => format!(
            "On a phone on the same network, open {}",
            links.join(" or ")
        ),
    }
}
