//! The manual's own examples, run as they stand.

use std::process::Command;

use crate::support::*;

/// The `number`th block of code in that language.
pub fn example(page: &str, language: &str, number: usize) -> String {
    page.split(&format!("```{language}\n"))
        .nth(number)
        .unwrap()
        .split("```")
        .next()
        .unwrap()
        .to_owned()
}

#[cfg_attr(
    not(feature = "redis-tests"),
    ignore = "needs servers that tests/run installs"
)]
#[tokio::test(flavor = "multi_thread")]
async fn from_init_to_a_ban_with_only_the_manual() {
    let (results, rulings) = (
        include_str!("../../docs/leaderboard.md"),
        include_str!("../../docs/rulings.md"),
    );
    let (folder, [port, admin_port]) = (tempfile::tempdir().unwrap(), [free_port(), free_port()]);
    said(grandstand(&["init"]).current_dir(&folder).output().unwrap()).unwrap();
    let file = folder.path().join("grandstand.toml");
    let text = std::fs::read_to_string(&file)
        .unwrap()
        .replace(":8080", &format!(":{port}"))
        .replace(":8081", &format!(":{admin_port}"));
    std::fs::write(&file, &text).unwrap();
    std::fs::write(
        folder.path().join("results.csv"),
        example(results, "csv", 1),
    )
    .unwrap();
    let settings: toml::Table = text.parse().unwrap();
    let (key_id, secret) = settings["signing_keys"]
        .as_table()
        .unwrap()
        .iter()
        .next()
        .unwrap();
    let mut server = Process::start(grandstand(&["serve"]).current_dir(&folder));
    let viewer = Spectator::connect(&format!(
        "ws://{}/v2/boards/game/mode/current",
        server.address()
    ))
    .await;

    let run = |program, script: String| {
        let mut command = Command::new(program);
        command
            .args([
                "-c",
                &script.replace(
                    "grandstand ",
                    concat!(env!("CARGO_BIN_EXE_grandstand"), " "),
                ),
            ])
            .current_dir(&folder);
        command
            .env("KEY_ID", key_id)
            .env("SECRET", secret.as_str().unwrap())
            .env("ADMIN_TOKEN", settings["admin_token"].as_str().unwrap());
        said(
            command
                .env("SITE", format!("http://127.0.0.1:{port}"))
                .env("ADMIN", format!("http://127.0.0.1:{admin_port}"))
                .output()
                .unwrap(),
        )
        .unwrap()
    };
    assert!(run("sh", example(results, "sh", 2)).contains("RANKED"));
    assert_eq!(
        run("python3", example(results, "python", 1)),
        example(results, "json", 1)
    );
    run("sh", example(results, "sh", 3));
    assert!(run("sh", example(rulings, "sh", 1)).contains("\"items\":[]"));
    assert_eq!(
        run("sh", example(rulings, "sh", 2)),
        example(rulings, "json", 1).trim()
    );
    viewer
        .shows(&[("p1".into(), 1400.0), ("p3".into(), 900.0)])
        .await;
    let file = grandstand::cli::config::File::parse(&example(rulings, "toml", 1)).unwrap();
    grandstand::board::Definition::new(file.board[0].clone()).unwrap();
}

#[cfg_attr(
    not(feature = "redis-tests"),
    ignore = "needs servers that tests/run installs"
)]
#[tokio::test(flavor = "multi_thread")]
async fn the_documented_acl_is_enough_for_rankings_on_a_cluster() {
    let (postgres, redis) = (
        Postgres::start(),
        Redis::start("cluster-enabled yes\ncluster-announce-ip 127.0.0.1"),
    );
    redis.run("CLUSTER ADDSLOTSRANGE 0 16383");
    eventually("the Cluster is up", async || {
        redis.ask::<String>("CLUSTER INFO").contains("state:ok")
    })
    .await;
    let acl = include_str!("../../docs/redis.md")
        .lines()
        .filter(|line| line.starts_with("ACL SETUSER"));
    acl.for_each(|line| redis.run(&line.replace(">PASSWORD", ">hunter2")));
    let start = |role: &str, user: &str| {
        let url = redis
            .url()
            .replace("://", &format!("://grandstand-{user}:hunter2@"));
        let settings = format!(
            "canary = ['http://127.0.0.1:1']\n[signing_keys]\nk1 = '{SECRET}'\n[[board]]\nid = 'g1/m03'\nties = 'shared'"
        );
        Service::start(
            &format!(
                "--roles {role} --tick 100ms --redis {url} --postgres {}",
                postgres.url()
            ),
            &settings,
        )
    };
    let (api, gateway) = (
        start("publisher,api", "publisher"),
        start("gateway", "gateway"),
    );
    for score in [1, 2] {
        let answers = try_send(
            api.address,
            &(0..120)
                .map(|player| result(score, player, score))
                .collect(),
        )
        .await
        .unwrap()
        .2;
        assert_eq!(answers[119]["rank"], 120);
    }
    let around = format!("{SEASON}/players/119/around");
    eventually("a rank is read", async || {
        gateway.get(&around).await.json()["me"]["place"] == 1
    })
    .await;
    assert_eq!(redis.ask::<Vec<redis::Value>>("ACL LOG"), []);
}
