//! Follows the regions of a merged board, as a viewer of each.

use std::{sync::Arc, time::Duration};

use tokio::{sync::Notify, task::JoinSet, time::sleep};
use url::Url;

use super::{
    config::{BoardConfig, Config},
    region_history::{RegionHistory, http_client},
    spectator::{Sight, spectate},
};
use crate::{
    board::BoardId,
    frame::printable,
    source::{Merged, Published, Source},
    store::frame_log::FrameLog,
};

/// A publisher is no crowd, so it need not back off as a viewer does.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// The board as its publishers last gave it, for a process that does not follow the regions.
pub fn as_published(board: &BoardConfig, log: &Arc<dyn FrameLog>) -> anyhow::Result<Source> {
    let ranking = Arc::new(Published {
        log: log.clone(),
        board: board.id.clone(),
    });
    Ok(Source {
        id: board.id.clone(),
        rules: board.rules()?,
        ranking,
    })
}

pub fn follow(
    board: &BoardConfig,
    config: &Config,
    log: &Arc<dyn FrameLog>,
    tasks: &mut JoinSet<()>,
) -> anyhow::Result<Source> {
    let (rules, published) = (
        board.rules()?,
        Published {
            log: log.clone(),
            board: board.id.clone(),
        },
    );
    let merged = Arc::new(Merged::new(
        rules.clone(),
        published,
        config
            .pseudonym_secret
            .as_deref()
            .filter(|_| board.pseudonyms),
    ));
    let client = http_client()?;
    for (number, (name, url)) in rules.regions.iter().zip(board.region_urls()?).enumerate() {
        let frames = Arc::new(Notify::new());
        let history = RegionHistory {
            merged: merged.clone(),
            board: board.id.clone(),
            number,
            region: name.clone(),
            stream_url: url.clone(),
            client: client.clone(),
            frames: frames.clone(),
        };
        tasks.spawn(history.keep_asking());
        tasks.spawn(keep_following(
            merged.clone(),
            board.id.clone(),
            (number, name.clone()),
            url,
            frames,
        ));
    }
    Ok(Source {
        id: board.id.clone(),
        rules,
        ranking: merged,
    })
}

/// The log has the region's name and never its address, which may hold a token.
async fn keep_following(
    merged: Arc<Merged>,
    board: BoardId,
    (number, region): (usize, String),
    url: Url,
    frames: Arc<Notify>,
) {
    let mut last_cause = None;
    let mut note = |cause: Option<&str>| match (
        std::mem::replace(&mut last_cause, cause.map(str::to_owned)),
        cause,
    ) {
        (Some(_), None) => tracing::info!(%board, region, "the region is back"),
        (before, Some(cause)) if before.as_deref() != Some(cause) => {
            tracing::warn!(%board, region, "cannot merge the region: {}", printable(cause))
        }
        _ => {}
    };
    loop {
        let see = |sight: Sight| {
            match sight {
                Sight::Board(frame) => {
                    note(merged.hear(number, frame).err());
                    frames.notify_one();
                }
                Sight::Interruption(cause) => {
                    merged.lose(number);
                    note(Some(cause));
                }
            }
            Ok(())
        };
        let mistake = spectate(url.clone(), LONGEST_WAIT, see).await;
        merged.lose(number);
        note(Some(&mistake.to_string()));
        sleep(LONGEST_WAIT).await;
    }
}
