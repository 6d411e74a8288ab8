//! Tokens, shed levels, addresses and origins.

use std::num::NonZeroU32;

use grandstand::{
    api::Policy,
    board::Rules,
    cli::Setup,
    frame::Frame,
    gateway::{Limits, clock},
    token::{Holder, Role, issue},
};
use jsonwebtoken::{Algorithm, EncodingKey, Header};

use crate::support::*;

const SECRET: &str = "0123456789abcdef0123456789abcdef";
const PLAYERS: &str = "/v2/games/g1/modes/m03/seasons/current/players";

pub fn token(role: Role, subject: &str, lifetime_s: i64) -> String {
    issue(
        SECRET,
        Holder {
            role,
            subject: subject.into(),
        },
        (clock::unix_ms() / 1000).saturating_add_signed(lifetime_s),
    )
    .unwrap()
}

/// Players p1 to p150, in that order.
fn stage_with(limits: Limits, policy: Policy) -> Stage {
    let stage = Stage::custom(Rules::default(), |setup| Setup {
        limits,
        policy,
        ..setup
    });
    let ids: Vec<String> = (1..=150).map(|rank| format!("p{rank}")).collect();
    stage.set(
        &ids.iter()
            .zip(1..)
            .map(|(id, rank)| (id.as_str(), -rank))
            .collect::<Vec<_>>(),
    );
    stage
}

pub fn guarded_stage(limits: Limits) -> Stage {
    let mut policy = Policy::default();
    policy.token_keys.add_secret(SECRET).unwrap();
    stage_with(limits, policy)
}

async fn around(stage: &Stage, player: &str, token: &str) -> Response {
    stage
        .get(
            &format!("{PLAYERS}/{player}/around"),
            &format!("Authorization: Bearer {token}\r\n"),
        )
        .await
}

async fn first_frame(stage: &Stage, query: &str) -> Frame {
    Viewer::connect(stage, Transport::Ws, query)
        .await
        .next()
        .await
}

#[tokio::test]
async fn level_one_turns_personal_reads_off_for_viewers_and_keeps_a_players_own() {
    let stage = guarded_stage(limits());
    let (player, overlay) = (
        token(Role::Player, "p120", 60),
        token(Role::Overlay, "tower", 60),
    );
    let mut viewer = Viewer::connect(&stage, Transport::WsDeflate, "").await;
    let mut playing = Viewer::connect(&stage, Transport::Sse, &format!("?token={player}")).await;
    viewer
        .until(|board| board.around_me && board.entries.len() == 100)
        .await;

    stage.node.gateway.set_admin_level(Some(1));
    viewer.until(|board| !board.around_me).await;
    assert!(matches!(first_frame(&stage, "").await, Frame::Full(board) if !board.around_me));
    let shed = around(&stage, "p120", "").await;
    assert_eq!(
        (shed.status, shed.header("retry-after").is_some()),
        (503, true)
    );
    for (player_id, token, status) in [
        ("p1", "", 503),
        ("p120", &*player, 200),
        ("p121", &*player, 503),
        ("p121", &*overlay, 200),
        ("p121", &token(Role::Overlay, "tower", -1), 503),
        ("p120", &token(Role::Player, "p120", -1), 401),
        ("p120", &player[..player.len() - 4], 401),
    ] {
        assert_eq!(
            around(&stage, player_id, token).await.status,
            status,
            "{player_id} {token}"
        );
    }
    assert_eq!(
        stage
            .get(&format!("{PLAYERS}/p120/rank?token={player}"), "")
            .await
            .json()["rank"],
        120
    );
    assert_eq!(
        [
            stage.get(TOP_PATH, "").await.status,
            stage
                .get(&format!("{TOP_PATH}?offset=100"), "")
                .await
                .status
        ],
        [200, 503]
    );

    stage.set(&[("new", 1)]);
    let frames = playing
        .until(|board| {
            board
                .entries
                .first()
                .is_some_and(|first| &*first.row.player_id == "new")
        })
        .await;
    assert!(
        playing.board().around_me
            && !frames
                .iter()
                .any(|frame| matches!(frame, Frame::Status(status) if !status.around_me))
    );
    stage.node.gateway.set_admin_level(None);
    viewer.until(|board| board.around_me).await;
    assert_eq!(around(&stage, "p120", "").await.status, 200);
}

