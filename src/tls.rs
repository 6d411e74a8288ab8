//! Whom this program trusts when it is the client.

use std::path::Path;

use anyhow::{Context, ensure};
use rustls::{
    ClientConfig, RootCertStore,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, pem::PemObject},
};

/// Trusts the authorities in a PEM file, or else those of the system.
pub fn client_settings(authority: Option<&Path>) -> anyhow::Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    if let Some(path) = authority {
        let file = CertificateDer::pem_file_iter(path).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(roots.add_parsable_certificates(file.flatten()).0 > 0, "{} has no certificate in PEM", path.display());
    } else {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    let builder =
        ClientConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions()?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}
