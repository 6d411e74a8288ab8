//! `X-Result-Signature`: an HMAC of the path, a newline and the body, so that it is good for one board only.

use std::{collections::HashMap, num::NonZeroU32};

use aws_lc_rs::{constant_time::verify_slices_are_equal, hmac};
use data_encoding::{HEXLOWER, HEXLOWER_PERMISSIVE};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};

use crate::leaderboard::rules::submission::MAX_BATCH;

pub const SIGNATURE_HEADER: &str = "x-result-signature";

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SignatureError {
    #[error("no result is accepted, since this server has no signing_keys")]
    NoKeys,
    #[error("send the header \"X-Result-Signature: kid=KEY_ID;hmac-sha256=HEX\"")]
    Malformed,
    #[error("the signature's kid is not among this server's signing_keys")]
    UnknownKey,
    #[error("the signature does not match; sign the path {0}, a newline and the exact body")]
    Mismatch(String),
    #[error("the key {0} is not among this board's keys")]
    NotAllowed(String),
    #[error(
        "the key {0} has sent more results than limits.result_rate allows; none of these was stored"
    )]
    TooOften(String),
}

#[derive(Clone)]
pub struct SigningKey {
    pub id: String,
    secret: hmac::Key,
}

impl SigningKey {
    pub fn new(id: &str, secret: &str) -> Self {
        Self {
            id: id.to_owned(),
            secret: hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()),
        }
    }

    fn digest(&self, path: &str, body: &[u8]) -> hmac::Tag {
        let mut context = hmac::Context::with_key(&self.secret);
        [path.as_bytes(), b"\n", body]
            .iter()
            .for_each(|part| context.update(part));
        context.sign()
    }

    /// Returns the value of the header.
    pub fn sign(&self, path: &str, body: &[u8]) -> String {
        format!(
            "kid={};hmac-sha256={}",
            self.id,
            HEXLOWER.encode(self.digest(path, body).as_ref())
        )
    }
}

/// The keys of a server, each with a quota of its own.
pub struct SigningKeys(HashMap<String, (SigningKey, DefaultDirectRateLimiter)>);

/// A header that names a known key, and has yet to be checked against a body.
pub struct Claim<'a> {
    pub key: &'a SigningKey,
    quota: &'a DefaultDirectRateLimiter,
    digest: Vec<u8>,
}

impl SigningKeys {
    /// `rate` is in results a second.
    pub fn new(keys: impl IntoIterator<Item = SigningKey>, rate: NonZeroU32) -> Self {
        // A whole batch must fit, however low the rate.
        let quota = Quota::per_second(rate)
            .allow_burst(rate.max(const { NonZeroU32::new(MAX_BATCH as u32).unwrap() }));
        Self(
            keys.into_iter()
                .map(|key| (key.id.clone(), (key, RateLimiter::direct(quota))))
                .collect(),
        )
    }

    pub fn claim(&self, header: &[u8]) -> Result<Claim<'_>, SignatureError> {
        if self.0.is_empty() {
            return Err(SignatureError::NoKeys);
        }
        let field = |name| {
            str::from_utf8(header)
                .ok()?
                .split(';')
                .find_map(|part| part.trim().strip_prefix(name))
        };
        let digest =
            field("hmac-sha256=").and_then(|hex| HEXLOWER_PERMISSIVE.decode(hex.as_bytes()).ok());
        let (id, digest) = field("kid=").zip(digest).ok_or(SignatureError::Malformed)?;
        let (key, quota) = self.0.get(id).ok_or(SignatureError::UnknownKey)?;
        Ok(Claim { key, quota, digest })
    }
}

impl Claim<'_> {
    pub fn verify(&self, path: &str, body: &[u8]) -> Result<(), SignatureError> {
        verify_slices_are_equal(self.key.digest(path, body).as_ref(), &self.digest)
            .map_err(|_| SignatureError::Mismatch(path.to_owned()))
    }

    /// Counts results against the key's quota. The request must be verified first, or a stranger could use it up.
    pub fn spend(&self, results: usize) -> Result<(), SignatureError> {
        let Some(count) = NonZeroU32::new(results as u32) else {
            return Ok(());
        };
        match self.quota.check_n(count) {
            Ok(Ok(())) => Ok(()),
            _ => Err(SignatureError::TooOften(self.key.id.clone())),
        }
    }
}
