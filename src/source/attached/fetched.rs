//! Members of a sorted set with their profiles, as Redis gave them.

use std::{borrow::Cow, sync::Arc};

use bytes::Bytes;

use super::{member, sets::Member};
use crate::{
    board::Attachment,
    frame::{Row, Score},
    source::lazy_rows::{LazyRows, fingerprint},
    store::StoreError,
};

pub struct Fetched<'a> {
    pub attachment: &'a Attachment,
    pub members: Vec<Member>,
    /// Each member's value in the hash of names. This is empty on a board without `names`.
    pub profiles: Vec<Option<Bytes>>,
}

impl Fetched<'_> {
    /// Returns how many bytes the first `count` rows took to read.
    pub fn bytes_of_first(&self, count: usize) -> usize {
        let members = self.members.iter().take(count).map(|member| &member.bytes);
        let profiles = self.profiles.iter().take(count).flatten();
        members.chain(profiles).map(Bytes::len).sum()
    }

    fn profile(&self, at: usize) -> Option<&[u8]> {
        self.profiles.get(at)?.as_deref()
    }
}

impl LazyRows for Fetched<'_> {
    fn count(&self) -> usize {
        self.members.len()
    }

    fn player_id(&self, at: usize) -> Cow<'_, str> {
        member::id(&self.members[at].bytes).into_string().into()
    }

    fn fingerprint(&self, at: usize) -> u64 {
        let Member { bytes, score, .. } = &self.members[at];
        fingerprint((&bytes[..], score.to_bits(), self.profile(at)))
    }

    fn row(&self, at: usize) -> Result<Arc<Row>, StoreError> {
        let Member { bytes, score, .. } = &self.members[at];
        let score = Score::new(self.attachment.scoring.shown(*score));
        Ok(Arc::new(member::row(
            bytes,
            score,
            self.profile(at),
            &self.attachment.meta,
        )))
    }
}
