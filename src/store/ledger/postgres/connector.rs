//! Opens the connections of the pool.

use deadpool_postgres::{ConfigConnectImpl, Connect};
use futures_util::future::BoxFuture;
use tokio::task::JoinHandle;
use tokio_postgres::{Client, Config, Error, config::SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

/// Adds `sslmode=allow`, which the driver lacks, to the pool's own way of connecting.
pub struct Connector {
    inner: ConfigConnectImpl<MakeRustlsConnect>,
    falls_back_to_tls: bool,
}

impl Connector {
    pub fn new(tls: MakeRustlsConnect, falls_back_to_tls: bool) -> Self {
        Self {
            inner: ConfigConnectImpl { tls },
            falls_back_to_tls,
        }
    }
}

impl Connect for Connector {
    fn connect(&self, config: &Config) -> BoxFuture<'_, Result<(Client, JoinHandle<()>), Error>> {
        let mut config = config.clone();
        Box::pin(async move {
            match self.inner.connect(&config).await {
                // `prefer` repeats the server's own refusal if it has no TLS, where `require` would hide it.
                Err(error) if self.falls_back_to_tls && error.as_db_error().is_some() => {
                    self.inner.connect(config.ssl_mode(SslMode::Prefer)).await
                }
                outcome => outcome,
            }
        })
    }
}
