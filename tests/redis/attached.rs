//! What viewers and readers get from a game's own sorted set.

use std::{collections::HashSet, time::Duration};

use grandstand::frame::{Frame, State};
use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};

use crate::support::*;

fn ranks(entries: &Value) -> Vec<u64> {
    entries
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| entry["rank"].as_u64().unwrap())
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn one_command_makes_a_set_live_and_writes_only_expiring_keys_under_its_prefix() {
    let redis = Redis::start("");
    redis.run("ZADD secret 1 a");
    let service = Service::start(
        &format!(
            "--redis {} --zset g1/m03={KEY} --key-prefix live:",
            redis.url()
        ),
        "",
    );
    let viewer = service.spectator("g1/m03/current").await;
    viewer.shows(&[]).await;
    service.logs("the key \"lb:key\" does not exist").await;

    redis.run(&format!(
        "ZADD {KEY} 0.30000000000000004 a -1e300 b 9007199254740991 c 9007199254740990 d"
    ));
    let truth = redis.ask::<Vec<_>>(&format!("ZREVRANGE {KEY} 0 -1 WITHSCORES"));
    viewer.shows(&truth).await;
    redis.run(&format!("DEL {KEY}"));
    viewer.shows(&[]).await;

    assert_eq!(
        service.get("/v2/boards").await.json(),
        json!({"boards": [{"id": "g1/m03", "title": "g1/m03", "seasons": ["all"]}]})
    );
    assert_eq!(
        service.get("/v2/boards/g1/secret/current").await.status,
        404
    );
    for key in redis
        .ask::<Vec<String>>("KEYS *")
        .iter()
        .filter(|key| *key != "secret")
    {
        assert!(
            key.starts_with("live:")
                && (1..=900).contains(&redis.ask::<i64>(&format!("TTL {key}"))),
            "{key}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn packed_scores_names_and_labels_are_shown_and_the_rest_of_a_profile_is_not() {
    let redis = Redis::start("");
    redis.run(&format!(
        "ZADD {KEY} 834569999999 a 834560000001 b 900000000000 c"
    ));
    redis.run(r#"HSET who a Orca b {"name":"Kite","team":"Blue","email":"private"}"#);
    let service = Service::whole(
        &redis.url(),
        "order = 'asc'\nties = 'shared'\nnames = 'who'\nscore_divisor = 10_000_000",
    );
    let expected = json!([
        {"rank": 1, "place": 1, "player_id": "b", "name": "Kite", "score": 83456, "meta": {"team": "Blue"}},
        {"rank": 2, "place": 1, "player_id": "a", "name": "Orca", "score": 83456, "tied": true},
        {"rank": 3, "place": 3, "player_id": "c", "score": 90000},
    ]);
    assert_eq!(
        service.get(&format!("{SEASON}/top")).await.json()["entries"],
        expected
    );
    assert_eq!(
        service
            .get(&format!("{SEASON}/players/a/around"))
            .await
            .json()["entries"],
        expected
    );

    let viewer = service.spectator("g1/m03/all").await;
    redis.run("HSET who c Renamed");
    viewer
        .until("the name changes", |board| {
            board.entries[2].row.name.as_deref() == Some("Renamed")
        })
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn odd_members_and_infinite_scores_break_no_frame_and_merge_no_players() {
    let redis = Redis::start("");
    let huge = |last: u8| [vec![b'x'; 1 << 20], vec![last]].concat();
    let members = [
        b"\xFF".to_vec(),
        b"\xFE".to_vec(),
        "\u{FFFD}".into(),
        b"~b64:_w".to_vec(),
        vec![],
        b"a/b?\"\r\n\0".to_vec(),
        huge(1),
        huge(2),
    ];
    for (member, score) in members
        .iter()
        .zip(["inf", "inf", "3", "2", "1", "0", "-1", "-inf"])
    {
        redis.send(redis::cmd("ZADD").arg(KEY).arg(score).arg(member));
    }
    let service = Service::whole(&redis.url(), "");
    let board = service.spectator("g1/m03/current").await.boards().remove(0);
    assert_eq!(
        board
            .entries
            .iter()
            .map(|entry| &entry.row.player_id)
            .collect::<HashSet<_>>()
            .len(),
        8
    );
    assert!(Frame::Full(board.clone()).to_json().len() < 1500);

    let top = service.get(&format!("{SEASON}/top")).await.json();
    assert_eq!(
        [0, 5, 7].map(|at| top["entries"][at]["score"].clone()),
        [Value::Null, json!(0), Value::Null]
    );
    for entry in &board.entries[..6] {
        let id = percent_encoding::utf8_percent_encode(
            &entry.row.player_id,
            percent_encoding::NON_ALPHANUMERIC,
        );
        assert_eq!(
            service
                .get(&format!("{SEASON}/players/{id}/rank"))
                .await
                .json()["rank"],
            entry.rank,
            "{id}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn pages_ranks_and_surroundings_reach_below_the_top_100() {
    let redis = Redis::start("");
    redis.run(&(1..=250).fold(format!("ZADD {KEY}"), |line, rank| {
        format!("{line} {} p{rank}", 1000 - rank)
    }));
    let service = Service::whole(&redis.url(), "");
    let get = async |path: &str| service.get(&format!("{SEASON}/{path}")).await;

    assert_eq!(
        ranks(&get("top?offset=98&limit=4").await.json()["entries"]),
        [99, 100, 101, 102]
    );
    assert_eq!(
        ranks(&get("top?offset=248").await.json()["entries"]),
        [249, 250]
    );
    assert_eq!(
        ranks(&get("top?offset=4000000000").await.json()["entries"]),
        [0; 0]
    );
    for (player, expected) in [(1, 1..=3), (2, 1..=4), (100, 98..=102), (250, 248..=250)] {
        let around = get(&format!("players/p{player}/around?radius=2"))
            .await
            .json();
        assert_eq!(
            (ranks(&around["entries"]), &around["me"]["rank"]),
            (expected.collect(), &json!(player))
        );
    }
    let rank = get("players/p200/rank").await.json();
    let expected = json!({
        "season": "all", "version": get("top").await.json()["version"], "as_of": rank["as_of"].as_u64().unwrap(), "state": "live",
        "precision": "exact", "rank": 200, "player_id": "p200", "score": 800, "total_players": 250,
    });
    assert_eq!(rank, expected);
    for (path, status, cause) in [
        (
            "players/nobody/rank",
            404,
            "\"nobody\" is not on this board",
        ),
        ("players/p1/around?radius=11", 400, "radius must be"),
        ("players/p1/rank?delay=5", 400, "unknown query parameter"),
    ] {
        let response = get(path).await;
        assert!(
            response.status == status
                && response.json()["detail"].as_str().unwrap().contains(cause),
            "{path}"
        );
    }
    eventually("a delayed page cannot come from the live set", async || {
        get("top?offset=100&delay=1").await.status == 400
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_of_the_wrong_type_is_named_and_stalls_no_other_board() {
    let redis = Redis::start("");
    redis.run("SET text 1");
    let flags = format!("--redis {} --tick 100ms --zset g1/broken=text", redis.url());
    assert!(startup_error(&flags).contains(
        "board g1/broken: the key \"text\" is of the wrong type: it is not a sorted set"
    ));

    let service = Service::start(&format!("{flags} --zset g1/m03={KEY}"), "");
    let viewer = service.spectator("g1/m03/current").await;
    viewer.shows(&redis.crown("a")).await;
    assert_eq!(
        service
            .get("/v2/games/g1/modes/broken/seasons/all/top")
            .await
            .status,
        503
    );
    assert_eq!(service.log().matches("wrong type").count(), 1);

    redis.run(&format!("SET {KEY} 1"));
    assert_eq!(
        scores(
            &viewer
                .until("it is stale", |board| board.state == State::Stale)
                .await
        )[0]
        .0,
        "a"
    );
    let refused = service.get(&format!("{SEASON}/players/a/rank")).await;
    assert!(refused.status == 503 && !refused.json().to_string().contains(KEY));
    redis.run(&format!("DEL {KEY} text"));
    viewer.shows(&[]).await;
    service
        .spectator("g1/broken/current")
        .await
        .shows(&[])
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn dated_keys_follow_the_users_format_and_past_days_stay_readable() {
    let redis = Redis::start("");
    let today = midday().date();
    let [yesterday, tomorrow] = [today - 1.day(), today + 1.day()];
    for (day, player) in [(yesterday, "old"), (today, "new"), (tomorrow, "early")] {
        redis.run(&format!(
            "ZADD lb:{{g1}}:{} 1 {player}",
            day.strftime("%d.%m.%Y")
        ));
    }
    let settings = format!(
        "zset = 'lb:{{g1}}:{{season}}'\nseasons = ['daily']\nseason_format = '%d.%m.%Y'\n{}",
        midday_timezone()
    );
    let service = Service::whole(&redis.url(), &settings);

    let board = service
        .spectator("g1/m03/current")
        .await
        .shows(&[("new".into(), 1.0)])
        .await;
    assert_eq!(board.board, format!("g1:m03:{today}"));
    let past = service
        .spectator(&format!("g1/m03/{yesterday}"))
        .await
        .boards()
        .remove(0);
    assert_eq!(
        (past.state, scores(&past)),
        (State::Final, vec![("old".into(), 1.0)])
    );
    let rank = service
        .get(&format!(
            "/v2/games/g1/modes/m03/seasons/{yesterday}/players/old/rank"
        ))
        .await
        .json();
    assert_eq!(
        (&rank["rank"], &rank["state"]),
        (&json!(1), &json!("final"))
    );
    assert_eq!(
        service
            .get(&format!("/v2/boards/g1/m03/{tomorrow}"))
            .await
            .status,
        404
    );
    assert_eq!(
        service.get("/v2/boards").await.json()["boards"][0]["seasons"][1],
        yesterday.to_string()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn current_rolls_over_on_the_same_connection_and_a_named_season_ends() {
    let (turn, (redis, _publisher, gateway, current, named)) = before_a_rollover(Duration::from_secs(3), async |turn| {
    let redis = Redis::start("");
    redis.run("ZADD lb:s1 1 first");
    redis.run("ZADD lb:s2 2 second");
    let settings = format!(
        "zset = 'lb:{{season}}'\nseasons = [{{ id = 's1', start = 2020-01-01T00:00:00Z, end = {turn} }},
            {{ id = 's2', start = {turn}, end = 2999-01-01T00:00:00Z }}]"
    );
    let publisher = Service::whole(&redis.url(), &settings);
    let gateway = Service::gateway(&redis.url());
    let current = gateway.spectator("g1/m03/current").await;
    let named = gateway.spectator("g1/m03/s1").await;
    (redis, publisher, gateway, current, named)
    }).await;

    current.shows(&[("second".into(), 2.0)]).await;
    let fulls = current
        .history()
        .into_iter()
        .filter(|(frame, _)| matches!(frame, Frame::Full(_)));
    assert_eq!(
        fulls.map(|(_, board)| board.board).collect::<Vec<_>>(),
        ["g1:m03:s1", "g1:m03:s2"]
    );
    for (season, expected) in [("current", vec![("first".into(), 1.0)]), ("s2", vec![])] {
        eventually(
            "a delayed viewer connects before its delay has passed the rollover",
            async || {
                let since_turn = || turn.duration_until(Timestamp::now()).as_secs();
                let delay = since_turn() + 2;
                let viewer = gateway
                    .spectator(&format!("g1/m03/{season}?delay={delay}"))
                    .await;
                let is_in_time = since_turn() < delay;
                if is_in_time {
                    assert_eq!(scores(&viewer.boards()[0]), expected, "{season}");
                }
                is_in_time
            },
        )
        .await;
    }

    redis.run("ZADD lb:s1 5 first");
    let ended = named
        .until("the late score shows", |board| {
            board.state == State::Final && scores(board)[0].1 == 5.0
        })
        .await;
    assert_eq!(ended.board, "g1:m03:s1");
}

#[tokio::test(flavor = "multi_thread")]
async fn sums_of_fractions_are_shown_and_tied_at_the_boards_decimals() {
    let redis = Redis::start("");
    (0..3).for_each(|_| redis.run(&format!("ZINCRBY {KEY} 10.1 summed")));
    redis.run(
        &(0..150).fold(format!("ZADD {KEY} 30.3 typed 30.36 above"), |line, at| {
            format!("{line} 99 p{at}")
        }),
    );
    let service = Service::whole(&redis.url(), "decimals = 1\nties = 'shared'");
    for (player, score, place) in [
        ("above", 30.4, 151),
        ("typed", 30.3, 152),
        ("summed", 30.3, 152),
    ] {
        let rank = service
            .get(&format!("{SEASON}/players/{player}/rank"))
            .await
            .json();
        assert_eq!(
            (rank["score"].as_f64(), rank["place"].as_u64()),
            (Some(score), Some(place)),
            "{player}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_manuals_recipes_show_each_way_of_storing_a_score() {
    let manual = std::fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/docs/configuration.md"
    ))
    .unwrap();
    let redis = Redis::start("");
    for (stores, best, second, shown) in [
        (
            "A time in seconds",
            "83.456",
            "90.5",
            "1. best 1:23.456\n2. second 1:30.500\n",
        ),
        (
            "Negated milliseconds",
            "-83456",
            "-90500",
            "1. best 1:23.456\n2. second 1:30.500\n",
        ),
        (
            "Hundredths",
            "12345",
            "7",
            "1. best 123.45\n2. second 0.07\n",
        ),
        (
            "`score * 10^7 + time`",
            "15009999999",
            "15000000000",
            "1. best 1,500\n2. second 1,500\n",
        ),
        (
            "`score * 10^10 - time`",
            "14998210000000",
            "14998209999999",
            "1. best 1,500\n2. second 1,500\n",
        ),
        (
            "Sums of fractions",
            "30.299999999999997",
            "2",
            "1. best 30.3\n2. second 2.0\n",
        ),
    ] {
        let row = manual
            .lines()
            .find(|line| line.starts_with(&format!("| {stores}")))
            .expect(stores);
        let settings: Vec<&str> = row
            .split('|')
            .nth(2)
            .unwrap()
            .split('`')
            .skip(1)
            .step_by(2)
            .collect();
        redis.run("FLUSHALL");
        redis.run(&format!("ZADD {KEY} {best} best {second} second"));
        let service = Service::whole(&redis.url(), &settings.join("\n"));
        assert_eq!(
            String::from_utf8(
                service
                    .get(&format!("{SEASON}/rows.txt?limit=2"))
                    .await
                    .body
            )
            .unwrap(),
            shown
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn of_a_member_that_is_a_record_only_the_name_and_the_allowed_labels_show() {
    let redis = Redis::start("");
    let long = format!(
        r#"{{"email":"secret@example.com","name":"Long","bio":"{}"}}"#,
        "x".repeat(300)
    );
    let orca = r#"{"name":"Orca","team":"Blue","email":"secret@example.com"}"#;
    let others = r#"3 ["Kite","secret@example.com"] 2 {"name":"Cut","email":"secret@exa 1 {TAG}Wren 0 [EU]Lark"#;
    redis.run(&format!("ZADD {KEY} 5 {orca} 4 {long} {others}"));
    let service = Service::whole(&redis.url(), "");
    let top = service.get(&format!("{SEASON}/top")).await.json();
    let rows = top["entries"].as_array().unwrap();
    assert_eq!(
        [&rows[0]["name"], &rows[0]["meta"]["team"], &rows[1]["name"]],
        ["Orca", "Blue", "Long"]
    );
    assert_eq!(
        [&rows[4]["player_id"], &rows[5]["player_id"]],
        ["{TAG}Wren", "[EU]Lark"]
    );

    let id = rows[0]["player_id"].as_str().unwrap();
    for path in [
        "top",
        "history",
        "rows.csv",
        &format!("players/{id}/around"),
        &format!("players?ids={id}"),
    ] {
        let text = String::from_utf8(service.get(&format!("{SEASON}/{path}")).await.body).unwrap();
        assert!(
            text.contains(id) && !text.contains("secret") && !text.contains("missing\":[\""),
            "{path}: {text}"
        );
    }
}
