//! What a publisher tells gateways about its boards. It repeats this every second through the
//! control store.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::{
    board::{BoardId, BoardSettings, Definition},
    store::{StoreError, control::ControlStore},
};

const ANNOUNCE_EVERY: Duration = Duration::from_secs(1);
/// After this many newer announcements, the store has stopped listing the one of a publisher that
/// has ended.
const ANNOUNCEMENTS_TO_OUTLIVE: usize = 7;

/// Processes of different releases read each other's, so its JSON must stay compatible. It has no
/// URLs, because a URL may contain a password.
#[derive(Default, Serialize, Deserialize)]
pub struct Announcement {
    /// If true, the sorted sets are in another Redis than the frame log. A gateway that looked for
    /// them in the frame log's Redis would show empty boards.
    pub has_own_source: bool,
    pub boards: Vec<BoardSettings>,
    /// The identity of the publisher's ledger, if it has a board of results.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ledger: Option<u64>,
    /// The public key that verifies certificates, in PEM.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate_key: Option<String>,
}

impl Announcement {
    pub fn encode(&self) -> Bytes {
        serde_json::to_vec(self)
            .expect("settings are plain data")
            .into()
    }

    pub fn decode(text: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(text)
    }
}

pub async fn keep_announcing(control: Arc<dyn ControlStore>, text: Bytes) {
    loop {
        sleep(ANNOUNCE_EVERY).await;
        // A failure here also stops the publishers, which log it.
        control.announce(&text).await.ok();
    }
}

/// Returns one of this process's boards that a running publisher takes from another ledger than
/// `own_ledger`. If both published it, viewers would see the two ledgers' standings in turns.
pub async fn find_contested_board(
    control: &dyn ControlStore,
    own_ledger: Option<u64>,
    is_own: impl Fn(&BoardId) -> bool,
) -> Result<Option<BoardId>, StoreError> {
    let mut contested = None;
    for _ in 0..ANNOUNCEMENTS_TO_OUTLIVE {
        let texts = control.announcements().await?;
        contested = texts
            .iter()
            .flat_map(|text| Announcement::decode(text))
            .filter(|other| other.ledger != own_ledger)
            .flat_map(|other| other.boards)
            .filter(|board| is_own(&board.id))
            .flat_map(Definition::new)
            .find(Definition::has_ledger)
            .map(|board| board.id);
        if contested.is_none() {
            break;
        }
        // The other publisher may have ended. Its announcement is dropped only once there are newer
        // ones.
        control.announce(&Announcement::default().encode()).await?;
        sleep(ANNOUNCE_EVERY).await;
    }
    Ok(contested)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::board::Kind;

    /// A publisher of the first release announced this, with one board of each kind.
    const FIRST_RELEASE: &str = include_str!("first_release_announcement.json");

    #[test]
    fn the_first_releases_announcement_is_read_and_written_byte_for_byte() {
        let announcement = Announcement::decode(FIRST_RELEASE.as_bytes()).unwrap();
        let boards = announcement.boards.iter().cloned().map(Definition::new);
        let boards: Vec<_> = boards.collect::<Result<_, _>>().unwrap();
        let kinds: Vec<_> = boards.iter().map(Definition::kind).collect();
        let [
            Kind::Attached(attachment),
            Kind::Merged(merge),
            Kind::Results(results),
        ] = kinds[..]
        else {
            panic!("{kinds:?}");
        };
        assert_eq!(attachment.zsets.len(), 2);
        assert_eq!(merge.regions[1].name, "EU");
        assert_eq!(results.grace, Duration::from_mins(1));

        let again = Announcement {
            boards: boards
                .iter()
                .map(|board| board.settings().clone())
                .collect(),
            ..announcement
        };
        assert_eq!(again.encode(), FIRST_RELEASE.trim_end());
    }
}
