//! A diff for viewers who know the board that it builds on: a row is named by its position, and only what changed is
//! sent.

use std::{collections::HashMap, sync::Arc};

use serde::{Deserialize, Serialize, ser::SerializeSeq};
use serde_json::{Map, Value};

use super::{
    diff::Diff,
    row::{RankedRow, Row},
    score::Score,
};
use crate::board::units;

/// A JSON merge patch (RFC 7386) of a row. It works on the row's JSON, so a field that rows gain needs no code here.
type Patch = Map<String, Value>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CompactDiff {
    /// The changes are in ascending order of their new rank.
    pub changes: Vec<CompactChange>,
    /// The old ranks of rows that have left.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub removed: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum CompactChange {
    Update(RowUpdate),
    Entry(RankedRow),
}

/// A change to a row that was already on the board. In JSON it is an array of these fields in order, and an empty patch
/// is left out.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct RowUpdate {
    /// How far the new rank is below that of the change before. Small numbers that repeat compress better than ranks.
    step: usize,
    places_gained: isize,
    /// The gain is counted in the board's smallest unit, so that adding it is exact.
    score_gained: i64,
    #[serde(default)]
    patch: Patch,
}

impl Serialize for RowUpdate {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut items = serializer.serialize_seq(None)?;
        items.serialize_element(&self.step)?;
        items.serialize_element(&self.places_gained)?;
        items.serialize_element(&self.score_gained)?;
        if !self.patch.is_empty() {
            items.serialize_element(&self.patch)?;
        }
        items.end()
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the change at rank {0} does not fit the board")]
pub struct InvalidCompactDiff(usize);

impl CompactDiff {
    /// Converts `diff`, which builds on the board `old`.
    pub fn of(diff: Diff, old: &[Arc<Row>], decimals: u8) -> Self {
        let old_ranks: HashMap<&str, usize> = old
            .iter()
            .zip(1..)
            .map(|(row, rank)| (&*row.player_id, rank))
            .collect();
        let mut last_rank = 0;
        let change = |change: RankedRow| {
            let step = change.rank - std::mem::replace(&mut last_rank, change.rank);
            let Some(&old_rank) = old_ranks.get(&*change.row.player_id) else {
                return CompactChange::Entry(change);
            };
            let places_gained = old_rank.cast_signed() - change.rank.cast_signed();
            let (score_gained, patch) = difference(&old[old_rank - 1], &change.row, decimals);
            CompactChange::Update(RowUpdate {
                step,
                places_gained,
                score_gained,
                patch,
            })
        };
        let removed = diff
            .removed
            .iter()
            .filter_map(|player_id| old_ranks.get(&**player_id).copied())
            .collect();
        Self {
            changes: diff.changes.into_iter().map(change).collect(),
            removed,
        }
    }

