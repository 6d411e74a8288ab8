//! The settings that stored standings depend on, and that therefore cannot change under them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    calendar::{Calendar, timestamp},
    id::SeasonId,
    order::Order,
    rules::{Keep, Rules},
};

/// The ledger stores this as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CountingRules {
    order: Order,
    subscores: Vec<Order>,
    keep: Keep,
    pub decimals: u8,
    /// The kinds of season that repeat or never end, such as "all" and "daily in Asia/Seoul".
    series: BTreeSet<String>,
    /// The id, start and end of each custom season.
    custom: Vec<(SeasonId, i64, i64)>,
}

impl CountingRules {
    pub fn of(rules: &Rules) -> Self {
        let mut series = BTreeSet::new();
        let mut custom = Vec::new();
        for calendar in rules.calendars() {
            match calendar {
                Calendar::AllTime => {
                    series.insert("all".to_owned());
                }
                Calendar::Periodic(period, zone) => {
                    series.insert(format!(
                        "{} in {}",
                        period.name(),
                        zone.iana_name().unwrap_or("UTC")
                    ));
                }
                Calendar::Custom(seasons) => custom.extend(seasons.iter().map(|season| {
                    (
                        season.id.clone(),
                        season.start.as_millisecond(),
                        season.end.as_millisecond(),
                    )
                })),
            }
        }
        Self {
            order: rules.order,
            subscores: rules.subscores.clone(),
            keep: rules.keep,
            decimals: rules.decimals,
            series,
            custom,
        }
    }

    /// Returns a message for the operator if `new` would give results up to this time another meaning.
    pub fn check_change(&self, new: &Self, up_to_ms: i64) -> Result<(), String> {
        if self == new {
            return Ok(());
        }
        let mut pairs = self
            .settings(up_to_ms)
            .into_iter()
            .zip(new.settings(up_to_ms));
        match pairs.find(|(stored, asked)| stored != asked) {
            None => Ok(()),
            Some(((setting, stored), (_, asked))) => Err(format!(
                "its results were counted with {setting} = {stored}, not {asked}. Put that back, or give the board \
                 a new id; or, to count them again under the new rules, `grandstand export` them and \
                 `grandstand import` them into an empty ledger"
            )),
        }
    }

    /// Returns each setting as text. Custom seasons are cut off at `up_to_ms`, since what lies beyond is free to change.
    fn settings(&self, up_to_ms: i64) -> [(&'static str, String); 6] {
        let begun = self
            .custom
            .iter()
            .filter(|(_, start, _)| *start <= up_to_ms);
        let custom = begun.map(|(id, start, end)| {
            let until = if *end > up_to_ms {
                "the last result or later".to_owned()
            } else {
                timestamp(*end).to_string()
            };
            format!("{id} from {} to {until}", timestamp(*start))
        });
        [
            ("order", json!(self.order).to_string()),
            ("subscores", json!(self.subscores).to_string()),
            ("keep", json!(self.keep).to_string()),
            ("decimals", self.decimals.to_string()),
            ("seasons and timezone", json!(self.series).to_string()),
            ("seasons", custom.collect::<serde_json::Value>().to_string()),
        ]
    }
}
