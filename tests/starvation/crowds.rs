//! When room for views or viewers runs out, the address that holds most gives way.

use std::time::Duration;

use futures_util::future::join_all;

use crate::support::*;

const BEHIND_A_PROXY: &str = "trusted_proxies = ['127.0.0.1']";

/// Where a viewer comes from.
#[derive(Clone, Copy)]
enum Client {
    /// 192.0.2.N, through a trusted proxy.
    Internet(u8),
    /// 127.0.0.N, which is exempt like any private address.
    Private(u8),
}

/// Returns the stream, or the reason of its `bye`.
async fn watch(server: &Server, from: Client, target: &str) -> Result<Socket, String> {
    let (mut socket, forwarded) = match from {
        Client::Internet(host) => (
            Socket::connect(server.public).await,
            format!("X-Forwarded-For: 192.0.2.{host}\r\n"),
        ),
        Client::Private(host) => (Socket::connect_as(host, server.public).await, String::new()),
    };
    assert_eq!(
        socket
            .request(target, &format!("{UPGRADE}{forwarded}"))
            .await
            .status,
        101
    );
    let first: Value = serde_json::from_slice(&socket.frame().await.1).unwrap();
    first["reason"]
        .as_str()
        .map_or(Ok(socket), |reason| Err(reason.to_owned()))
}

async fn crowd(
    server: &Server,
    from: Client,
    targets: impl Iterator<Item = String>,
) -> Vec<Socket> {
    let mut sockets = Vec::new();
    for targets in targets.collect::<Vec<_>>().chunks(50) {
        let admitted = join_all(targets.iter().map(|target| watch(server, from, target))).await;
        sockets.extend(admitted.into_iter().map(Result::unwrap));
    }
    sockets
}

fn plain(count: usize) -> impl Iterator<Item = String> {
    std::iter::repeat_n(STREAM.to_owned(), count)
}

fn different(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|number| format!("{STREAM}?limit={}&delay={}", 1 + number % 50, number / 50))
}

/// Asks each stream for a pong, and returns the reasons of those that say `bye` instead.
async fn byes(sockets: &mut Vec<Socket>) -> Vec<String> {
    let mut reasons = Vec::new();
    for mut socket in std::mem::take(sockets) {
        socket.try_send(&masked(0x89, b"there?")).await.ok();
        loop {
            let (kind, payload) = socket.frame().await;
            if kind == 0x8A {
                sockets.push(socket);
                break;
            }
            if payload.starts_with(br#"{"type":"bye""#) {
                reasons.push(
                    serde_json::from_slice::<Value>(&payload).unwrap()["reason"]
                        .as_str()
                        .unwrap()
                        .into(),
                );
                break;
            }
        }
    }
    reasons
}

async fn shed_level(server: &Server) -> String {
    let metrics = String::from_utf8(get(server.admin, "/metrics").await.body).unwrap();
    metrics
        .lines()
        .find_map(|line| line.strip_prefix("grandstand_shed_level "))
        .unwrap()
        .to_owned()
}

/// With thousands of views, a debug build on a busy machine would shed newcomers for its own slow sweeps.
async fn turn_shedding_off(server: &Server) {
    let order = from_admin("/admin/shed", r#"{"level":0}"#);
    let request = [b"PUT", order.strip_prefix(b"POST").unwrap()].concat();
    assert_eq!(exchange(server.admin, &request).await.status, 200);
}

#[tokio::test]
async fn the_address_with_most_views_gives_one_up_but_not_one_that_others_watch() {
    for (greedy, other) in [
        (Client::Internet(1), Client::Internet(2)),
        (Client::Private(2), Client::Private(3)),
    ] {
        let server = Server::start(BEHIND_A_PROXY).await;
        turn_shedding_off(&server).await;
        let mut hoard = crowd(&server, greedy, different(2000)).await;
        let mut others = crowd(&server, other, different(2000).skip(1997)).await;
        let new_view = |delay| format!("{STREAM}?limit=99&delay={delay}");
        assert_eq!(
            watch(&server, greedy, &new_view(0)).await.err().unwrap(),
            "too_many_views"
        );

        others.extend(crowd(&server, other, (1..=5).map(new_view)).await);
        assert_eq!(
            watch(&server, greedy, &new_view(0)).await.err().unwrap(),
            "too_many_views"
        );
        assert_eq!(byes(&mut hoard).await, ["too_many_views"; 5]);
        assert!(byes(&mut others).await.is_empty());
    }
}

#[tokio::test]
async fn a_venue_may_fill_a_gateway_and_two_crowds_then_share_it_without_taking_turns() {
    for (venue, other) in [
        (Client::Internet(1), Client::Internet(2)),
        (Client::Private(2), Client::Private(3)),
    ] {
        let server = Server::start(&format!("{BEHIND_A_PROXY}\n[limits]\nviewers = 200")).await;
        let mut first = crowd(&server, venue, plain(200)).await;
        let mut second = crowd(&server, other, plain(1)).await;
        eventually("newcomers are shed", async || {
            shed_level(&server).await == "2"
        })
        .await;
        for _ in 1..100 {
            second.push(watch(&server, other, STREAM).await.unwrap());
        }
        assert_eq!(byes(&mut first).await, ["full"; 100]);

        // Both go on trying for long enough that the gateway counts them again.
        for from in [venue, other].repeat(30) {
            assert_eq!(watch(&server, from, STREAM).await.err().unwrap(), "full");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        assert!(byes(&mut first).await.is_empty() && byes(&mut second).await.is_empty());
    }
}

#[tokio::test]
async fn the_audience_of_an_unlisted_private_proxy_does_not_give_way_to_an_outsider() {
    let server = Server::start(&format!("{BEHIND_A_PROXY}\n[limits]\nviewers = 50")).await;
    let mut audience = crowd(&server, Client::Private(2), plain(50)).await;
    assert_eq!(
        watch(&server, Client::Internet(1), STREAM)
            .await
            .err()
            .unwrap(),
        "full"
    );
    assert!(byes(&mut audience).await.is_empty());
}

#[tokio::test]
async fn a_client_that_fills_a_gateway_and_leaves_does_not_keep_it_shut() {
    let server = Server::start(&format!("{BEHIND_A_PROXY}\n[limits]\nviewers = 50")).await;
    let hoard = crowd(&server, Client::Internet(1), plain(50)).await;
    eventually("newcomers are shed", async || {
        shed_level(&server).await == "2"
    })
    .await;
    drop(hoard);
    let newcomer = async || watch(&server, Client::Internet(2), STREAM).await.is_ok();
    eventually("a newcomer is let in", newcomer).await;
    assert_eq!(
        shed_level(&server).await,
        "2",
        "the newcomer had to wait for the level to go off"
    );
}

#[tokio::test]
async fn ten_thousand_viewers_of_eight_boards_each_pick_a_delay() {
    let boards: String = (0..8)
        .map(|number| format!("[[board]]\nid = 'cup/b{number}'\n"))
        .collect();
    let server = Server::start(&boards).await;
    for number in 0..8 {
        server.has_published(&format!("cup/modes/b{number}")).await;
    }
    turn_shedding_off(&server).await;

    let target = |number| {
        format!(
            "/v2/boards/cup/b{}/current?delay={}",
            number % 8,
            1 + number / 8 % 300
        )
    };
    assert_eq!(
        crowd(&server, Client::Private(1), (0..10_000).map(target))
            .await
            .len(),
        10_000
    );
}
