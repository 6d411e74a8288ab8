//! Tokens that mark a caller as a player or an overlay: JWTs under a shared secret or a studio's key. No clock.

use jsonwebtoken::{
    Algorithm, AlgorithmFamily, DecodingKey, EncodingKey, Header, Validation, errors::ErrorKind,
};
use serde::{Deserialize, Serialize};

const MAX_SUBJECT_BYTES: usize = 512;
/// A token is used as soon as it is made, and its issuer's clock may be this far ahead.
const CLOCK_SKEW_S: u64 = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Player,
    Overlay,
}

/// Whom a token was given to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Holder {
    pub role: Role,
    /// A player's id, or any name for an overlay.
    pub subject: String,
}

impl Holder {
    /// Limits are per subject, so each overlay gets its own.
    pub fn new_overlay() -> Self {
        Self {
            role: Role::Overlay,
            subject: format!("overlay-{:08x}", fastrand::u32(..)),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Claims {
    sub: String,
    role: Role,
    /// Some libraries write fractions of a second.
    exp: serde_json::Number,
    #[serde(skip_serializing_if = "Option::is_none")]
    nbf: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    aud: Option<Audience>,
}

/// The services that a token is meant for.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Audience {
    One(String),
    Several(Vec<String>),
}

impl Audience {
    fn includes(&self, service: &str) -> bool {
        match self {
            Self::One(name) => name == service,
            Self::Several(names) => names.iter().any(|name| name == service),
        }
    }
}

/// None of these repeats any part of the token.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TokenError {
    #[error("the token is not a JWT")]
    Malformed,
    #[error("the token is not signed by any key of this gateway")]
    Signature,
    #[error(
        "the token needs sub (text of up to 512 bytes), role (\"player\" or \"overlay\") and exp; any nbf must be a number, and any aud text or a list of texts"
    )]
    Claims,
    #[error(
        "the token is for another service: its aud does not name this gateway's token_audience"
    )]
    Audience,
    #[error("the token is not valid yet: its nbf is in the future")]
    NotYetValid,
    #[error("the token has expired")]
    Expired(Role),
}

pub fn issue(
    secret: &str,
    Holder { role, subject }: Holder,
    expires_s: u64,
) -> jsonwebtoken::errors::Result<String> {
    let claims = Claims {
        sub: subject,
        role,
        exp: expires_s.into(),
        nbf: None,
        aud: None,
    };
    jsonwebtoken::encode(
        &Header::new(Algorithm::HS256),
        &claims,
        &EncodingKey::from_secret(secret.as_bytes())?,
    )
}

#[derive(Clone, Default)]
pub struct Keys {
    keys: Vec<DecodingKey>,
    /// This service's name in `aud`. Without one, every token that has an `aud` is for another service.
    pub audience: Option<String>,
}

impl Keys {
    pub fn add_secret(&mut self, secret: &str) -> jsonwebtoken::errors::Result<()> {
        DecodingKey::from_secret(secret.as_bytes()).map(|key| self.keys.push(key))
    }

