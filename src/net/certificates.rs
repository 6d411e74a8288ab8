//! The listener's certificate, which is reloaded when its files change. Open connections keep the
//! one that they began with.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::Context;
use parking_lot::RwLock;
use rustls::{
    ServerConfig,
    crypto::aws_lc_rs::{Ticketer, default_provider},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio_rustls::TlsAcceptor;

const CHECK_EVERY: Duration = Duration::from_secs(1);

pub struct Certificates(RwLock<TlsAcceptor>);

impl Certificates {
    /// The files are watched for as long as the result is in use.
    pub fn watch(chain: PathBuf, key: PathBuf) -> anyhow::Result<Arc<Self>> {
        let read = move || -> anyhow::Result<[Vec<u8>; 2]> {
            let read = |setting, path: &PathBuf| {
                std::fs::read(path)
                    .with_context(|| format!("{setting}: cannot read {}", path.display()))
            };
            Ok([read("tls_cert", &chain)?, read("tls_key", &key)?])
        };
        let first = read()?;
        let certificates = Arc::new(Self(RwLock::new(acceptor(&first)?)));
        let in_use = Arc::downgrade(&certificates);
        let mut last_seen = Some(first);
        // The contents are compared, because a renewal may swap a symbolic link and keep the dates.
        // This has its own thread, because a disk may hang.
        std::thread::Builder::new()
            .name("certificates".into())
            .spawn(move || {
                loop {
                    std::thread::sleep(CHECK_EVERY);
                    let Some(certificates) = in_use.upgrade() else {
                        return;
                    };
                    let files = read();
                    if files.as_ref().ok() != last_seen.as_ref() {
                        last_seen = files.as_ref().ok().cloned();
                        certificates.replace(files.and_then(|files| acceptor(&files)));
                    }
                }
            })?;
        Ok(certificates)
    }

    fn replace(&self, next: anyhow::Result<TlsAcceptor>) {
        match next {
            Ok(acceptor) => {
                *self.0.write() = acceptor;
                tracing::info!("the certificate was reloaded");
            }
            Err(error) => tracing::warn!("keeping the old certificate: {error:#}"),
        }
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        self.0.read().clone()
    }
}

fn acceptor([chain, key]: &[Vec<u8>; 2]) -> anyhow::Result<TlsAcceptor> {
    let chain: Option<Vec<_>> = CertificateDer::pem_slice_iter(chain)
        .map(Result::ok)
        .collect();
    let chain = chain
        .filter(|chain| !chain.is_empty())
        .context("tls_cert must be a certificate chain in PEM")?;
    // The parser's own error may quote the file.
    let key = PrivateKeyDer::from_pem_slice(key)
        .ok()
        .context("tls_key must be a private key in PEM, with no passphrase")?;
    let builder = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()?;
    let with_chain = builder.with_no_client_auth().with_single_cert(chain, key);
    let mut config =
        with_chain.context("tls_key is not the key of the first certificate in tls_cert")?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    // The fan-out takes over a connection with only its keys.
    config.enable_secret_extraction = true;
    // Session tickets make a reconnect cheap, and the server stores nothing for each client.
    config.ticketer = Ticketer::new()?;
    config.send_tls13_tickets = 1;
    Ok(Arc::new(config).into())
}
