use std::path::{Path, PathBuf};

use rustls::{ClientConfig, RootCertStore, crypto::aws_lc_rs::default_provider};
use tokio_rustls::TlsConnector;

/// A fresh self-signed certificate for `localhost`.
pub struct Identity(rcgen::CertifiedKey<rcgen::KeyPair>);

impl Identity {
    pub fn new() -> Self {
        Self(rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap())
    }

    /// Writes `cert.pem` and `key.pem`.
    pub fn save(&self, folder: &Path) -> [PathBuf; 2] {
        [
            ("cert.pem", self.0.cert.pem()),
            ("key.pem", self.0.signing_key.serialize_pem()),
        ]
        .map(|(name, pem)| {
            std::fs::write(folder.join(name), pem).unwrap();
            folder.join(name)
        })
    }

    pub(super) fn connector(&self) -> TlsConnector {
        self.client_settings().into()
    }

    pub fn client_settings(&self) -> std::sync::Arc<ClientConfig> {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.cert.der().clone()).unwrap();
        let builder = ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions();
        std::sync::Arc::new(
            builder
                .unwrap()
                .with_root_certificates(roots)
                .with_no_client_auth(),
        )
    }
}
