//! One multiplexed connection that many tasks share. It is replaced whenever it fails or leads to
//! the wrong server. A command is sent only once and has a deadline, and its caller decides whether
//! to retry.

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
    connection::describe_error,
    dialer::{Dialer, Route},
    server_kind::Wanted,
};
use crate::store::StoreError;

const CHECK_EVERY: Duration = Duration::from_millis(500);
const REDIAL_EVERY: Duration = Duration::from_millis(250);

#[derive(Clone)]
struct Connected {
    route: Route,
    has_failed: Arc<Notify>,
}

/// This is `None` until the first attempt to connect has ended.
type State = Option<Result<Connected, StoreError>>;

/// The connection closes when the last clone is dropped.
#[derive(Clone)]
pub struct Link {
    state: watch::Receiver<State>,
    second: Arc<SecondLink>,
}

struct SecondLink {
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
            second: Arc::new(SecondLink {
                url: url.clone(),
                wanted,
                link: OnceLock::new(),
            }),
        }
    }

    /// Returns a second connection to the same Redis, for answers so large that other commands
    /// should not queue behind them.
    pub fn for_large_reads(&self) -> &Self {
        let SecondLink { url, wanted, link } = &*self.second;
        link.get_or_init(|| Self::open("large reads", url, *wanted))
    }

    /// Fails if the link is down, with the cause.
    pub async fn check(&self) -> Result<(), StoreError> {
        Self::connected(&mut self.state.clone()).await.map(drop)
    }

    async fn connected(receiver: &mut watch::Receiver<State>) -> Result<Connected, StoreError> {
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

    /// Sends a command. `key` is any key that it names, by which a Cluster routes it. The text of a
    /// refusal starts with Redis's error code.
    pub async fn query<T: FromRedisValue>(
        &self,
        key: &str,
        command: &Cmd,
    ) -> Result<T, StoreError> {
        let mut state = self.state.clone();
        let Connected { route, has_failed } = Self::connected(&mut state).await?;
        let answer = match route {
            Route::Single(_, mut connection) => tokio::select! {
                biased;
                answer = command.query_async(&mut connection) => answer,
                // A connection that has been replaced will not answer, so its deadline is not
                // waited for.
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
                    describe_error(&error)
                )))
            }
            Err(error) => Err(StoreError::Refused(describe_error(&error))),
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
            // EVAL also caches the script on the one node that needs it, whereas SCRIPT LOAD would
            // need every node to be up.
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

/// Keeps the link connected. The old connection stays in use until the new one is ready, because on
/// a Cluster most of its nodes may still work.
async fn maintain(purpose: &str, mut dialer: Dialer, state: &watch::Sender<State>) {
    let mut last_outcome = None;
    loop {
        let began = Instant::now();
        let dialed = dialer.connect().await;
        let outcome = dialed.as_ref().map(Route::name).map_err(String::clone);
        match (last_outcome.replace(outcome.clone()), outcome) {
            // The caller of `open` reports the first outcome.
            (None, _) => {}
            (Some(last), outcome) if last == outcome => {}
            (_, Ok(name)) => tracing::info!("{purpose}: connected to {name}"),
            (_, Err(cause)) => tracing::warn!("{purpose}: cannot use Redis at {cause}"),
        }
        match dialed {
            Ok(route) => {
                let mut connected = Connected {
                    route,
                    has_failed: Arc::default(),
                };
                state.send_replace(Some(Ok(connected.clone())));
                let stays_valid = async {
                    sleep(CHECK_EVERY).await;
                    while dialer.is_still_valid(&mut connected.route).await {
                        sleep(CHECK_EVERY).await;
                    }
                };
                tokio::select! {
                    () = stays_valid => {}
                    () = connected.has_failed.notified() => tracing::debug!("{purpose}: a command failed; reconnecting"),
                }
            }
            Err(cause) => {
                let error = StoreError::Unreachable(format!("cannot use Redis at {cause}"));
                state.send_replace(Some(Err(error)));
            }
        }
        sleep_until(began + REDIAL_EVERY).await;
    }
}