#[tokio::test]
async fn level_two_turns_newcomers_away_except_a_few_for_each_token_and_drops_nobody() {
    let stage = guarded_stage(Limits {
        custom_views: 1,
        ..limits()
    });
    let mut connected = Viewer::connect(&stage, Transport::Ws, "?limit=9").await;
    stage.node.gateway.set_admin_level(Some(2));
    let is_turned_away = async |query: &str| matches!(first_frame(&stage, query).await, Frame::Bye(bye) if bye.reason == "overloaded");
    assert!(
        is_turned_away("").await
            && is_turned_away(&format!("?token={}", token(Role::Overlay, "o", -1))).await
    );

    let query = format!("?limit=5&token={}", token(Role::Player, "p1", 60));
    let mut devices = Vec::new();
    for _ in 0..8 {
        devices.push(Viewer::connect(&stage, Transport::Ws, &query).await);
        assert!(matches!(
            devices.last_mut().unwrap().next().await,
            Frame::Full(_)
        ));
    }
    assert!(is_turned_away(&query).await);
    devices.pop();
    eventually("a place is free", async || !is_turned_away(&query).await).await;
    connected.until(|board| !board.around_me).await;
}

#[tokio::test]
async fn a_full_gateway_keeps_room_for_overlays_and_an_expired_one_goes_on_as_a_viewer() {
    let stage = guarded_stage(Limits {
        viewers: 1,
        ..limits()
    });
    let mut expired = Viewer::connect(
        &stage,
        Transport::Ws,
        &format!("?token={}", token(Role::Overlay, "o", -1)),
    )
    .await;
    assert!(matches!(expired.next().await, Frame::Full(_)));
    assert!(matches!(first_frame(&stage, "").await, Frame::Bye(_)));
    assert!(matches!(
        first_frame(&stage, &format!("?token={}", token(Role::Overlay, "o", 60))).await,
        Frame::Full(_)
    ));
    assert_eq!(
        stage.get(&format!("{STREAM}?token=a.b.c"), "").await.status,
        401
    );
}

#[tokio::test]
async fn a_token_has_its_own_rate_and_does_not_use_up_anothers() {
    let stage = guarded_stage(Limits {
        token_read_rate: NonZeroU32::MIN,
        ..limits()
    });
    let greedy = token(Role::Player, "p1", 60);
    eventually("it is limited", async || {
        around(&stage, "p1", &greedy).await.status == 429
    })
    .await;
    assert_eq!(
        around(&stage, "p2", &token(Role::Player, "p2", 60))
            .await
            .status,
        200
    );
}

#[tokio::test]
async fn a_studios_public_key_checks_its_tokens_and_is_no_secret() {
    for (kind, algorithm) in [
        (&rcgen::PKCS_ECDSA_P256_SHA256, Algorithm::ES256),
        (&rcgen::PKCS_ED25519, Algorithm::EdDSA),
        (&rcgen::PKCS_RSA_SHA256, Algorithm::RS256),
    ] {
        let pair = rcgen::KeyPair::generate_for(kind).unwrap();
        let mut policy = Policy::default();
        assert!(
            policy
                .token_keys
                .add_public_key(pair.serialize_pem().as_bytes())
                .is_err()
        );
        policy
            .token_keys
            .add_public_key(pair.public_key_pem().as_bytes())
            .unwrap();
        let stage = stage_with(limits(), policy);
        stage.node.gateway.set_admin_level(Some(1));

        let private = pair.serialize_pem().into_bytes();
        let key = match algorithm {
            Algorithm::ES256 => EncodingKey::from_ec_pem(&private),
            Algorithm::EdDSA => EncodingKey::from_ed_pem(&private),
            _ => EncodingKey::from_rsa_pem(&private),
        };
        let claims = serde_json::json!({"sub": "p120", "role": "player", "exp": clock::unix_ms() / 1000 + 60});
        let genuine =
            jsonwebtoken::encode(&Header::new(algorithm), &claims, &key.unwrap()).unwrap();
        assert_eq!(
            around(&stage, "p120", &genuine).await.status,
            200,
            "{algorithm:?}"
        );
        let forged = issue(
            &pair.public_key_pem(),
            Holder {
                role: Role::Player,
                subject: "p120".into(),
            },
            u64::MAX,
        )
        .unwrap();
        assert_eq!(around(&stage, "p120", &forged).await.status, 401);
    }
}

