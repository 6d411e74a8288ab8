//! `grandstand demo`: the whole spectator path, fed by a simulated final.

mod contest;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use contest::Contest;
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use super::{Node, Setup, node::origin, parse_tick, raise_descriptor_limit};
use crate::{
    board::Rules,
    gateway::Limits,
    store::ranking::{MemoryRanking, Source},
};

#[derive(clap::Args)]
pub struct Options {
    /// The address to serve on; port 0 picks a free one.
    #[arg(long, value_name = "ADDR", env = "GRANDSTAND_LISTEN", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// How often the board is published.
    #[arg(long, env = "GRANDSTAND_TICK", default_value = "1s", value_parser = parse_tick)]
    tick: Duration,
}

pub async fn run(Options { listen, tick }: Options) -> anyhow::Result<()> {
    let rules = Rules { title: "World Final".to_owned(), ..Rules::default() };
    let ranking = Arc::new(MemoryRanking::new(rules.clone()));
    let mut contest = Contest::new(fastrand::Rng::new());
    ranking.set(contest.standings());

    let source = Source { id: "demo/finals".parse()?, rules, ranking: ranking.clone() };
    let limits = Limits::for_descriptors(raise_descriptor_limit()?);
    let node = Node::start(Setup { listen, ..Setup::new(source, tick, limits) })?;
    print_links(origin(node.address), node.gateway.limits().viewers);

    // Twice a tick, so that no tick is empty wherever its edges fall.
    let mut rounds = interval_at(Instant::now(), tick / 2);
    rounds.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let play = async {
        loop {
            rounds.tick().await;
            ranking.set(contest.play());
        }
    };
    tokio::select! {
        () = play => Ok(()),
        stopped = tokio::signal::ctrl_c() => Ok(stopped?),
    }
}

fn print_links(address: SocketAddr, viewers: usize) {
    println!(
        "A simulated final is live, with room for {viewers} viewers. Ctrl-C ends it.

  Page       http://{address}/watch/demo/finals
  WebSocket  ws://{address}/v2/boards/demo/finals/current
  SSE        http://{address}/v2/boards/demo/finals/current
  Top 10     http://{address}/v2/games/demo/modes/finals/seasons/current/top?limit=10"
    );
}
