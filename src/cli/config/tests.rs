use clap::Parser;

use super::*;
use crate::board::Calendar;

#[derive(Parser)]
struct Serve {
    #[command(flatten)]
    flags: Flags,
}

const BOARD: &str = "redis = 'redis://:hunter2@host'\n[[board]]\nid = 'g/m'\n";

fn config(flags: &str, file: &str) -> anyhow::Result<Config> {
    Config::merge(
        Serve::try_parse_from(["serve"].into_iter().chain(flags.split_whitespace()))?.flags,
        Settings {
            file: File::parse(file)?,
            folder: PathBuf::new(),
        },
    )
}

#[test]
fn flags_override_the_file_and_keep_the_rest_of_a_board() {
    let file = format!("tick = '2s'\nlisten = '0.0.0.0:1'\n{BOARD}title = 'Final'\nzset = 'old'");
    let config = config("--tick 50ms --zset g/m=new=key --zset a/b=other", &file).unwrap();
    assert_eq!((config.tick.as_millis(), config.listen[0].port()), (50, 1));
    let boards = config.boards.iter().map(|board| {
        (
            board.rules().title,
            board.settings().zset.as_ref().unwrap().keys().concat(),
        )
    });
    assert_eq!(
        boards.collect::<Vec<_>>(),
        [
            ("a/b".into(), "other".into()),
            ("Final".into(), "new=key".into())
        ]
    );
}

#[test]
fn a_publisher_does_not_take_the_gateways_port() {
    let file = format!("listen = '0.0.0.0:1'\n{BOARD}zset = 'key'");
    assert_eq!(config("--roles publisher", &file).unwrap().listen, []);
    assert_eq!(
        config("--roles publisher --listen 127.0.0.1:2,[::1]:2", &file)
            .unwrap()
            .listen
            .len(),
        2
    );
}

#[test]
fn custom_seasons_take_dates_with_or_without_quotes_and_survive_an_announcement() {
    let seasons =
        "seasons = [{ id = 's2', start = 2026-03-01T00:00:00Z, end = 2026-04-01T00:00:00Z },
        { id = 's1', start = '2026-01-01T09:00:00+09:00', end = '2026-03-01T00:00:00Z' }]";
    let board = config("", &format!("{BOARD}zset = 'lb:{{season}}'\n{seasons}"))
        .unwrap()
        .boards
        .remove(0);
    let Calendar::Custom(seasons) = board.rules().calendar else {
        panic!("not custom")
    };
    assert_eq!(
        (
            seasons[0].id.as_str(),
            seasons[0].start.to_string().as_str()
        ),
        ("s1", "2026-01-01T00:00:00Z")
    );
    assert_eq!(
        serde_json::from_str::<BoardSettings>(&serde_json::to_string(board.settings()).unwrap())
            .unwrap(),
        *board.settings()
    );
}

#[test]
fn past_seasons_reach_back_400_days_or_only_one_season_if_keys_come_round_again() {
    for (format, expected) in [("%y%m%d", 402), ("%m%d", 2)] {
        let file = format!(
            "{BOARD}zset = 'lb:{{season}}'\nseasons = ['daily']\nseason_format = '{format}'"
        );
        let rules = config("", &file).unwrap().boards[0].rules();
        assert_eq!(rules.seasons(1_800_000_000_000, 1000).len(), expected);
    }
}

#[test]
fn the_file_that_init_writes_works_with_every_example_turned_on() {
    let template = &crate::cli::init::fresh_settings().unwrap();
    assert_eq!(config("", template).unwrap().boards.len(), 1);
    let is_example = |line: &&str| line.split(' ').nth(1) == Some("=");
    let lines = template
        .lines()
        .map(|line| line.strip_prefix("# ").filter(is_example).unwrap_or(line));
    let everything = lines.collect::<Vec<_>>().join("\n");
    assert!(config("", &everything).unwrap().replica_redis.is_some());
}

#[test]
fn the_settings_that_are_shipped_for_deployments_load() {
    for folder in ["compose", "kubernetes"] {
        let file = std::fs::read_to_string(format!(
            "{}/deploy/{folder}/grandstand.toml",
            env!("CARGO_MANIFEST_DIR")
        ))
        .unwrap();
        assert_eq!(
            config("--redis redis://host", &file).unwrap().canary.len(),
            1
        );
    }
}

