//! The whole order of a board as bytes: the smaller key ranks higher, and no two players have the same key.

use super::{order::Order, rules::Rules, standing::Standing};

/// Score, subscores, earlier end, match id and player id, in that order of weight.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SortKey(Vec<u8>);

impl SortKey {
    pub fn new(rules: &Rules, standing: &Standing) -> Self {
        let mut key = Self::start_of_tie(rules, standing.score, &standing.subscores);
        key.extend(comparable(standing.ended_at_ms, Order::Asc));
        // A zero ends the match id. One inside it is followed by 0xFF, which no UTF-8 player id starts with.
        for byte in standing.match_id.bytes() {
            key.push(byte);
            if byte == 0 {
                key.push(0xFF);
            }
        }
        key.push(0);
        key.extend(standing.player_id.bytes());
        Self(key)
    }

    /// Returns the bytes that sort after every better score, and before all who share this one.
    pub fn start_of_tie(rules: &Rules, score: i64, subscores: &[i64]) -> Vec<u8> {
        // The capacity leaves room for the rest of an entry.
        let mut key = Vec::with_capacity(128);
        for part in Self::score_parts(rules, score, subscores) {
            key.extend(part);
        }
        key
    }

    /// Returns the parts of a key that the score and the subscores make.
    pub fn score_parts(
        rules: &Rules,
        score: i64,
        subscores: &[i64],
    ) -> impl Iterator<Item = [u8; 8]> {
        let subscore = |(index, &order): (usize, &Order)| {
            comparable(subscores.get(index).copied().unwrap_or(0), order)
        };
        std::iter::once(comparable(score, rules.order))
            .chain(rules.subscores.iter().enumerate().map(subscore))
    }

    /// The score and the subscores that a key's bytes begin with.
    pub fn scores(bytes: &[u8], rules: &Rules) -> Option<(i64, Vec<i64>)> {
        let number = |at: usize, order| {
            let bits = u64::from_be_bytes(*bytes.get(8 * at..)?.first_chunk()?);
            Some(if order == Order::Asc { bits } else { !bits }.cast_signed() ^ i64::MIN)
        };
        let subscores = rules
            .subscores
            .iter()
            .zip(1..)
            .map(|(&order, at)| number(at, order));
        number(0, rules.order).zip(subscores.collect())
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }
}

fn comparable(value: i64, order: Order) -> [u8; 8] {
    let ascending = (value ^ i64::MIN).cast_unsigned();
    match order {
        Order::Asc => ascending.to_be_bytes(),
        Order::Desc => (!ascending).to_be_bytes(),
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Ordering;

    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn standing() -> impl Strategy<Value = Standing> {
        let number = || {
            prop::sample::select(vec![
                i64::MIN,
                -1,
                0,
                1,
                (1 << 53) - 2,
                (1 << 53) - 1,
                i64::MAX,
            ])
        };
        // Few values, so that ties reach the later fields.
        (
            prop_oneof![4 => Just(0), 1 => number()],
            0..2i64,
            -1..1i64,
            "[\0a]{0,2}",
            "[\0aé]{0,2}",
        )
            .prop_map(
                |(score, subscore, ended_at_ms, match_id, player_id)| Standing {
                    score,
                    subscores: vec![subscore],
                    ended_at_ms,
                    match_id,
                    player_id,
                    ..Standing::default()
                },
            )
    }

    fn directed(ordering: Ordering, order: Order) -> Ordering {
        if order == Order::Asc {
            ordering
        } else {
            ordering.reverse()
        }
    }

    proptest! {
        #![proptest_config(seeded(4000))]

        #[test]
        fn keys_compare_as_their_fields_do(
            a in standing(),
            b in standing(),
            orders in prop::array::uniform2(prop::sample::select(vec![Order::Asc, Order::Desc])),
        ) {
            let rules = Rules { order: orders[0], subscores: vec![orders[1]], ..Rules::default() };
            let expected = directed(a.score.cmp(&b.score), orders[0])
                .then(directed(a.subscores.cmp(&b.subscores), orders[1]))
                .then((a.ended_at_ms, &a.match_id, &a.player_id).cmp(&(b.ended_at_ms, &b.match_id, &b.player_id)));
            prop_assert_eq!(SortKey::new(&rules, &a).cmp(&SortKey::new(&rules, &b)), expected);
        }
    }
}
