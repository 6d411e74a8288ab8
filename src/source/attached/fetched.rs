//! Members of a sorted set with their profiles, as Redis gave them.

use std::{borrow::Cow, sync::Arc};

use bytes::Bytes;

use super::{member, shards::Member};
use crate::{
    board::Attachment,
    frame::{Row, Score},
    source::lazy_rows::{LazyRows, fingerprint},
    store::StoreError,
};

pub struct Fetched<'a> {
    pub attachment: &'a Attachment,
    pub members: Vec<Member>,
    /// One for each member, or none at all on a board without `names`.
    pub profiles: Vec<Option<Bytes>>,
}

impl Fetched<'_> {
    /// How many bytes they took to read.
    pub fn bytes(&self) -> usize {
        self.members
            .iter()
            .map(|(member, ..)| member)
            .chain(self.profiles.iter().flatten())
            .map(Bytes::len)
            .sum()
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
        member::id(&self.members[at].0).into_string().into()
    }

    fn fingerprint(&self, at: usize) -> u64 {
        let (member, stored, _) = &self.members[at];
        fingerprint((&member[..], stored.to_bits(), self.profile(at)))
    }

    fn row(&self, at: usize) -> Result<Arc<Row>, StoreError> {
        let (member, stored, _) = &self.members[at];
        let score = Score::new(self.attachment.scoring.shown(*stored));
        Ok(Arc::new(member::row(
            member,
            score,
            self.profile(at),
            &self.attachment.meta,
        )))
    }
}