    /// Returns the diff that this was made of.
    pub fn expand(&self, old: &[Arc<Row>], decimals: u8) -> Result<Diff, InvalidCompactDiff> {
        let row_at = |rank: usize| {
            old.get(rank.wrapping_sub(1))
                .ok_or(InvalidCompactDiff(rank))
        };
        let mut last_rank = 0usize;
        let change = |change: &CompactChange| {
            let whole = match change {
                CompactChange::Entry(entry) => entry.clone(),
                CompactChange::Update(update) => {
                    let rank = last_rank.saturating_add(update.step);
                    let row = update.apply(
                        row_at(rank.saturating_add_signed(update.places_gained))?,
                        decimals,
                    );
                    RankedRow {
                        rank,
                        row: Arc::new(row.ok_or(InvalidCompactDiff(rank))?),
                    }
                }
            };
            last_rank = whole.rank;
            Ok(whole)
        };
        let removed = self
            .removed
            .iter()
            .map(|&rank| Ok(row_at(rank)?.player_id.clone()));
        Ok(Diff {
            changes: self.changes.iter().map(change).collect::<Result<_, _>>()?,
            removed: removed.collect::<Result<_, _>>()?,
        })
    }
}

/// Returns the score gained, and a patch for all else.
fn difference(old: &Row, new: &Row, decimals: u8) -> (i64, Patch) {
    let gain = || Some(exact_units(new.score, decimals)? - exact_units(old.score, decimals)?);
    // Two scores can each be exact in JavaScript while their difference is too large to be.
    let score_gained = gain().filter(|&gain| units::is_exact(gain, 0));
    let expected = Row {
        score: if score_gained.is_some() {
            new.score
        } else {
            old.score
        },
        ..old.clone()
    };
    let patch = if expected == *new {
        Patch::new()
    } else {
        patch_between(&fields(&expected), &fields(new))
    };
    (score_gained.unwrap_or(0), patch)
}

impl RowUpdate {
    fn apply(&self, old: &Row, decimals: u8) -> Option<Row> {
        let mut row = old.clone();
        if self.score_gained != 0 {
            row.score = Score::from_units(
                exact_units(old.score, decimals)?.checked_add(self.score_gained)?,
                decimals,
            );
        }
        if !self.patch.is_empty() {
            let mut patched = fields(&row);
            apply_patch(&mut patched, &self.patch);
            // An infinite score is null, which in a patch removes the field.
            patched.entry("score").or_insert(Value::Null);
            row = serde_json::from_value(patched.into()).ok()?;
        }
        Some(row)
    }
}

/// Returns the score in the board's smallest unit. It returns `None` for a score that is infinite, has more decimals
/// than the board, or is too large for every client to add to exactly.
fn exact_units(score: Score, decimals: u8) -> Option<i64> {
    let units = score.units(decimals);
    (units::is_exact(units, decimals) && Score::from_units(units, decimals) == score)
        .then_some(units)
}

fn fields(row: &Row) -> Patch {
    match serde_json::to_value(row) {
        Ok(Value::Object(fields)) => fields,
        _ => unreachable!("a row is a JSON object"),
    }
}

fn patch_between(old: &Patch, new: &Patch) -> Patch {
    let gone = old
        .keys()
        .filter(|name| !new.contains_key(*name))
        .map(|name| (name.clone(), Value::Null));
    let changed = new
        .iter()
        .filter(|(name, value)| old.get(*name) != Some(value))
        .map(|(name, value)| {
            let change = match (old.get(name), value) {
                (Some(Value::Object(old)), Value::Object(new)) => patch_between(old, new).into(),
                _ => value.clone(),
            };
            (name.clone(), change)
        });
    gone.chain(changed).collect()
}

fn apply_patch(fields: &mut Patch, patch: &Patch) {
    for (name, change) in patch {
        match (fields.get_mut(name), change) {
            (_, Value::Null) => drop(fields.remove(name)),
            (Some(Value::Object(inner)), Value::Object(patch)) => apply_patch(inner, patch),
            _ => drop(fields.insert(name.clone(), change.clone())),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_detailed_rows, rows, seeded};

    #[test]
    fn a_change_names_a_position_and_what_was_gained() {
        let old = rows("a9.5 b8 c7 d1");
        let new = rows("c10.25 a9.75 e9 d1");
        let compact = CompactDiff::of(Diff::between(&old, &new, 4), &old, 2);
        let json = r#"{"changes":[[1,2,325],[1,-1,25],{"rank":3,"player_id":"e","score":9}],"removed":[2]}"#;
        assert_eq!(serde_json::to_string(&compact).unwrap(), json);
    }

    #[test]
    fn a_change_that_does_not_fit_is_refused() {
        for json in [
            "[0,0,1]",
            "[3,0,1]",
            "[1,2,1]",
            "[2,0,1]",
            r#"[1,0,0,{"player_id":null}]"#,
        ] {
            let compact: CompactDiff =
                serde_json::from_str(&format!(r#"{{"changes":[{json}]}}"#)).unwrap();
            assert!(compact.expand(&rows("a9 b0.5"), 0).is_err(), "{json}");
        }
    }

    proptest! {
        #![proptest_config(seeded(1000))]

        #[test]
        fn its_json_expands_to_the_same_diff(
            old in any_detailed_rows(),
            new in any_detailed_rows(),
            decimals in prop::sample::select(&[0, 2, 15]),
        ) {
            let diff = Diff::between(&old, &new, 14);
            let json = serde_json::to_string(&CompactDiff::of(diff.clone(), &old, decimals)).unwrap();
            prop_assert_eq!(serde_json::from_str::<CompactDiff>(&json).unwrap().expand(&old, decimals), Ok(diff));
        }
    }
}
