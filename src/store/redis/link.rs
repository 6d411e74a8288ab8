//! One multiplexed connection that many tasks share, replaced whenever it fails or points at the wrong server.
//! A command is sent once and has a deadline; whoever asked decides whether to ask again.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use redis::{Cmd, ErrorKind, FromRedisValue, RedisError, ServerErrorKind, ToRedisArgs, cmd};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, sleep_until},
};

use super::{
    address::RedisUrl,
    connection::explain,
    dialer::{Dialer, Route, Wanted},
};
use crate::store::StoreError;

const CHECK_EVERY: Duration = Duration::from_millis(500);
const REDIAL_EVERY: Duration = Duration::from_millis(250);

#[derive(Clone)]
struct Line {
    route: Route,
    has_failed: Arc<Notify>,
}

/// `None` until the first attempt has ended.
type State = Option<Result<Line, StoreError>>;

/// The connection closes when the last clone is dropped.
#[derive(Clone)]
pub struct Link {
    state: watch::Receiver<State>,
    side_lane: Arc<SideLane>,
}

struct SideLane {
    url: RedisUrl,
    wanted: Wanted,
    link: OnceLock<Link>,
}

impl Link {
    /// `purpose` names the link in the log.
    pub fn open(purpose: &'static str, url: &RedisUrl, wanted: Wanted) -> Self {
        let (state, receiver) = watch::channel(None);
        let dialer = Dialer::new(url.clone(), wanted);
        tokio::spawn(async move {
            tokio::select! {
                () = maintain(purpose, dialer, &state) => {}
                () = state.closed() => {}
            }
        });
        Self {
            state: receiver,
            side_lane: Arc::new(SideLane {
                url: url.clone(),
                wanted,
                link: OnceLock::new(),
            }),
        }
    }

    /// A second connection to the same Redis, for answers so large that others should not queue behind them.
    pub fn side_lane(&self) -> &Self {
        let SideLane { url, wanted, link } = &*self.side_lane;
        link.get_or_init(|| Self::open("large reads", url, *wanted))
    }

    /// Fails if the link is down, with the cause.
    pub async fn check(&self) -> Result<(), StoreError> {
        Self::line(&mut self.state.clone()).await.map(drop)
    }

    async fn line(receiver: &mut watch::Receiver<State>) -> Result<Line, StoreError> {
        let state = receiver
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|state| state.clone());
        state.unwrap_or_else(|| {
            Err(StoreError::Unreachable(
                "the process is stopping".to_owned(),
            ))
        })
    }

    /// `key` is one that the command names. A refusal's text starts with Redis's error code.
    pub async fn query<T: FromRedisValue>(
        &self,
        key: &str,
        command: &Cmd,
    ) -> Result<T, StoreError> {
        let mut state = self.state.clone();
        let Line { route, has_failed } = Self::line(&mut state).await?;
        let answer = match route {
            Route::Single(_, mut connection) => tokio::select! {
                biased;
                answer = command.query_async(&mut connection) => answer,
                // No need to wait out the deadline on a connection that has been given up.
                _ = state.changed() => return Err(StoreError::Unreachable("Redis: the connection was replaced".into())),
            },
            Route::Cluster(cluster) => cluster.query(key, command, &has_failed).await,
        };
        match answer {
            Ok(value) => T::from_redis_value(value)
                .map_err(|_| StoreError::Refused("Redis gave an unexpected answer".into())),
            Err(error) if needs_new_connection(&error) => {
                has_failed.notify_one();
                Err(StoreError::Unreachable(format!(
                    "Redis: {}",
                    explain(&error)
                )))
            }
            Err(error) => Err(StoreError::Refused(explain(&error))),
        }
    }

    pub async fn run<T: FromRedisValue>(
        &self,
        script: &Script,
        keys: &[&str],
        arguments: impl ToRedisArgs,
    ) -> Result<T, StoreError> {
        let call = |name, code: &str| {
            cmd(name)
                .arg(code)
                .arg(keys.len())
                .arg(keys)
                .arg(&arguments)
                .take()
        };
        match self
            .query(keys[0], &call("EVALSHA", script.cached.get_hash()))
            .await
        {
            // EVAL also fills the cache of the one node that needs it, where SCRIPT LOAD would need them all.
            Err(StoreError::Refused(text)) if text.starts_with("NOSCRIPT") => {
                self.query(keys[0], &call("EVAL", &script.source)).await
            }
            answer => answer,
        }
    }
}

pub struct Script {
    source: String,
    cached: redis::Script,
}

impl Script {
    pub fn new(source: &str) -> Self {
        Self {
            source: source.to_owned(),
            cached: redis::Script::new(source),
        }
    }
}

fn needs_new_connection(error: &RedisError) -> bool {
    use ServerErrorKind::{ClusterDown, MasterDown, Moved, ReadOnly};
    match error.kind() {
        ErrorKind::Server(kind) => matches!(kind, ClusterDown | MasterDown | Moved | ReadOnly),
        ErrorKind::Extension => error.code() == Some("NOAUTH"),
        _ => true,
    }
}

/// The old line stays in use until its successor is ready: on a Cluster, most of it may still work.
async fn maintain(purpose: &str, mut dialer: Dialer, state: &watch::Sender<State>) {
    let mut last_outcome = None;
    loop {
        let began = Instant::now();
        let dialed = dialer.connect().await;
        let outcome = dialed.as_ref().map(Route::name).map_err(String::clone);
        match (last_outcome.replace(outcome.clone()), outcome) {
            // Whoever opened the link reports its first outcome.
            (None, _) => {}
            (Some(last), outcome) if last == outcome => {}
            (_, Ok(name)) => tracing::info!("{purpose}: connected to {name}"),
            (_, Err(cause)) => tracing::warn!("{purpose}: cannot use Redis at {cause}"),
        }
        match dialed {
            Ok(route) => {
                let mut line = Line {
                    route,
                    has_failed: Arc::default(),
                };
                state.send_replace(Some(Ok(line.clone())));
                let stays_right = async {
                    sleep(CHECK_EVERY).await;
                    while dialer.is_still_right(&mut line.route).await {
                        sleep(CHECK_EVERY).await;
                    }
                };
                tokio::select! {
                    () = stays_right => {}
                    () = line.has_failed.notified() => tracing::debug!("{purpose}: a command failed; reconnecting"),
                }
            }
            Err(cause) => drop(state.send_replace(Some(Err(StoreError::Unreachable(format!(
                "cannot use Redis at {cause}"
            )))))),
        }
        sleep_until(began + REDIAL_EVERY).await;
    }
}