    /// An RSA, ECDSA or Ed25519 public key.
    pub fn add_public_key(&mut self, pem: &[u8]) -> jsonwebtoken::errors::Result<()> {
        if !pem.windows(10).any(|label| label == b"PUBLIC KEY") {
            return Err(ErrorKind::InvalidKeyFormat.into());
        }
        let key = DecodingKey::from_rsa_pem(pem).or_else(|_| DecodingKey::from_ec_pem(pem));
        key.or_else(|_| DecodingKey::from_ed_pem(pem))
            .map(|key| self.keys.push(key))
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn verify(&self, token: &str, now_s: u64) -> Result<Holder, TokenError> {
        let algorithm = jsonwebtoken::decode_header(token)
            .map_err(|_| TokenError::Malformed)?
            .alg;
        let mut signature_only = Validation::new(algorithm);
        (signature_only.validate_exp, signature_only.validate_aud) = (false, false);
        signature_only.required_spec_claims.clear();
        // A key checks only its own kind of algorithm, so that a public key cannot be used as a secret.
        let fits = |family: AlgorithmFamily| family.algorithms().contains(&algorithm);
        let mut keys = self.keys.iter().filter(|key| fits(key.family()));
        let signed = keys.find_map(|key| jsonwebtoken::decode(token, key, &signature_only).ok());
        let claims =
            serde_json::from_value::<Claims>(signed.ok_or(TokenError::Signature)?.claims).ok();
        let Claims {
            sub,
            role,
            exp,
            nbf,
            aud,
        } = claims
            .filter(|claims| claims.sub.len() <= MAX_SUBJECT_BYTES)
            .ok_or(TokenError::Claims)?;
        if aud.is_some_and(|aud| {
            !self
                .audience
                .as_ref()
                .is_some_and(|ours| aud.includes(ours))
        }) {
            return Err(TokenError::Audience);
        }
        if nbf.is_some_and(|nbf| nbf > (now_s + CLOCK_SKEW_S) as f64) {
            return Err(TokenError::NotYetValid);
        }
        if exp.as_f64() > Some(now_s as f64) {
            Ok(Holder { role, subject: sub })
        } else {
            Err(TokenError::Expired(role))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const SECRET: &str = "0123456789abcdef0123456789abcdef";

    fn verify(token: &str) -> Result<Holder, TokenError> {
        let mut keys = Keys::default();
        keys.add_secret(SECRET).unwrap();
        keys.verify(token, 100)
    }

    fn signed(claims: serde_json::Value) -> String {
        jsonwebtoken::encode(
            &Header::default(),
            &claims,
            &EncodingKey::from_secret(SECRET.as_bytes()).unwrap(),
        )
        .unwrap()
    }

    #[test]
    fn a_token_holds_until_the_second_that_it_expires() {
        let holder = Holder {
            role: Role::Overlay,
            subject: "tower".into(),
        };
        assert_eq!(
            verify(&issue(SECRET, holder.clone(), 101).unwrap()),
            Ok(holder.clone())
        );
        assert_eq!(
            verify(&issue(SECRET, holder.clone(), 100).unwrap()),
            Err(TokenError::Expired(Role::Overlay))
        );
        assert_eq!(
            verify(&issue(&SECRET.to_uppercase(), holder, 1).unwrap()),
            Err(TokenError::Signature)
        );
    }

    #[test]
    fn a_studios_other_claims_are_ignored_and_ours_are_required() {
        assert!(
            verify(&signed(
                json!({"sub": "p1", "role": "player", "exp": 100.5, "iss": "game", "level": 3})
            ))
            .is_ok()
        );
        for claims in [
            json!({"sub": "p1", "role": "player"}),
            json!({"sub": "p1", "role": "admin", "exp": 200}),
            json!({"role": "player", "exp": 200}),
        ] {
            assert_eq!(verify(&signed(claims)), Err(TokenError::Claims));
        }
    }

    #[test]
    fn a_token_holds_from_a_minute_before_its_nbf() {
        let starting = |nbf| {
            verify(&signed(
                json!({"sub": "p1", "role": "player", "exp": 200, "nbf": nbf}),
            ))
        };
        assert!(starting(160.0).is_ok());
        assert_eq!(starting(160.5), Err(TokenError::NotYetValid));
    }

    #[test]
    fn an_unsigned_token_is_refused() {
        let part = |json: &str| data_encoding::BASE64URL_NOPAD.encode(json.as_bytes());
        let claims = part(r#"{"sub":"p1","role":"player","exp":200}"#);
        for algorithm in ["none", "HS256", "RS256"] {
            assert!(
                verify(&format!(
                    "{}.{claims}.",
                    part(&format!(r#"{{"alg":"{algorithm}"}}"#))
                ))
                .is_err()
            );
        }
    }
}
