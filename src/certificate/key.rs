//! The key that signs standings.

use anyhow::anyhow;
use aws_lc_rs::{
    encoding::AsDer,
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair},
};
use data_encoding::BASE64;

use super::digest::sha256;

pub fn key_id(public_der: &[u8]) -> String {
    sha256(public_der)[..16].to_owned()
}

pub struct Key {
    pair: EcdsaKeyPair,
    /// The start of the SHA-256 of the public key in DER.
    pub id: String,
    pub public_pem: String,
}

impl Key {
    /// Returns a new key in the form that `parse` takes.
    pub fn generate() -> anyhow::Result<String> {
        let der =
            EcdsaKeyPair::generate_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, &SystemRandom::new())?;
        Ok(BASE64.encode(der.as_ref()))
    }

    /// Reads a P-256 private key, as DER in base64.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let pair = BASE64.decode(text.trim().as_bytes()).ok().and_then(|der| {
            EcdsaKeyPair::from_private_key_der(&ECDSA_P256_SHA256_ASN1_SIGNING, &der).ok()
        });
        let pair = pair.ok_or_else(|| {
            anyhow!("expected a P-256 private key as DER in base64, as `grandstand init` writes")
        })?;
        let public = pair.public_key().as_der()?;
        let base64 = BASE64.encode(public.as_ref());
        let public_pem = format!(
            "-----BEGIN PUBLIC KEY-----\n{}\n{}\n-----END PUBLIC KEY-----\n",
            &base64[..64],
            &base64[64..]
        );
        Ok(Self {
            id: key_id(public.as_ref()),
            pair,
            public_pem,
        })
    }

    pub(super) fn sign(&self, text: &str) -> String {
        BASE64.encode(
            self.pair
                .sign(&SystemRandom::new(), text.as_bytes())
                .expect("a valid key signs anything")
                .as_ref(),
        )
    }
}
