//! A standing as one string of bytes that sorts in the board's order: the same in memory and in Redis.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use super::{
    rules::Rules,
    sort_key::SortKey,
    standing::{Meta, Standing},
};

/// The sort key, a zero, the name and meta, and where in all that the player's id starts and ends.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry(Arc<[u8]>);

const BOUNDS: usize = 4;

impl Entry {
    pub fn new(rules: &Rules, standing: &Standing) -> Self {
        let mut bytes = SortKey::new(rules, standing).into_bytes();
        let bounds = [bytes.len() - standing.player_id.len(), bytes.len()];
        bytes.push(0);
        bytes = postcard::to_extend(&(&standing.name, &standing.meta), bytes)
            .expect("a vector takes anything");
        bytes.extend(
            bounds
                .into_iter()
                .flat_map(|bound| u16::try_from(bound).expect("ids are short").to_be_bytes()),
        );
        Self(bytes.into())
    }

    /// Returns `None` if the bytes are not an entry.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (start, end) = bounds(bytes)?;
        (start > 16 && end + BOUNDS < bytes.len() && str::from_utf8(bytes.get(start..end)?).is_ok())
            .then(|| Self(bytes.into()))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn sort_key(&self) -> &[u8] {
        &self.0[..bounds(&self.0).expect("an entry has its bounds").1]
    }

    pub fn player_id(&self) -> &[u8] {
        let (start, end) = bounds(&self.0).expect("an entry has its bounds");
        &self.0[start..end]
    }

    /// Returns the standing without its time and match, which only break ties, or `None` if the
    /// entry was made under other rules.
    pub fn standing(&self, rules: &Rules) -> Option<Standing> {
        let (_, end) = bounds(&self.0)?;
        let (name, meta): (Option<String>, Meta) = postcard::from_bytes(&self.0[end + 1..]).ok()?;
        let (score, subscores) = SortKey::scores(&self.0, rules)?;
        let player_id = String::from_utf8_lossy(self.player_id()).into_owned();
        Some(Standing {
            player_id,
            name,
            meta,
            score,
            subscores,
            ..Standing::default()
        })
    }
}

fn bounds(bytes: &[u8]) -> Option<(usize, usize)> {
    let &[a, b, c, d] = bytes.last_chunk::<BOUNDS>()?;
    Some((
        u16::from_be_bytes([a, b]).into(),
        u16::from_be_bytes([c, d]).into(),
    ))
}

impl Serialize for Entry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_bytes(Deserialize::deserialize(deserializer)?)
            .ok_or_else(|| D::Error::custom("not an entry"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::board::Order;

    fn standings() -> impl Strategy<Value = Standing> {
        (
            prop_oneof![-1..2i64, any::<i64>()],
            -1..1i64,
            "[a é]{1,2}",
            "[ab]{0,2}",
            prop::option::of(".{0,3}"),
        )
            .prop_map(|(score, subscore, player_id, match_id, name)| Standing {
                score,
                subscores: vec![subscore],
                player_id,
                match_id,
                name,
                ..Standing::default()
            })
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn entries_sort_as_their_keys_do_and_give_their_standing_back(a in standings(), b in standings()) {
            let rules = Rules { subscores: vec![Order::Asc], ..Rules::default() };
            let [first, second] = [&a, &b].map(|standing| Entry::new(&rules, standing));
            if a.player_id != b.player_id {
                prop_assert_eq!(first.cmp(&second), SortKey::new(&rules, &a).cmp(&SortKey::new(&rules, &b)));
            }
            let read = Entry::from_bytes(first.as_bytes()).unwrap().standing(&rules);
            prop_assert_eq!(read, Some(Standing { match_id: String::new(), ..a }));
        }
    }
}
