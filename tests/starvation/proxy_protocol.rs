//! Behind a TCP load balancer, each client keeps its own address and cannot claim another.

use std::{net::SocketAddr, process::Command};

use tempfile::TempDir;

use crate::support::*;

/// Only 127.0.0.9 has no limit on its reads, so a test can tell whether the gateway takes a client for that address.
const LIMITS: &str = "[limits]\naddress_read_rate = 1\nexempt_addresses = ['127.0.0.9']";
const FORWARDED: &str = "X-Forwarded-For: 127.0.0.9\r\n";
const V1_HEADER: &[u8] = b"PROXY TCP4 127.0.0.9 127.0.0.1 4660 80\r\n";
const V2_HEADER: &[u8] =
    b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0C\x7F\0\0\x09\x7F\0\0\x01\x12\x34\0\x50";

struct Gateway {
    server: Server,
    secure: SocketAddr,
    identity: Identity,
    folder: TempDir,
}

fn free_address() -> SocketAddr {
    ([127, 0, 0, 1], free_port()).into()
}

impl Gateway {
    async fn start(setting: &str) -> Self {
        let identity = Identity::new();
        let folder = tempfile::tempdir().unwrap();
        let [cert, key] = identity.save(folder.path());
        let secure = free_address();
        let tls = format!("tls_listen = '{secure}'\ntls_cert = {cert:?}\ntls_key = {key:?}");
        let server = Server::start(&format!(
            "{setting}\ntrusted_proxies = ['127.0.0.1']\n{tls}\n{LIMITS}"
        ))
        .await;
        Self {
            server,
            secure,
            identity,
            folder,
        }
    }

    /// Returns HAProxy and its address, once the gateway has passed a health check that starts with a PROXY header.
    async fn behind_haproxy(&self, option: &str, has_tls: bool) -> (Process, SocketAddr) {
        let front = free_address();
        let status = free_address();
        let (back, check) = if has_tls {
            (self.secure, "check-ssl verify none")
        } else {
            (self.server.public, "")
        };
        let settings = format!(
            "defaults\n timeout connect 30s\n timeout client 30s\n timeout server 30s\n timeout check 30s\n\
            listen gateways\n bind {front}\n option httpchk GET /readyz\n\
            server a {back} {option} check check-send-proxy {check}\n\
            listen status\n mode http\n bind {status}\n stats enable\n stats uri /\n"
        );
        let file = self.folder.path().join("haproxy.cfg");
        std::fs::write(&file, settings).unwrap();
        let haproxy = Process::start(
            Command::new("haproxy")
                .args(["-n", "100", "-db", "-f"])
                .arg(file),
        );
        eventually("HAProxy listens", async || {
            tokio::net::TcpStream::connect(status).await.is_ok()
        })
        .await;
        let has_passed = async || {
            let mut socket = Socket::connect(status).await;
            socket.send(b"GET /;csv HTTP/1.0\r\n\r\n").await;
            String::from_utf8(socket.rest().await.unwrap())
                .unwrap()
                .contains(",L7OK,")
        };
        eventually("the health check passes", has_passed).await;
        (haproxy, front)
    }

    async fn maybe_secured(&self, socket: Socket, has_tls: bool) -> Socket {
        if has_tls {
            socket.secured(&self.identity).await.unwrap()
        } else {
            socket
        }
    }
}

async fn is_limited(mut socket: Socket, headers: &str) -> bool {
    for _ in 0..50 {
        match socket
            .request(
                "/v2/games/g1/modes/m03/seasons/current/players/nobody/rank",
                headers,
            )
            .await
            .status
        {
            429 => return true,
            status => assert_eq!(status, 404),
        }
    }
    false
}

async fn is_refused(mut socket: Socket, header: &[u8]) -> bool {
    socket
        .send(
            &[
                header,
                b"GET /healthz HTTP/1.1\r\nHost: test\r\nConnection: close\r\n\r\n",
            ]
            .concat(),
        )
        .await;
    !socket
        .rest()
        .await
        .unwrap_or_default()
        .starts_with(b"HTTP/1.1 200")
}

#[tokio::test]
async fn clients_of_haproxy_have_their_own_addresses_and_cannot_claim_another() {
    let gateway = Gateway::start("proxy_protocol = true").await;
    for (option, has_tls) in [
        ("send-proxy", false),
        ("send-proxy-v2", false),
        ("send-proxy", true),
        ("send-proxy-v2", true),
    ] {
        let (_haproxy, front) = gateway.behind_haproxy(option, has_tls).await;
        let client = async |host| {
            gateway
                .maybe_secured(Socket::connect_as(host, front).await, has_tls)
                .await
        };
        assert!(!is_limited(client(9).await, "").await, "{option}");
        assert!(is_limited(client(2).await, FORWARDED).await, "{option}");
        assert!(!is_refused(client(2).await, b"").await);
        for forged in [V1_HEADER, V2_HEADER] {
            assert!(is_refused(client(2).await, forged).await);
        }

        let mut viewer = client(2).await;
        assert_eq!(viewer.request(STREAM, UPGRADE).await.status, 101);
        assert!(viewer.frame().await.1.starts_with(br#"{"type":"full""#));
        let mut game_server = client(2).await;
        game_server.send(&signed(&results(option, 100, 0, 0))).await;
        assert_eq!(game_server.response().await.status, 200);
    }
}

#[tokio::test]
async fn a_header_may_arrive_a_byte_at_a_time() {
    let gateway = Gateway::start("proxy_protocol = true").await;
    for (header, has_tls) in [(V1_HEADER, false), (V2_HEADER, true)] {
        let address = if has_tls {
            gateway.secure
        } else {
            gateway.server.public
        };
        let mut socket = Socket::connect(address).await;
        for byte in header.chunks(1) {
            socket.send(byte).await;
            tokio::time::sleep(std::time::Duration::from_millis(2)).await;
        }
        assert!(!is_limited(gateway.maybe_secured(socket, has_tls).await, "").await);
    }
}

#[tokio::test]
async fn only_a_trusted_peer_may_send_a_header_and_probes_need_none() {
    let gateway = Gateway::start("proxy_protocol = true").await;
    let from = async |host| Socket::connect_as(host, gateway.server.public).await;
    for header in [V1_HEADER, V2_HEADER] {
        assert!(!is_refused(from(1).await, header).await);
        assert!(is_refused(from(2).await, header).await);
    }
    assert!(is_refused(from(1).await, b"PROXY TCP4 nobody\r\n").await);
    assert!(!is_refused(from(1).await, b"").await && !is_refused(from(2).await, b"").await);
    assert_eq!(get(gateway.server.admin, "/readyz").await.status, 200);
    // A balancer that sends no header passes its clients' own headers on.
    assert!(is_limited(from(1).await, FORWARDED).await);
}

#[tokio::test]
async fn without_the_setting_a_trusted_proxy_speaks_only_through_x_forwarded_for() {
    let gateway = Gateway::start("").await;
    assert!(is_refused(Socket::connect(gateway.server.public).await, V1_HEADER).await);
    assert!(!is_limited(Socket::connect(gateway.server.public).await, FORWARDED).await);
}
