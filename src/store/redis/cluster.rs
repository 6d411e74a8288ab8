//! Sends each command to the Cluster node that holds its key.
//!
//! The client library's own router holds back every command while it waits for one node that hangs, so one bad
//! shard would cost all boards their ticks. Here a command only ever waits for its own node.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::{join_all, select_ok};
use parking_lot::Mutex;
use redis::{
    Cmd, ErrorKind, FromRedisValue, RedisResult, ServerErrorKind, Value,
    aio::MultiplexedConnection, cmd,
};
use tokio::sync::{Notify, OnceCell};

use super::{
    address::{Node, RedisUrl},
    connection::{dial, explain, first_error},
    dialer::Wanted,
    server_kind::is_in_touch,
};

const SLOTS: u16 = 16_384;
const SEEK_REPLICAS_EVERY: Duration = Duration::from_secs(5);
/// Enough that one answers while another hangs.
const NODES_ASKED: usize = 3;
const MAX_REDIRECTS: usize = 3;

/// A connection to each node in use. It outlives the maps, so a new map disturbs no healthy node.
pub struct Pool {
    url: RedisUrl,
    wanted: Wanted,
    nodes: Mutex<HashMap<Node, Arc<OnceCell<RedisResult<MultiplexedConnection>>>>>,
    /// Those whose failure has been logged.
    failing: Mutex<HashSet<Node>>,
}

impl Pool {
    pub fn new(url: RedisUrl, wanted: Wanted) -> Self {
        Self {
            url,
            wanted,
            nodes: Mutex::default(),
            failing: Mutex::default(),
        }
    }

    async fn dial(&self, node: &Node) -> RedisResult<MultiplexedConnection> {
        let mut connection = dial(&self.url, node, &self.url.login).await?;
        if self.wanted == Wanted::Replica {
            cmd("READONLY").exec_async(&mut connection).await?;
        }
        Ok(connection)
    }

    async fn query(&self, node: &Node, command: &Cmd, is_asking: bool) -> RedisResult<Value> {
        let slot = self.nodes.lock().entry(node.clone()).or_default().clone();
        let dialed = slot.get_or_init(|| self.dial(node)).await.clone();
        let is_connected = dialed.is_ok();
        let answer = match dialed {
            Ok(mut connection) if is_asking => {
                let mut both = redis::pipe();
                both.cmd("ASKING").ignore().add_command(command.clone());
                both.query_async(&mut connection)
                    .await
                    .map(|(answer,)| answer)
                    .map_err(first_error)
            }
            Ok(mut connection) => command.query_async(&mut connection).await,
            Err(error) => Err(error),
        };
        // An error with no code did not come from the server.
        match answer
            .as_ref()
            .err()
            .filter(|error| !is_connected || error.code().is_none())
        {
            Some(error) => {
                self.nodes
                    .lock()
                    .retain(|_, held| !Arc::ptr_eq(held, &slot));
                if self.failing.lock().insert(node.clone()) {
                    tracing::warn!("cannot use the Cluster node at {node}: {}", explain(error));
                }
            }
            None => drop(self.failing.lock().remove(node)),
        }
        answer
    }

    async fn in_touch(&self, replicas: &[Node]) -> Vec<Node> {
        let roles = join_all(
            replicas
                .iter()
                .map(|node| async { self.query(node, &cmd("ROLE"), false).await }),
        )
        .await;
        replicas
            .iter()
            .zip(roles)
            .filter(|(_, role)| role.as_ref().is_ok_and(is_in_touch))
            .map(|(node, _)| node.clone())
            .collect()
    }
}

pub struct Cluster {
    pool: Arc<Pool>,
    /// The first slot of each range and the node to ask, in order.
    ranges: Vec<(u16, Node)>,
    /// The same, with each range's master.
    masters: Vec<(u16, Node)>,
    /// Masters and replicas, in random order.
    pub nodes: Vec<Node>,
    /// The replicas among `ranges`.
    replicas: Vec<Node>,
    mapped_at: Instant,
}

impl Cluster {
    /// Reads the map of slots from one node.
    pub async fn map(
        pool: Arc<Pool>,
        seed: &Node,
        connection: &mut MultiplexedConnection,
    ) -> RedisResult<Self> {
        let shards = shards_of(
            &cmd("CLUSTER").arg("SLOTS").query_async(connection).await?,
            seed,
        );
        if shards.is_empty() {
            return Err((ErrorKind::Client, "the Cluster has no slots yet").into());
        }
        let holders_from = |first: usize| -> Vec<Node> {
            shards
                .iter()
                .flat_map(|(_, holders)| &holders[first..])
                .cloned()
                .collect::<HashSet<_>>()
                .into_iter()
                .collect()
        };
        let nodes = holders_from(0);
        pool.nodes.lock().retain(|node, _| nodes.contains(node));

        // The set's order is random, which spreads gateways over a shard's replicas.
        let mut replicas = if pool.wanted == Wanted::Replica {
            pool.in_touch(&holders_from(1)).await
        } else {
            Vec::new()
        };
        let choose = |holders: &[Node]| {
            replicas
                .iter()
                .find(|node| holders.contains(node))
                .unwrap_or(&holders[0])
                .clone()
        };
        let ranges: Vec<_> = shards
            .iter()
            .map(|(first_slot, holders)| (*first_slot, choose(holders)))
            .collect();
        replicas.retain(|replica| ranges.iter().any(|(_, node)| node == replica));
        Ok(Self {
            pool,
            ranges,
            masters: masters_of(&shards),
            nodes,
            replicas,
            mapped_at: Instant::now(),
        })
    }