#[tokio::test]
async fn forwarded_addresses_are_limited_apart_only_behind_a_trusted_proxy() {
    for is_trusted in [true, false] {
        let (one, trusted_proxies) = (
            NonZeroU32::MIN,
            Vec::from_iter(is_trusted.then(|| "127.0.0.1/32".parse().unwrap())),
        );
        let exempt_addresses = vec!["198.51.100.0/24".parse().unwrap()];
        let limits = Limits {
            address_read_rate: one,
            address_connect_rate: one,
            exempt_addresses,
            ..limits()
        };
        let stage = stage_with(
            limits,
            Policy {
                trusted_proxies,
                ..Policy::default()
            },
        );
        let refusals = async |claimed: &str| {
            let (header, mut refused) = (format!("X-Forwarded-For: {claimed}\r\n"), [0, 0]);
            for _ in 0..30 {
                refused[0] += usize::from(
                    stage
                        .get(&format!("{PLAYERS}/p1/around"), &header)
                        .await
                        .status
                        == 429,
                );
                let mut socket = Socket::connect(stage.node.address).await;
                socket.request(STREAM, &format!("{UPGRADE}{header}")).await;
                refused[1] += usize::from(
                    socket
                        .frame()
                        .await
                        .1
                        .starts_with(br#"{"type":"bye","reason":"address_rate""#),
                );
            }
            refused.map(|count| count > 10)
        };
        assert_eq!(refusals("192.0.2.1").await, [true; 2]);
        assert_eq!(refusals("198.51.100.7").await, [!is_trusted; 2]);
    }
}

#[tokio::test]
async fn an_allow_list_refuses_other_origins_on_every_transport() {
    let allowed_origins = Some(vec!["https://studio.example".try_into().unwrap()]);
    let stage = stage_with(
        limits(),
        Policy {
            allowed_origins,
            ..Policy::default()
        },
    );
    for (target, headers) in [(TOP_PATH, ""), (STREAM, ""), (STREAM, UPGRADE)] {
        for (origin, is_allowed) in [
            ("https://studio.example", true),
            ("http://test", true),
            ("https://other.example", false),
            ("null", false),
        ] {
            let response = stage
                .get(target, &format!("{headers}Origin: {origin}\r\n"))
                .await;
            assert_eq!(response.status == 403, !is_allowed, "{target} {origin}");
        }
    }
    let response = stage
        .get(TOP_PATH, "Origin: https://studio.example\r\n")
        .await;
    assert_eq!(
        response.header("access-control-allow-origin"),
        Some("https://studio.example")
    );
    assert_eq!(stage.get(TOP_PATH, "").await.status, 200);
}

#[tokio::test]
async fn players_cannot_take_the_last_places_from_overlays() {
    let stage = guarded_stage(Limits {
        viewers: 0,
        streams: 4,
        ..limits()
    });
    let mut held = Vec::new();
    for (role, is_admitted) in [
        [(Role::Player, true); 3].as_slice(),
        &[(Role::Player, false), (Role::Overlay, true)],
    ]
    .concat()
    {
        held.push(
            Viewer::connect(
                &stage,
                Transport::Ws,
                &format!("?token={}", token(role, "same", 60)),
            )
            .await,
        );
        assert_eq!(
            matches!(held.last_mut().unwrap().next().await, Frame::Full(_)),
            is_admitted,
            "{role:?}"
        );
    }
}

#[tokio::test]
async fn a_crowd_that_is_turned_away_or_idle_does_not_close_a_players_connection() {
    let stage = guarded_stage(Limits {
        viewers: 0,
        sockets: 10,
        ..limits()
    });
    let own_rank = format!("{PLAYERS}/p1/rank?token={}", token(Role::Player, "p1", 60));
    let (mut player, mut slow_to_ask) = (
        Socket::connect(stage.node.address).await,
        Socket::connect(stage.node.address).await,
    );
    assert_eq!(player.request(&own_rank, "").await.status, 200);

    let mut crowd = Vec::new();
    for _ in 0..50 {
        let mut viewer = Viewer::connect(&stage, Transport::Ws, "").await;
        viewer.socket.rest().await.unwrap();
        crowd.push(viewer.socket);
    }
    assert_eq!(slow_to_ask.request("/healthz", "").await.status, 200);
    for _ in 0..50 {
        crowd.push(Socket::connect(stage.node.address).await);
    }
    assert_eq!(stage.get("/healthz", "").await.status, 200);
    assert_eq!(player.request(&own_rank, "").await.status, 200);
}
