use crate::{
    Process,
    common::{Socket, eventually, free_port},
    demo, grandstand,
};

fn failure(arguments: &[&str]) -> String {
    let output = grandstand(arguments).output().unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn watch_follows_the_link_that_the_demo_prints() {
    let (_demo, address) = demo("20ms");
    let mut watch = Process::start(&mut grandstand(&[
        "watch",
        &format!("http://{address}/watch/demo/finals?limit=5"),
    ]));
    watch.line_with("World Final  [live]");
    assert!(watch.line_with("  5  ").contains(','));
    watch.line_with("▲");
}

#[test]
fn watch_ends_quietly_when_its_reader_has_seen_enough() {
    let (_demo, address) = demo("20ms");
    let url = format!("http://{address}/v2/boards/demo/finals/all");
    let mut watch = grandstand(&["watch", &url])
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    drop(watch.stdout.take());
    assert!(watch.wait().unwrap().success());
}

#[test]
fn mistakes_are_named() {
    let (_demo, address) = demo("1s");
    for (arguments, cause) in [
        (
            &["watch", &format!("ws://{address}/v2/boards/demo/nope/all")][..],
            "there is no board demo/nope",
        ),
        (
            &["watch", &format!("http://{address}/")],
            "expected a board's page",
        ),
        (
            &["demo", "--listen", &address.to_string()],
            "set another with --listen",
        ),
        (&["demo", "--tick", "5ms"], "from 20ms to 60s"),
    ] {
        let message = failure(arguments);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn init_writes_a_file_that_serve_finds_and_never_overwrites_one() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments: &[&str]| {
        let output = grandstand(arguments).current_dir(&folder).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert!(run(&["init"]).contains("grandstand serve --config grandstand.toml"));
    assert!(run(&["init"]).contains("grandstand.toml already exists"));
    assert!(
        run(&["serve", "--redis", "redis://host", "--zset", "game/mode="])
            .contains("board game/mode: set zset")
    );
}

#[test]
fn a_token_is_for_one_named_role_and_takes_its_other_options() {
    let folder = tempfile::tempdir().unwrap();
    let run = |words: &str| {
        grandstand(&words.split(' ').collect::<Vec<_>>())
            .current_dir(&folder)
            .output()
            .unwrap()
            .status
            .success()
    };
    assert!(run("init own.toml"));
    for (flags, works) in [
        ("--player p1", true),
        ("--overlay --expires 3days", true),
        ("--expires 1h", false),
        ("--overlay --player p1", false),
    ] {
        assert_eq!(
            run(&format!("token --config own.toml {flags}")),
            works,
            "{flags}"
        );
    }
}

#[tokio::test]
async fn a_process_without_redis_has_a_canary_too() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(
        folder.path().join("grandstand.toml"),
        "[[board]]\nid = 'g/m'",
    )
    .unwrap();
    let [site, admin] = [free_port(), free_port()].map(|port| format!("127.0.0.1:{port}"));
    let flags = [
        "serve",
        "--tick",
        "50ms",
        "--listen",
        &site,
        "--admin-listen",
        &admin,
        "--canary",
        &format!("http://{site}"),
    ];
    let mut serve = Process::start(grandstand(&flags).current_dir(&folder));
    serve.line_with("/watch/");
    // If no score came back, the delay would be 4 by now and would never fall.
    tokio::time::sleep(std::time::Duration::from_secs(4)).await;
    eventually(
        "the canary's delay is short, and both publishers are counted",
        async || {
            let answer = Socket::connect(admin.parse().unwrap())
                .await
                .request("/metrics", "")
                .await;
            let metrics = String::from_utf8(answer.body).unwrap();
            let delay = metrics
                .lines()
                .find(|line| line.starts_with("grandstand_canary_delay"))
                .and_then(|line| line.rsplit(' ').next()?.parse::<f64>().ok());
            delay.is_some_and(|delay| delay < 3.0) && metrics.contains("grandstand_publishers 2")
        },
    )
    .await;
}

#[test]
fn flags_beat_variables_which_beat_the_file_and_no_password_is_printed() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "redis = 'redis://:hunter2@127.0.0.1:1'").unwrap();
    let complaint = |variable: &str, flags: &[&str]| {
        let mut serve = grandstand(&["serve", "--listen", "127.0.0.1:0", "--zset", "a/b=key"]);
        let output = serve
            .args(flags)
            .env("GRANDSTAND_CONFIG", file.path())
            .env("GRANDSTAND_REDIS", variable)
            .env("GRANDSTAND_TICK", "")
            .output()
            .unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(!text.contains("hunter2"), "{text}");
        text
    };
    let variable = "redis://:hunter2@127.0.0.1:2";
    assert!(complaint("", &[]).contains("redis: cannot use Redis at 127.0.0.1:1:"));
    assert!(complaint(variable, &[]).contains("127.0.0.1:2:"));
    assert!(
        complaint(variable, &["--redis", "redis://:hunter2@127.0.0.1:3"]).contains("127.0.0.1:3:")
    );
    for misplaced in [
        &[variable][..],
        &["--zset", variable],
        &["--config", variable],
    ] {
        assert!(complaint("", misplaced).contains("redis://…@127.0.0.1:2"));
    }
    assert!(complaint(variable, &["--help"]).contains("GRANDSTAND_REDIS"));
}