    /// A master that hangs sends no redirect, and a replica that has lost its master goes on answering.
    pub async fn is_still_right(&self) -> bool {
        let lacks_a_replica = self.pool.wanted == Wanted::Replica
            && self
                .ranges
                .iter()
                .any(|(_, node)| !self.replicas.contains(node));
        if lacks_a_replica && self.mapped_at.elapsed() > SEEK_REPLICAS_EVERY {
            return false;
        }
        let ask = |node| async move {
            let slots = self
                .pool
                .query(node, cmd("CLUSTER").arg("SLOTS"), false)
                .await?;
            RedisResult::Ok(masters_of(&shards_of(&slots, node)))
        };
        let first_answer = select_ok(self.nodes.iter().take(NODES_ASKED).map(ask).map(Box::pin))
            .await
            .map(|(masters, _)| masters);
        first_answer.is_ok_and(|masters| masters == self.masters)
            && self.pool.in_touch(&self.replicas).await == self.replicas
    }

    /// Follows redirects, and reports through `is_outdated` that a slot has moved for good.
    pub async fn query(
        &self,
        key: &str,
        command: &Cmd,
        is_outdated: &Notify,
    ) -> RedisResult<Value> {
        let slot = slot_of(key);
        let mut node = self.ranges[self
            .ranges
            .partition_point(|(first, _)| *first <= slot)
            .saturating_sub(1)]
        .1
        .clone();
        let mut answer = self.pool.query(&node, command, false).await;
        for _ in 0..MAX_REDIRECTS {
            let Err(error) = &answer else { break };
            let Some((host, port)) = error
                .redirect_node()
                .and_then(|(address, _)| address.rsplit_once(':'))
            else {
                break;
            };
            let Ok(port) = port.parse() else { break };
            let is_asking = error.kind() == ErrorKind::Server(ServerErrorKind::Ask);
            if !is_asking {
                is_outdated.notify_one();
            }
            node = beside(&node, host, port);
            answer = self.pool.query(&node, command, is_asking).await;
        }
        answer
    }
}

/// From an answer to CLUSTER SLOTS: each range's first slot, and its master and then its replicas. In order.
fn shards_of(slots: &Value, speaker: &Node) -> Vec<(u16, Vec<Node>)> {
    let shard = |range: &Value| {
        let [first_slot, _, holders @ ..] = range.as_sequence()? else {
            return None;
        };
        let holders: Vec<Node> = holders
            .iter()
            .filter_map(|holder| node_of(holder, speaker))
            .collect();
        (!holders.is_empty()).then_some((u16::from_redis_value_ref(first_slot).ok()?, holders))
    };
    let mut shards: Vec<_> = slots
        .as_sequence()
        .unwrap_or_default()
        .iter()
        .filter_map(shard)
        .collect();
    shards.sort();
    shards
}

fn masters_of(shards: &[(u16, Vec<Node>)]) -> Vec<(u16, Node)> {
    shards
        .iter()
        .map(|(first_slot, holders)| (*first_slot, holders[0].clone()))
        .collect()
}

fn node_of(holder: &Value, seed: &Node) -> Option<Node> {
    let [host, port, ..] = holder.as_sequence()? else {
        return None;
    };
    Some(beside(
        seed,
        &String::from_redis_value_ref(host).unwrap_or_default(),
        u16::from_redis_value_ref(port).ok()?,
    ))
}

/// A node that names no host means the one that it was reached at.
fn beside(speaker: &Node, host: &str, port: u16) -> Node {
    Node {
        host: if host.is_empty() { &speaker.host } else { host }.to_owned(),
        port,
    }
}

fn slot_of(key: &str) -> u16 {
    let tag = key
        .split_once('{')
        .and_then(|(_, rest)| rest.split_once('}'))
        .map(|(tag, _)| tag);
    crc16::State::<crc16::XMODEM>::calculate(
        tag.filter(|tag| !tag.is_empty()).unwrap_or(key).as_bytes(),
    ) % SLOTS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_are_those_that_redis_computes() {
        assert_eq!(
            ["lb:key", "a{log}b{c}", "a{}{log}", "a{{log}}", "}a{"].map(slot_of),
            [15645, 10591, 9150, 13621, 11710]
        );
    }
}
