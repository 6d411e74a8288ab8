//! Sends each command to the Cluster node that holds its key.
//!
//! The `redis` crate has a router of its own, but version 1.8.6 delays every command while it waits
//! for one node that hangs. In a trial with one hung node, that cost the boards on healthy nodes
//! three ticks in eight. Here a command waits only for its own node.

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
    connection::{describe_error, dial, first_error},
    server_kind::{Wanted, is_replicating},
};

const SLOTS: u16 = 16_384;
const SEEK_REPLICAS_EVERY: Duration = Duration::from_secs(5);
/// How many nodes are asked for the slot map, so that one answers even if another hangs.
const NODES_ASKED: usize = 3;
const MAX_REDIRECTS: usize = 3;

/// A connection to each node in use. The pool is kept when the slot map is read again, so that
/// healthy nodes are not disturbed.
pub struct Pool {
    url: RedisUrl,
    wanted: Wanted,
    nodes: Mutex<HashMap<Node, Arc<OnceCell<RedisResult<MultiplexedConnection>>>>>,
    /// The nodes whose failure has already been logged.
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

    async fn query(&self, node: &Node, command: &Cmd, is_ask_redirect: bool) -> RedisResult<Value> {
        let slot = self.nodes.lock().entry(node.clone()).or_default().clone();
        let dialed = slot.get_or_init(|| self.dial(node)).await.clone();
        let is_connected = dialed.is_ok();
        let answer = match dialed {
            Ok(mut connection) if is_ask_redirect => {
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
        // An error without a code did not come from the server, so the connection itself has
        // failed.
        match &answer {
            Err(error) if !is_connected || error.code().is_none() => {
                self.nodes
                    .lock()
                    .retain(|_, entry| !Arc::ptr_eq(entry, &slot));
                if self.failing.lock().insert(node.clone()) {
                    tracing::warn!(
                        "cannot use the Cluster node at {node}: {}",
                        describe_error(error)
                    );
                }
            }
            _ => {
                self.failing.lock().remove(node);
            }
        }
        answer
    }

    async fn replicating(&self, replicas: &[Node]) -> Vec<Node> {
        let roles = join_all(
            replicas
                .iter()
                .map(|node| async { self.query(node, &cmd("ROLE"), false).await }),
        )
        .await;
        replicas
            .iter()
            .zip(roles)
            .filter(|(_, role)| role.as_ref().is_ok_and(is_replicating))
            .map(|(node, _)| node.clone())
            .collect()
    }
}

pub struct Cluster {
    pool: Arc<Pool>,
    /// The first slot of each range and the node to ask, in order.
    ranges: Vec<(u16, Node)>,
    /// The first slot of each range and its master, in order.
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
        let servers_from = |first: usize| -> Vec<Node> {
            shards
                .iter()
                .flat_map(|(_, servers)| &servers[first..])
                .cloned()
                .collect::<HashSet<_>>()
                .into_iter()
                .collect()
        };
        let nodes = servers_from(0);
        pool.nodes.lock().retain(|node, _| nodes.contains(node));

        // The set's order is random, which spreads gateways over a shard's replicas.
        let mut replicas = if pool.wanted == Wanted::Replica {
            pool.replicating(&servers_from(1)).await
        } else {
            Vec::new()
        };
        let choose = |servers: &[Node]| {
            replicas
                .iter()
                .find(|node| servers.contains(node))
                .unwrap_or(&servers[0])
                .clone()
        };
        let ranges: Vec<_> = shards
            .iter()
            .map(|(first_slot, servers)| (*first_slot, choose(servers)))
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

    /// Returns false if the slot map must be read again. Commands do not reveal that: a master that
    /// hangs sends no redirect, and a replica that has lost its master goes on answering.
    pub async fn is_still_valid(&self) -> bool {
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
            && self.pool.replicating(&self.replicas).await == self.replicas
    }

    /// Follows redirects, and reports through `is_outdated` that a slot has moved for good.
    pub async fn query(
        &self,
        key: &str,
        command: &Cmd,
        is_outdated: &Notify,
    ) -> RedisResult<Value> {
        let slot = slot_of(key);
        let ranges_up_to_slot = self.ranges.partition_point(|(first, _)| *first <= slot);
        let mut node = self.ranges[ranges_up_to_slot.saturating_sub(1)].1.clone();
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
            let is_ask_redirect = error.kind() == ErrorKind::Server(ServerErrorKind::Ask);
            if !is_ask_redirect {
                is_outdated.notify_one();
            }
            node = announced_node(&node, host, port);
            answer = self.pool.query(&node, command, is_ask_redirect).await;
        }
        answer
    }
}

/// Reads an answer to CLUSTER SLOTS. Returns each range's first slot with its servers, the master
/// first, in order of slots.
fn shards_of(slots: &Value, sender: &Node) -> Vec<(u16, Vec<Node>)> {
    let shard = |range: &Value| {
        let [first_slot, _, servers @ ..] = range.as_sequence()? else {
            return None;
        };
        let servers: Vec<Node> = servers
            .iter()
            .filter_map(|server| node_of(server, sender))
            .collect();
        (!servers.is_empty()).then_some((u16::from_redis_value_ref(first_slot).ok()?, servers))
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
        .map(|(first_slot, servers)| (*first_slot, servers[0].clone()))
        .collect()
}

fn node_of(server: &Value, seed: &Node) -> Option<Node> {
    let [host, port, ..] = server.as_sequence()? else {
        return None;
    };
    Some(announced_node(
        seed,
        &String::from_redis_value_ref(host).unwrap_or_default(),
        u16::from_redis_value_ref(port).ok()?,
    ))
}

/// An empty host means the host of the node that sent the answer.
fn announced_node(sender: &Node, host: &str, port: u16) -> Node {
    Node {
        host: if host.is_empty() { &sender.host } else { host }.to_owned(),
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
