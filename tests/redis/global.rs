//! Boards that are merged from regions, or span several sorted sets.

use std::{collections::HashSet, time::Instant};

use grandstand::frame::{Absence, FullFrame, State};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::{orders::Admin, support::*};

const REGIONS: [&str; 3] = ["eu", "us", "asia"];

/// All of the sets in one order: by score, by set, and then as each has them. A player is in it once.
fn union(redis: &Redis, keys: &[&str], is_ascending: bool) -> Vec<(String, f64)> {
    let command = if is_ascending { "ZRANGE" } else { "ZREVRANGE" };
    let mut all: Vec<(String, f64)> = keys
        .iter()
        .flat_map(|key| redis.ask::<Vec<_>>(&format!("{command} {key} 0 -1 WITHSCORES")))
        .collect();
    all.sort_by(|(_, a), (_, b)| {
        if is_ascending {
            a.total_cmp(b)
        } else {
            b.total_cmp(a)
        }
    });
    let mut seen = HashSet::new();
    all.retain(|(id, _)| seen.insert(id.clone()));
    all
}

fn fill(redis: &Redis, key: &str, members: impl Iterator<Item = (i64, String)>) {
    redis.run(&members.fold(format!("ZADD {key}"), |line, (score, id)| {
        format!("{line} {score} {id}")
    }));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_global_board_is_the_sorted_union_and_keeps_a_lost_regions_rows() {
    let (redis, ports, mut random) = (
        Redis::start(""),
        REGIONS.map(|_| free_port()),
        fastrand::Rng::with_seed(1),
    );
    let mut play = |region| {
        fill(
            &redis,
            region,
            (0..150).map(|_| (random.i64(0..60), format!("p{}", random.u32(..300)))),
        )
    };
    REGIONS.into_iter().for_each(&mut play);
    let region = |at: usize| {
        Service::start(
            &format!(
                "--source-redis {} --zset g/m={} --tick 100ms --listen 127.0.0.1:{}",
                redis.url(),
                REGIONS[at],
                ports[at]
            ),
            "",
        )
    };
    let mut regions = [0, 1, 2].map(region);
    let merge = [0, 1, 2]
        .map(|at| {
            format!(
                "{{ name = '{}', url = 'http://127.0.0.1:{}/watch/g/m?_=hush' }}",
                REGIONS[at], ports[at]
            )
        })
        .join(",");
    let publisher = || {
        Service::start(
            &format!("--roles publisher --redis {} --tick 100ms", redis.url()),
            &format!("[[board]]\nid = 'g1/m03'\nmerge = [{merge}]"),
        )
    };
    let (publishers, gateway) = ([publisher(), publisher()], Service::gateway(&redis.url()));
    let (viewer, truth) = (gateway.spectator("g1/m03/current").await, || {
        union(&redis, &REGIONS, false)[..100].to_vec()
    });
    viewer.shows(&truth()).await;
    assert_eq!(viewer.boards().len(), 1, "no part of it was shown first");
    REGIONS.into_iter().for_each(&mut play);
    let shown = viewer.shows(&truth()).await;
    let rank = gateway
        .get(&format!(
            "{SEASON}/players/{}/rank",
            shown.entries[99].row.player_id
        ))
        .await
        .json();
    assert_eq!(
        [&rank["rank"], &rank["total_players"]],
        [&json!(100), &Value::Null]
    );
    assert!(
        gateway
            .get(&format!("{SEASON}/players/nobody/rank"))
            .await
            .json()["detail"]
            .as_str()
            .unwrap()
            .contains("top 100")
    );

    regions[1].process.kill();
    let lacks_us = |board: &FullFrame| board.stale_regions == ["us"] && board.state == State::Live;
    assert_eq!(
        viewer.until("it is named", lacks_us).await.entries,
        shown.entries
    );
    assert_eq!(
        gateway.get(&format!("{SEASON}/top")).await.json()["stale_regions"],
        json!(["us"])
    );
    assert!(
        publishers
            .iter()
            .all(|publisher| publisher.log().contains("cannot merge")
                && !publisher.log().contains("hush"))
    );
    drop(publishers);
    let _successor = publisher();
    redis.run("ZADD asia 999 newcomer");
    let expected = truth();
    viewer
        .until("the others go on", |board| {
            lacks_us(board) && scores(board) == expected
        })
        .await;

    play("us");
    regions[1] = region(1);
    assert!(viewer.shows(&truth()).await.stale_regions.is_empty());
    let announced = redis
        .ask::<Vec<String>>("KEYS *boards:*")
        .into_iter()
        .map(|key| redis.ask::<String>(&format!("GET {key}")));
    assert!(!announced.collect::<String>().contains("hush"));
}

#[tokio::test(flavor = "multi_thread")]
async fn pseudonyms_cross_the_border_in_place_of_ids_and_a_region_in_another_order_is_left_out() {
    let (redis, [own, other]) = (Redis::start(""), [free_port(), free_port()]);
    [
        "ZADD eu 5 anna 3 bert",
        "ZADD us 7 anna 4 carl",
        "ZADD laps 1 x 2 y",
    ]
    .iter()
    .for_each(|line| redis.run(line));
    let region = |key, port| {
        let manual = include_str!("../../docs/global-boards.md")
            .split("```toml\n")
            .nth(2)
            .unwrap()
            .split("```")
            .next()
            .unwrap();
        let settings = manual.replace("8080", &format!("{port}"))
            + "[[board]]\nid = 'g/laps'\nzset = 'laps'\norder = 'asc'";
        Service::start(
            &format!(
                "--source-redis {} --zset game/mode={key} --tick 100ms --listen 127.0.0.1:{port}",
                redis.url()
            ),
            &settings,
        )
    };
    let regions = [region("eu", own), region("us", other)];
    let merge = [
        (own, "game/abroad"),
        (other, "game/abroad"),
        (own, "g/laps"),
    ]
    .map(|(port, id)| format!("'http://127.0.0.1:{port}/watch/{id}'"));
    let global = Service::start(
        "--tick 100ms",
        &format!("[[board]]\nid = 'g1/m03'\nmerge = [{}]", merge.join(",")),
    );
    let shown = global
        .spectator("g1/m03/current")
        .await
        .until("all are in", |board| {
            scores(board)
                .iter()
                .map(|(_, score)| *score)
                .eq([7.0, 4.0, 3.0])
        })
        .await;
    assert!(
        shown
            .entries
            .iter()
            .all(|entry| entry.row.player_id.len() == 20)
    );
    assert_eq!(shown.stale_regions, [format!("127.0.0.1:{own} (3)")]);
    global.logs("it has another order").await;

    drop(regions);
    redis.run("SET eu broken");
    let viewer = global.spectator("g1/m03/current").await;
    viewer
        .until("all are lost", |board| board.state == State::Stale)
        .await;
    let returns = || global.log().matches("the region is back").count();
    let returns_before = returns();
    // The relay comes back with no rows, because it cannot read its own region.
    let relay = region("eu", own);
    eventually("the global board hears the relay", async || {
        returns() > returns_before
    })
    .await;
    let relayed = relay
        .spectator("game/abroad/current")
        .await
        .boards()
        .remove(0);
    assert_eq!((relayed.state, relayed.entries.len()), (State::Stale, 0));
    let heard_ms = grandstand::gateway::clock::unix_ms();
    let top = async || global.get(&format!("{SEASON}/top")).await.json();
    eventually("a later tick is published", async || {
        top().await["as_of"].as_u64().unwrap() > heard_ms + 100
    })
    .await;
    assert_eq!(
        global.spectator("g1/m03/current").await.boards()[0].entries,
        shown.entries
    );
}

/// A region with a board of results, `g1/m03`, and the same board under pseudonyms, `g1/abroad`.
struct Region {
    service: Service,
    admin: Admin,
}

impl Region {
    /// The players have scores of 9, 8, 7 and so on.
    async fn start(players: &[(&str, &str)]) -> Self {
        let admin = Admin::new();
        let port = free_port();
        let secret = "a-secret-that-is-longer-than-32-characters";
        let settings = format!(
            "pseudonym_secret = '{secret}'\n[signing_keys]\nk = '{secret}'\n[[board]]\nid = 'g1/m03'\n\
            [[board]]\nid = 'g1/abroad'\nmerge = ['http://127.0.0.1:{port}/watch/g1/m03']\npseudonyms = true"
        );
        let service = admin.start_with(&format!("--listen 127.0.0.1:{port}"), &settings);
        let region = Self { service, admin };
        for (&(id, name), score) in players.iter().zip((0..10).rev()) {
            region.enter(id, name, score).await;
        }
        region
    }

    async fn enter(&self, id: &str, name: &str, score: i32) {
        let result = json!({ "match_id": "1", "player_id": id, "name": name, "score": score });
        self.admin
            .rule(json!({ "action": "enter", "results": [result] }))
            .await;
    }

    async fn rule(&self, action: &str, id: &str) {
        self.admin
            .rule(json!({ "action": action, "player_id": id }))
            .await;
    }

    async fn rename(&self, id: &str, name: &str) {
        self.admin
            .rule(json!({ "action": "rename", "player_id": id, "name": name }))
            .await;
    }
}

fn merging(port: u16, board: &str) -> String {
    format!("[[board]]\nid = 'g1/m03'\nmerge = ['http://127.0.0.1:{port}/watch/{board}']\n")
}

fn names(board: &FullFrame) -> Vec<&str> {
    board
        .entries
        .iter()
        .map(|entry| entry.row.shown_name())
        .collect()
}

async fn text(service: &Service, path: &str) -> String {
    String::from_utf8(service.get(&format!("{SEASON}/{path}")).await.body).unwrap()
}

/// A stretch of a merged board's past, which a test can go back to however long it has taken since.
struct Past<'a> {
    gateway: &'a Service,
    ended_at: Instant,
    /// A board with a later version than this is not from that stretch.
    last_version: u64,
}

