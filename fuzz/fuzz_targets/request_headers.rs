//! Handshakes, PROXY headers, forwarded addresses and tokens. No header's text may reach the response.
#![no_main]

use grandstand::{api::Policy, gateway::wire::Handshake, net::ProxyHeader};
use hyper::{HeaderMap, Version, header::HeaderValue};

const NAMES: [&str; 4] = [
    "sec-websocket-extensions",
    "x-forwarded-for",
    "accept-encoding",
    "user-agent",
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    for prefix in [&b"PROXY "[..], b"\r\n\r\n\0\r\nQUIT\n"] {
        let bytes = [prefix, input].concat();
        if let ProxyHeader::Complete { length, .. } = ProxyHeader::parse(&bytes) {
            assert_eq!(
                ProxyHeader::parse(&bytes[..length - 1]),
                ProxyHeader::Incomplete
            );
        }
    }
    let mut headers = HeaderMap::new();
    for (line, name) in input
        .split(|&byte| byte == b'\n')
        .zip(NAMES.into_iter().cycle())
    {
        if let Ok(value) = HeaderValue::from_bytes(line) {
            headers.append(name, value);
        }
    }
    let mut policy = Policy {
        trusted_proxies: vec!["0.0.0.0/1".parse().expect("a valid range")],
        ..Policy::default()
    };
    policy.client_address([10, 0, 0, 1].into(), &headers);
    policy
        .token_keys
        .add_secret("0123456789abcdef0123456789abcdef")
        .expect("a valid secret");
    assert!(
        policy
            .token_keys
            .verify(&String::from_utf8_lossy(input), 0)
            .is_err()
    );
    Handshake::new(Version::HTTP_11, &headers, true).expect("any other request is SSE");

    let upgrade = [
        ("host", "a"),
        ("upgrade", "websocket"),
        ("connection", "upgrade"),
        ("sec-websocket-version", "13"),
        ("sec-websocket-key", "dGhlIHNhbXBsZSBub25jZQ=="),
    ];
    for (name, value) in upgrade {
        headers.insert(name, HeaderValue::from_static(value));
    }
    assert!(
        Handshake::new(Version::HTTP_11, &headers, true)
            .expect("a valid upgrade")
            .preamble(0)
            .bytes
            .len()
            < 300
    );
});
