//! Asks the Sentinels which server is the master. All are asked and the newest configuration is
//! used, because a Sentinel that is cut off along with the old master still names that one.

use std::{collections::HashMap, io, time::Duration};

use futures_util::future::join_all;
use redis::{RedisResult, aio::MultiplexedConnection, cmd};
use tokio::time::timeout;

use super::{
    address::{Node, RedisUrl, Sentinels},
    connection::{describe_error, dial, first_error},
    server_kind::Wanted,
};

const ANSWER_TIMEOUT: Duration = Duration::from_millis(700);

type Fields = HashMap<String, String>;

struct Answer {
    epoch: u64,
    master: Node,
    sentinel: MultiplexedConnection,
}

pub struct SentinelClient {
    url: RedisUrl,
    sentinels: Sentinels,
    /// A connection to each Sentinel in the URL, where one is open.
    connections: Vec<Option<MultiplexedConnection>>,
    /// The epoch and the master that `find` last used.
    last_master: Option<(u64, Node)>,
}

impl SentinelClient {
    pub fn new(url: &RedisUrl) -> Option<Self> {
        let sentinels = url.sentinels.clone()?;
        Some(Self {
            url: url.clone(),
            sentinels,
            connections: vec![None; url.nodes.len()],
            last_master: None,
        })
    }

    pub async fn find(&mut self, wanted: Wanted) -> Result<Node, String> {
        let Answer {
            epoch,
            master,
            mut sentinel,
        } = match (self.newest_answer().await, &self.last_master) {
            (Ok(answer), _) => answer,
            // While no Sentinel is up there can be no failover, so the last master is still the
            // master.
            (Err(_), Some((_, master))) if wanted == Wanted::Primary => return Ok(master.clone()),
            (Err(cause), _) => return Err(cause),
        };
        self.last_master = Some((epoch, master.clone()));
        if wanted == Wanted::Primary {
            return Ok(master);
        }
        let listed = cmd("SENTINEL")
            .arg("replicas")
            .arg(&self.sentinels.master_name)
            .query_async(&mut sentinel)
            .await;
        let replicas: Vec<Fields> = listed.map_err(|error| describe_error(&error))?;
        let healthy: Vec<Node> = replicas.iter().filter_map(healthy_replica).collect();
        fastrand::choice(healthy)
            .ok_or_else(|| format!("{master}: the Sentinels know no healthy replica of it"))
    }

    pub async fn master_has_moved(&mut self) -> bool {
        let answer = self.newest_answer().await.ok();
        answer
            .zip(self.last_master.as_ref())
            .is_some_and(|(answer, (_, master))| answer.master != *master)
    }

    async fn newest_answer(&mut self) -> Result<Answer, String> {
        let url = &self.url;
        let sentinels = &self.sentinels;
        let questions = url.nodes.iter().zip(&mut self.connections).map(|(node, connection)| async move {
            let answer = timeout(ANSWER_TIMEOUT, ask(url, sentinels, node, connection.take())).await;
            let answer = answer.unwrap_or_else(|_| Err(io::Error::from(io::ErrorKind::TimedOut).into()));
            *connection = answer.as_ref().ok().map(|answer| answer.sentinel.clone());
            answer.map_err(|error| match error.code() {
                Some("NOAUTH") => {
                    format!("the Sentinel at {node} needs a password; add ?sentinel_password= to the URL")
                }
                _ => format!("the Sentinel at {node}: {}", describe_error(&error)),
            })
        });
        let answers = join_all(questions).await;
        let is_majority = answers.iter().flatten().count() * 2 > answers.len();
        let newest = answers
            .into_iter()
            .max_by_key(|answer| answer.as_ref().ok().map(|answer| answer.epoch));
        let newest = newest.expect("a URL names a node")?;
        // An epoch goes down only if the Sentinels were set up again, and then a majority reports
        // the lower one.
        let is_outdated = !is_majority
            && self
                .last_master
                .as_ref()
                .is_some_and(|(epoch, _)| newest.epoch < *epoch);
        if is_outdated {
            Err("only Sentinels that missed the last failover answer".to_owned())
        } else {
            Ok(newest)
        }
    }
}

async fn ask(
    url: &RedisUrl,
    sentinels: &Sentinels,
    node: &Node,
    open: Option<MultiplexedConnection>,
) -> RedisResult<Answer> {
    let mut sentinel = match open {
        Some(connection) => connection,
        None => dial(url, node, &sentinels.login).await?,
    };
    // During a failover only the second command gives the new address. Asking in this order means
    // that the address is never older than the epoch.
    let (fields, (host, port)): (Fields, (String, u16)) = redis::pipe()
        .add_command(
            cmd("SENTINEL")
                .arg("master")
                .arg(&sentinels.master_name)
                .clone(),
        )
        .add_command(
            cmd("SENTINEL")
                .arg("get-master-addr-by-name")
                .arg(&sentinels.master_name)
                .clone(),
        )
        .query_async(&mut sentinel)
        .await
        .map_err(first_error)?;
    let epoch = fields
        .get("config-epoch")
        .and_then(|epoch| epoch.parse().ok())
        .unwrap_or(0);
    Ok(Answer {
        epoch,
        master: Node { host, port },
        sentinel,
    })
}

fn healthy_replica(fields: &Fields) -> Option<Node> {
    let is_healthy = fields.get("flags")? == "slave" && fields.get("master-link-status")? == "ok";
    is_healthy.then_some(Node {
        host: fields.get("ip")?.clone(),
        port: fields.get("port")?.parse().ok()?,
    })
}