#[test]
fn each_mistake_names_its_setting_and_no_password() {
    let board = |settings: &str| format!("{BOARD}zset = 'lb:{{season}}'\n{settings}");
    let season = |id, start, end| {
        format!(
            "{{ id = '{id}', start = 2026-0{start}-01T00:00:00Z, end = 2026-0{end}-01T00:00:00Z }}"
        )
    };
    let cases = [
        ("", String::new(), "there is no board"),
        ("--zset a/b=key", String::new(), "no Redis is set"),
        ("--redis redis://host", String::new(), "add --zset"),
        (
            "--redis host:hunter2",
            String::new(),
            "redis is not a usable URL: it must start with redis://",
        ),
        (
            "--source-redis redis://host --roles gateway",
            String::new(),
            "separate processes",
        ),
        ("--roles api", board(""), "roles must include"),
        ("--zset a/b=x --zset a/b=y", board(""), "a/b twice"),
        (
            "--replica-redis redis://host/2",
            board(""),
            "the same database",
        ),
        ("--key-prefix a{}", board(""), "key_prefix"),
        (
            "",
            "\nredis = redis://:hunter2@host".into(),
            "line 2, redis:",
        ),
        (
            "",
            "redis = 'redis://:hunter2@host".into(),
            "line 1, redis:",
        ),
        (
            "",
            "redis = ['redis://:hunter2@host']".into(),
            "expected text in quotes",
        ),
        ("", "redis://:hunter2@host?ca=x".into(), "line 1:"),
        (
            "",
            "reddis = 'redis://:hunter2@host'".into(),
            "unknown field `reddis`",
        ),
        (
            "",
            "listen = 'localhost'".into(),
            "such as \"127.0.0.1:8080\"",
        ),
        ("", "tick = '1'".into(), "tick: a tick is from 20ms"),
        ("", "tls_cert = 'a.pem'".into(), "go together"),
        (
            "",
            "admin_token = '...'".into(),
            "admin_token is not filled in",
        ),
        (
            "",
            "token_secret = ['hunter2']".into(),
            "line 1, token_secret:",
        ),
        (
            "",
            "token_public_keys = ['Cargo.toml']".into(),
            "must be an RSA, ECDSA or Ed25519 public key",
        ),
        (
            "",
            "trusted_proxies = ['proxy']".into(),
            "\"proxy\" must be an IP address",
        ),
        (
            "",
            "allowed_origins = ['example.com']".into(),
            "must be one origin",
        ),
        (
            "",
            "allowed_origins = ['https://*.example.com']".into(),
            "must be one origin",
        ),
        (
            "",
            "drain_window = '15'".into(),
            "drain_window must be a time",
        ),
        ("", "[limits]\nviewers = 0".into(), "line 2, viewers:"),
        ("", format!("{BOARD}zset = ''"), "board g/m: set zset"),
        (
            "",
            format!("{BOARD}names = 'hash'"),
            "names is for a board with a zset",
        ),
        (
            "",
            board("keep = 'sum'"),
            "keep is for a board without a zset",
        ),
        (
            "",
            format!("{BOARD}keys = ['gs']"),
            "gs is not among signing_keys",
        ),
        ("", format!("{BOARD}seasons = ['all', 'all']"), "twice"),
        (
            "",
            format!("{BOARD}review = {{ score_limit = 1.5 }}"),
            "score_limit has more decimals",
        ),
        (
            "",
            format!("{BOARD}review = {{ release_after = '1m' }}"),
            "needs lead_limit_percent",
        ),
        (
            "--roles api",
            BOARD.into(),
            "share their ledger through PostgreSQL",
        ),
        (
            "--postgres postgres://u:hunter2@host:port",
            BOARD.into(),
            "postgres is not a usable URL",
        ),
        (
            "--postgres postgres://host --data here",
            BOARD.into(),
            "set only one",
        ),
        (
            "",
            "[signing_keys]\n'a b' = 'hunter2'".into(),
            "a signing key's id",
        ),
        (
            "--canary live.example.com",
            board(""),
            "canary takes the address",
        ),
        ("", board("[[board]]\nid = 'g/m'"), "two [[board]] sections"),
        (
            "",
            board("order = 'up'"),
            "line 5, order: unknown variant `up`, expected `desc` or `asc`",
        ),
        ("", board("score_divisor = 0"), "score_divisor must be"),
        ("", board("score_scale = 0"), "score_scale must be"),
        (
            "",
            board("score_tie_breaker = 'subtracted'"),
            "needs score_divisor",
        ),
        (
            "",
            board("score_divisor = 100\ndecimals = 2"),
            "use score_scale = 0.01 instead",
        ),
        ("", board("timezone = 'Mars'"), "timezone must be"),
        ("", board("seasons = ['hourly']"), "not \"hourly\""),
        (
            "",
            board("seasons = ['daily', 'all']"),
            "one kind of seasons",
        ),
        (
            "",
            board("season_format = '%Y'"),
            "season_format needs seasons",
        ),
        (
            "",
            board("seasons = ['daily']\nseason_format = 'YYYYMMDD'"),
            "the same key",
        ),
        (
            "",
            board("seasons = ['daily']\nseason_format = '%Y%m'"),
            "the same key",
        ),
        (
            "",
            board("seasons = ['daily']\nseason_format = '%d%H'"),
            "must be a date format",
        ),
        (
            "--zset g/m=fixed",
            board("seasons = ['daily']"),
            "put {season} in zset",
        ),
        (
            "",
            board("seasons = [{ id = 'a', start = 2026-01-01, end = 2026-02-01 }]"),
            "2026-01-01 must be a time",
        ),
        (
            "",
            board(&format!(
                "seasons = [{}, {}]",
                season("a", 1, 3),
                season("b", 2, 4)
            )),
            "a and b overlap",
        ),
    ];
    for (flags, file, cause) in cases {
        let message = format!("{:#}", config(flags, &file).err().expect(cause));
        assert!(
            message.contains(cause) && !message.contains("hunter2"),
            "{message}"
        );
    }
}