impl<'a> Past<'a> {
    /// Waits until the board has shown these names for 3 seconds.
    async fn showing(gateway: &'a Service, expected: &[&str]) -> Self {
        let viewer = gateway.spectator("g1/m03/current?delay=3").await;
        viewer
            .until("the delay has passed", |board| names(board) == expected)
            .await;
        Self {
            gateway,
            ended_at: Instant::now(),
            last_version: grandstand::gateway::clock::unix_ms() - 500,
        }
    }

    fn delay(&self) -> u64 {
        self.ended_at.elapsed().as_secs() + 2
    }

    async fn comes_to_show(&self, expected: &[&str]) {
        eventually(&format!("a delayed poll shows {expected:?}"), async || {
            let top = self
                .gateway
                .get(&format!("{SEASON}/top?delay={}", self.delay()))
                .await
                .json();
            let entries = top["entries"].as_array().into_iter().flatten();
            top["version"]
                .as_u64()
                .is_some_and(|version| version <= self.last_version)
                && entries.map(|entry| &entry["name"]).eq(expected)
        })
        .await;
    }
}

const PLAYERS: [(&str, &str); 4] = [
    ("cheat", "Cheat"),
    ("rude", "Slur"),
    ("gone", "Private"),
    ("fair", "Fair"),
];

