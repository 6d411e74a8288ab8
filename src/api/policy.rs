//! Who a request is from: its address behind trusted proxies, its token, and its page's origin.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Once,
};

use axum::http::{HeaderMap, HeaderValue, StatusCode, header, request::Parts};
use ipnet::IpNet;

use super::{
    problem::Problem,
    query::{Query, TOKEN},
};
use crate::{
    gateway::{Caller, clock},
    net::{Activity, Origin, Peer},
    token::{Keys, Role, TokenError},
};

const FORWARDED_FOR: &str = "x-forwarded-for";

#[derive(Clone, Default)]
pub struct Policy {
    pub token_keys: Keys,
    pub trusted_proxies: Vec<IpNet>,
    /// If true, the trusted proxies forward TCP, and name each client in a PROXY header.
    pub proxy_protocol: bool,
    /// `None` allows every origin.
    pub allowed_origins: Option<Vec<HeaderValue>>,
}

pub(super) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers
        .get(header::AUTHORIZATION)?
        .to_str()
        .ok()?
        .split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

impl Policy {
    /// Works out who sent a request. On a stream, an expired token counts as no token and is not an
    /// error, because nobody may be there to fetch a new one. The same goes for any request from an
    /// overlay.
    pub(super) fn caller(
        &self,
        request: &Parts,
        query: &Query,
        is_stream: bool,
    ) -> Result<Caller, Problem> {
        let peer = request
            .extensions
            .get::<Peer>()
            .expect("every connection adds it");
        let token = query.text(&TOKEN).or_else(|| bearer(&request.headers));
        let token = token.filter(|token| !token.is_empty() && !self.token_keys.is_empty());
        let holder = match token
            .map(|token| self.token_keys.verify(token, clock::unix_ms() / 1000))
            .transpose()
        {
            Err(TokenError::Expired(role)) if is_stream || role == Role::Overlay => None,
            verified => verified?,
        };
        if holder.is_some() {
            peer.connection.set_activity(Activity::AuthenticatedBusy);
        }
        if self.trusted_proxies.is_empty() && request.headers.contains_key(FORWARDED_FOR) {
            static WARNED: Once = Once::new();
            WARNED.call_once(|| {
                tracing::warn!(
                    "a request came through a proxy; list it in trusted_proxies, so that limits apply to each client"
                )
            });
        }
        let Origin {
            address,
            is_balancer,
        } = peer.origin;
        let address = if is_balancer {
            address
        } else {
            self.client_address(address, &request.headers)
        };
        Ok(Caller { address, holder })
    }

    /// Reads `X-Forwarded-For` from the right. Each trusted proxy appends the address that
    /// connected to it, and anything further left could be forged.
    pub fn client_address(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        let lines = headers.get_all(FORWARDED_FOR).into_iter().rev();
        let mut hops = lines.flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b','));
        let mut client = peer;
        while self
            .trusted_proxies
            .iter()
            .any(|range| range.contains(&client))
            && let Some(earlier) = hops.next().and_then(hop_address)
        {
            client = earlier;
        }
        client
    }

    /// Refuses a request from a page whose origin is not allowed. CORS is not enough, because
    /// browsers do not apply it to WebSockets.
    pub(super) fn check_origin(&self, headers: &HeaderMap) -> Result<(), Problem> {
        let Some((allowed, origin)) = self
            .allowed_origins
            .as_ref()
            .zip(headers.get(header::ORIGIN))
        else {
            return Ok(());
        };
        let host = origin
            .to_str()
            .ok()
            .and_then(|origin| Some(origin.split_once("://")?.1));
        let is_our_own = host
            .zip(headers.get(header::HOST))
            .is_some_and(|(host, ours)| ours == host);
        if is_our_own || allowed.contains(origin) {
            return Ok(());
        }
        Err(Problem::new(
            StatusCode::FORBIDDEN,
            format!("the origin {origin:?} is not among this gateway's allowed_origins"),
        ))
    }
}

/// Some proxies add the port.
fn hop_address(hop: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(hop).ok()?.trim();
    let address: IpAddr = text
        .parse()
        .or_else(|_| text.parse::<SocketAddr>().map(|address| address.ip()))
        .ok()?;
    Some(address.to_canonical())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_trusted_proxies_wrote_is_believed() {
        let policy = Policy {
            trusted_proxies: vec!["10.0.0.0/8".parse().unwrap()],
            ..Policy::default()
        };
        for (peer, lines, expected) in [
            ("192.0.2.9", &["192.0.2.1"][..], "192.0.2.9"),
            ("10.0.0.1", &[], "10.0.0.1"),
            ("10.0.0.1", &["10.9.9.9, 192.0.2.1"], "192.0.2.1"),
            (
                "10.0.0.1",
                &["192.0.2.7", "192.0.2.1:443 , 10.0.0.2"],
                "192.0.2.1",
            ),
            (
                "10.0.0.1",
                &["[2001:db8::1]:443, ::ffff:10.0.0.2"],
                "2001:db8::1",
            ),
            ("10.0.0.1", &["é, 192.0.2.1"], "192.0.2.1"),
            ("10.0.0.1", &["192.0.2.7, unknown"], "10.0.0.1"),
        ] {
            let lines = lines.iter().map(|line| {
                (
                    "x-forwarded-for".parse().unwrap(),
                    HeaderValue::from_bytes(line.as_bytes()).unwrap(),
                )
            });
            assert_eq!(
                policy
                    .client_address(peer.parse().unwrap(), &lines.collect())
                    .to_string(),
                expected
            );
        }
    }
}
