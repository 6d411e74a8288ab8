//! The demo's board with a ledger. A few invented players keep sending results, and now and then
//! one is too good.

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use fastrand::Rng;
use tokio::time::sleep;

use super::roster::roster;
use crate::{
    board::{BoardId, Definition, Origin, Review, Rules, Standing},
    certificate::Key,
    leaderboard::{
        BackgroundJobs, Leaderboard, Submission, parse_json,
        submit::{ResultService, SigningKey, SigningKeys},
    },
    store::{ledger::open_sqlite_in_memory, ranking::MemoryRankings},
};

const PLAYERS: usize = 16;
const RESULT_EVERY: Duration = Duration::from_secs(3);
const RESULT_RATE: NonZeroU32 = NonZeroU32::new(20_000).unwrap();
const SETTLING: Duration = Duration::from_mins(1);
const LIMIT: i64 = 1_000_000;

/// `secret` is the secret of the signing key `demo`.
pub async fn start(secret: &str) -> anyhow::Result<(Arc<Leaderboard>, Arc<ResultService>)> {
    let id: BoardId = "demo/open".parse()?;
    let review = Review {
        score_limit: Some(LIMIT),
        ..Review::default()
    };
    let rules = Rules {
        title: "Open Cup".to_owned(),
        review,
        origin: Origin::Results {
            grace: Duration::ZERO,
            settling: SETTLING,
        },
        ..Definition::with_defaults(id.clone()).rules()
    };
    let leaderboard = Arc::new(
        Leaderboard::new(
            id.clone(),
            rules,
            open_sqlite_in_memory().await?,
            Arc::new(MemoryRankings::default()),
        )
        .signing_with(Some(Key::parse(&Key::generate()?)?.into())),
    );
    tokio::spawn(
        BackgroundJobs::new(leaderboard.clone())
            .run(Duration::from_millis(250), Duration::from_mins(10)),
    );
    let keys = SigningKeys::new([SigningKey::new("demo", secret)], RESULT_RATE);
    let mut results = ResultService::new(keys);
    results.add_board(leaderboard.clone(), None);
    let results = Arc::new(results);

    let mut random = Rng::new();
    let service = results.clone();
    let players: Vec<Standing> = roster(&mut random).take(PLAYERS).collect();
    let mut play = async move |round: usize| {
        let queue = &service.boards[&id].queue;
        let Standing {
            player_id,
            name,
            meta,
            ..
        } = &players[if round < PLAYERS {
            round
        } else {
            random.usize(..PLAYERS)
        }];
        let score = if round % 100 == PLAYERS {
            LIMIT * random.i64(2..10)
        } else {
            10 * (round as i64 * 4 + random.i64(300..500))
        };
        let result = serde_json::json!({ "match_id": format!("round-{round}"), "player_id": player_id, "name": name, "meta": meta, "score": score });
        let result: Submission = parse_json(result.to_string().as_bytes())?;
        let checked = result.check(&queue.board.rules, queue.board.now_ms(), 0)?;
        queue.submit(vec![checked], None).await
    };
    for round in 0..=PLAYERS {
        play(round).await?;
    }
    // The results stop after about a day, so that the ledger in memory does not grow for ever.
    tokio::spawn(async move {
        for round in PLAYERS + 1..30_000 {
            sleep(RESULT_EVERY).await;
            play(round).await.ok();
        }
    });
    Ok((leaderboard, results))
}