async fn assert_rulings_reach_the_past(region_board: &str, more_settings: &str) {
    let region = Region::start(&PLAYERS).await;
    let settings = format!(
        "pseudonym_secret = 'another-secret-that-is-longer-than-32-characters'\n{}{more_settings}",
        merging(region.service.address.port(), region_board)
    );
    let admin = Admin::new();
    let global = admin.start_with("", &settings);
    let before = PLAYERS.map(|(_, name)| name);
    let live = global.spectator("g1/m03/current").await;
    let board = live
        .until("all are there", |board| names(board) == before)
        .await;
    let ids: Vec<String> = scores(&board).into_iter().map(|(id, _)| id).collect();
    let pinned = global
        .spectator(&format!("g1/m03/current?delay=3&player={}", ids[3]))
        .await;
    pinned.until_rank(4).await;
    let past = Past::showing(&global, &before).await;

    // A view that has this player is no longer from before the rulings.
    region.enter("newer", "Newer", 1).await;
    region.rule("ban", "cheat").await;
    region.rename("rude", "Polite").await;
    region.rule("erase", "gone").await;
    past.comes_to_show(&["Polite", "Fair"]).await;

    // On a busy machine a viewer can take so long to connect that it misses that stretch of the past.
    eventually("a delayed viewer is shown that stretch", async || {
        let stream = format!("g1/m03/current?delay={}&player={}", past.delay(), ids[3]);
        let viewer = global.spectator(&stream).await;
        let around = viewer
            .until_around("the pin shows", |around| around.me.is_ok())
            .await;
        let pinned_names: Vec<_> = around
            .entries
            .iter()
            .map(|entry| entry.row.shown_name())
            .collect();
        let is_from_then = viewer
            .boards()
            .iter()
            .all(|board| board.version.0 <= past.last_version);
        if is_from_then {
            assert_eq!(names(&viewer.boards()[0]), ["Polite", "Fair"]);
            assert_eq!(pinned_names, ["Polite", "Fair"]);
        }
        is_from_then
    })
    .await;
    eventually("the live board has the rulings", async || {
        names(live.boards().last().unwrap()) == ["Polite", "Fair", "Newer"]
    })
    .await;
    for path in ["history", "recent-players"] {
        eventually(&format!("{path} has no trace of them"), async || {
            let answer = text(&global, path).await;
            answer.contains(&ids[1])
                && [&ids[0], "Cheat", "Slur", &ids[2], "Private"]
                    .iter()
                    .all(|word| !answer.contains(word))
        })
        .await;
    }

    // What the region says to anyone has only those who are still there.
    let listed = region
        .service
        .get(&format!("{SEASON}/recent-players"))
        .await
        .json();
    let listed = listed["players"].as_object().unwrap();
    assert_eq!(listed.keys().collect::<Vec<_>>(), ["fair", "newer", "rude"]);
    assert_eq!(listed["rude"]["names"], json!(["Polite"]));

    // The region still lists a player whom the merged board bans itself, which must not lift that ban.
    admin
        .rule(json!({ "action": "ban", "player_id": ids[3] }))
        .await;
    past.comes_to_show(&["Polite"]).await;
    region.rule("unban", "cheat").await;
    past.comes_to_show(&["Cheat", "Polite"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_regions_rulings_reach_the_merged_boards_past() {
    tokio::join!(
        assert_rulings_reach_the_past("g1/m03", ""),
        assert_rulings_reach_the_past("g1/m03", "pseudonyms = true"),
        assert_rulings_reach_the_past("g1/abroad", ""),
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn rulings_that_the_merging_publisher_missed_reach_the_past_when_it_is_back() {
    let region = Region::start(&PLAYERS).await;
    let redis = Redis::start("");
    let network = Network::to(region.service.address.port()).await;
    let start_publisher = || {
        Service::start(
            &format!("--roles publisher --redis {} --tick 100ms", redis.url()),
            &format!(
                "pseudonym_secret = 'another-secret-that-is-longer-than-32-characters'\n{}pseudonyms = true",
                merging(network.port, "g1/m03")
            ),
        )
    };
    let publisher = start_publisher();
    let gateway = Service::gateway(&redis.url());
    let past = Past::showing(&gateway, &PLAYERS.map(|(_, name)| name)).await;

    drop(publisher);
    region.rule("erase", "gone").await;
    region.rename("rude", "Polite").await;
    let publisher = start_publisher();
    past.comes_to_show(&["Cheat", "Polite", "Fair"]).await;

    network.set_refusing(true);
    publisher.logs("cannot merge the region").await;
    region.rule("ban", "cheat").await;
    network.set_refusing(false);
    past.comes_to_show(&["Polite", "Fair"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_region_that_has_no_list_of_recent_players_is_merged_and_keeps_its_past() {
    let redis = Redis::start("");
    let region = Service::whole(&redis.url(), "");
    let truth = redis.crown("a");
    // This proxy passes streams on, and answers all else as a release without that read does.
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let address = region.address;
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(async move {
                let mut client = BufReader::new(client);
                if client.fill_buf().await?.starts_with(b"GET /v2/games/") {
                    return client
                        .write_all(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
                        .await;
                }
                let mut server = tokio::net::TcpStream::connect(address).await?;
                tokio::io::copy_bidirectional(&mut client, &mut server)
                    .await
                    .map(drop)
            });
        }
    });
    let global = Service::start("--tick 100ms", &merging(port, "g1/m03"));
    global
        .logs("it answers 404 Not Found to recent-players")
        .await;
    let delayed = global.spectator("g1/m03/current?delay=1").await;
    delayed.shows(&truth).await;
    delayed.shows(&redis.crown("b")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn around_me_follows_a_player_across_regions_as_far_as_the_top_100() {
    let redis = Redis::start("");
    // Rank n belongs to the player pn, and the regions take turns.
    for (key, first) in [("eu", 1), ("us", 2)] {
        fill(
            &redis,
            key,
            (first..=120)
                .step_by(2)
                .map(|rank| (-rank, format!("p{rank}"))),
        );
    }
    let regions = Service::start(
        &format!(
            "--source-redis {} --zset g/eu=eu --zset g/us=us --tick 100ms",
            redis.url()
        ),
        "",
    );
    let merge = ["eu", "us"].map(|name| {
        format!(
            "{{ name = '{name}', url = 'http://{}/watch/g/{name}' }}",
            regions.address
        )
    });
    let publisher = Service::start(
        &format!("--redis {} --tick 100ms", redis.url()),
        &format!("[[board]]\nid = 'g1/m03'\nmerge = [{}]", merge.join(",")),
    );
    // A gateway of its own hears no region, and has only the frame log.
    let gateway = Service::gateway(&redis.url());
    let stream = "g1/m03/current?limit=3&player=p50&radius=1";
    let viewers = [
        publisher.spectator(stream).await,
        gateway.spectator(stream).await,
    ];
    for (score, rank, expected) in [
        ("-50", 50, "p49 eu, p50 us, p51 eu"),
        ("-20.5", 21, "p20 us, p50 us, p21 eu"),
        ("-100.5", 100, "p100 us, p50 us"),
        ("0", 1, "p50 us, p1 eu"),
    ] {
        redis.run(&format!("ZADD us {score} p50"));
        for viewer in &viewers {
            let around = viewer.until_rank(rank).await;
            let rows: Vec<_> = around
                .entries
                .iter()
                .map(|entry| format!("{} {}", entry.row.player_id, entry.row.meta["region"]))
                .collect();
            assert_eq!(rows.join(", "), expected);
        }
    }
    redis.run("ZADD us -110.5 p50");
    for viewer in &viewers {
        viewer
            .until_around("the player has left the top", |around| {
                around.me == Err(Absence::NotFound)
            })
            .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn shards_read_as_one_set_at_every_depth() {
    let (redis, keys, mut random) = (
        Redis::start(""),
        ["even", "tied", "high", "none"],
        fastrand::Rng::with_seed(2),
    );
    for (key, count, scores) in [
        ("even", 2000, 0..500),
        ("tied", 900, 200..202),
        ("high", 300, 450..900),
    ] {
        fill(
            &redis,
            key,
            (0..count).map(|number| (random.i64(scores.clone()), format!("{key}{number}"))),
        );
    }
    redis.run("ZADD tied inf endless");
    for order in ["desc", "asc"] {
        let service = Service::start(
            &format!("--source-redis {} --tick 100ms", redis.url()),
            &format!(
                "[[board]]\nid = 'g1/m03'\nzset = {keys:?}\norder = '{order}'\nties = 'shared'"
            ),
        );
        let truth = union(&redis, &keys, order == "asc");
        service
            .spectator("g1/m03/current")
            .await
            .shows(&truth[..100])
            .await;
        let place = |at: usize| {
            truth
                .iter()
                .position(|(_, score)| *score == truth[at].1)
                .unwrap()
                + 1
        };
        let (row, brief) = (
            |at: usize| json!([at + 1, place(at), truth[at].0]),
            |entry: &Value| json!([entry["rank"], entry["place"], entry["player_id"]]),
        );
        let entries = async |path: String| {
            service.get(&format!("{SEASON}/{path}")).await.json()["entries"]
                .as_array()
                .unwrap()
                .iter()
                .map(brief)
                .collect::<Vec<_>>()
        };
        let depths: Vec<usize> = (99..truth.len())
            .step_by(157)
            .chain([256, 257, truth.len() - 1])
            .collect();
        for &at in &depths {
            let expected: Vec<_> = (at - 2..truth.len().min(at + 3)).map(row).collect();
            assert_eq!(
                entries(format!("players/{}/around?radius=2", truth[at].0)).await,
                expected
            );
            assert_eq!(
                entries(format!("top?offset={}&limit=5", at - 2)).await,
                expected
            );
        }
        assert_eq!(entries("top?offset=9000".into()).await, [] as [Value; 0]);
        let ids: Vec<&str> = [3000, 7, 1500].map(|at| truth[at].0.as_str()).into();
        assert_eq!(
            entries(format!("players?ids={}", ids.join(","))).await,
            [7, 1500, 3000].map(row)
        );
        assert_eq!(
            service
                .get(&format!("{SEASON}/players/{}/rank", ids[0]))
                .await
                .json()["total_players"],
            truth.len()
        );
    }
}
