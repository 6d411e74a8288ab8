//! Whom this program trusts when it is the client, and how it proves who it is.

use std::{path::Path, sync::Arc};

use anyhow::{Context, ensure};
use rustls::{
    ClientConfig, ConfigBuilder, DigitallySignedStruct, InconsistentKeys, RootCertStore,
    SignatureScheme, WantsVerifier,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor,
    },
    crypto::{
        WebPkiSupportedAlgorithms, aws_lc_rs::default_provider, verify_tls12_signature,
        verify_tls13_signature,
    },
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    sign::{CertifiedKey, SingleCertAndKey},
};

/// Trusts the authorities in a PEM file, or else those of the system, and checks the server's name.
pub fn client_settings(authority: Option<&Path>) -> anyhow::Result<ClientConfig> {
    Ok(builder()?
        .with_root_certificates(roots(authority)?)
        .with_no_client_auth())
}

/// Takes a certificate of any name from the authorities in a PEM file. With no file, it takes any certificate at all.
pub fn client_settings_for_any_name(authority: Option<&Path>) -> anyhow::Result<ClientConfig> {
    let verifier = AnyName {
        roots: authority.map(|path| roots(Some(path))).transpose()?,
        algorithms: default_provider().signature_verification_algorithms,
    };
    Ok(builder()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth())
}

/// Makes the client show a certificate to a server that asks for one. Both files are PEM.
pub fn set_client_certificate(
    settings: &mut ClientConfig,
    certificate: &Path,
    key: &Path,
) -> anyhow::Result<()> {
    let chain = certificates(certificate)?;
    // The parser's own error may quote a line of the key, so it is left out.
    let unusable = || {
        format!(
            "cannot read a private key from {}; it must be PEM, with no passphrase",
            key.display()
        )
    };
    let private_key = PrivateKeyDer::from_pem_file(key)
        .ok()
        .with_context(unusable)?;
    let signer = default_provider()
        .key_provider
        .load_private_key(private_key)
        .ok()
        .with_context(unusable)?;
    let identity = CertifiedKey::new(chain, signer);
    // Only a mismatch is refused, because servers take X.509 version 1 certificates, which rustls cannot parse.
    let is_mismatched = identity.keys_match() == Err(InconsistentKeys::KeyMismatch.into());
    ensure!(
        !is_mismatched,
        "{} is not the key of {}",
        key.display(),
        certificate.display()
    );
    settings.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
    Ok(())
}

fn builder() -> anyhow::Result<ConfigBuilder<ClientConfig, WantsVerifier>> {
    Ok(
        ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?,
    )
}

fn certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let file = CertificateDer::pem_file_iter(path)
        .with_context(|| format!("cannot read {}", path.display()))?;
    let certificates: Vec<_> = file.flatten().collect();
    ensure!(
        !certificates.is_empty(),
        "{} has no certificate in PEM",
        path.display()
    );
    Ok(certificates)
}

fn roots(authority: Option<&Path>) -> anyhow::Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    if let Some(path) = authority {
        let (added, _) = roots.add_parsable_certificates(certificates(path)?);
        ensure!(added > 0, "{} has no certificate in PEM", path.display());
    } else {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    Ok(roots)
}

/// Checks that the server holds its certificate's key and, if there are roots, that the chain leads to one of them.
#[derive(Debug)]
struct AnyName {
    roots: Option<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let certificate = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &certificate,
                roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
