//! A board whose settings have been checked.

use anyhow::Context;
use jiff::SignedDuration;

use super::{
    check,
    kind::{Attachment, Kind},
    settings::BoardSettings,
};
use crate::board::{
    calendar::Calendar,
    id::BoardId,
    rules::{Origin, Rules},
};

/// How far back the dated keys of an attached board can be read.
const ATTACHED_HISTORY: SignedDuration = SignedDuration::from_hours(400 * 24);
/// The previous season ends as the current one begins, so only a negative history leaves it out.
const CURRENT_SEASON_ONLY: SignedDuration = SignedDuration::from_millis(-1);

#[derive(Clone, Debug)]
pub struct Definition {
    pub id: BoardId,
    kind: Kind,
    /// The rules that every kind has. [`Self::rules`] adds the others.
    common: Rules,
    settings: BoardSettings,
}

impl Definition {
    /// Checks the settings. An error names the board and the setting that is wrong.
    pub fn new(settings: BoardSettings) -> anyhow::Result<Self> {
        let id = settings.id.clone();
        let name_the_board = || format!("board {id}");
        let common = check::common_rules(&settings).with_context(name_the_board)?;
        let kind = check::kind(&settings, &common).with_context(name_the_board)?;
        Ok(Self {
            id,
            kind,
            common,
            settings,
        })
    }

    /// Returns a board of results with the default for every setting.
    pub fn with_defaults(id: BoardId) -> Self {
        Self::new(BoardSettings::new(id)).expect("the defaults are valid")
    }

    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    /// Returns the settings as they were written.
    pub fn settings(&self) -> &BoardSettings {
        &self.settings
    }

    pub fn has_ledger(&self) -> bool {
        matches!(self.kind, Kind::Results(_))
    }

    pub fn is_attached(&self) -> bool {
        matches!(self.kind, Kind::Attached(_))
    }

    /// Returns true if a key has `{season}` though no seasons are set, which is probably a mistake.
    pub fn lacks_seasons(&self) -> bool {
        let Kind::Attached(attachment) = &self.kind else {
            return false;
        };
        self.settings.seasons.is_empty() && attachment.zsets.iter().any(|zset| zset.has_season())
    }

    /// Returns how the board orders and shows its rows.
    pub fn rules(&self) -> Rules {
        let common = self.common.clone();
        match &self.kind {
            Kind::Attached(attachment) => Rules {
                history: attached_history(attachment, &common.calendar),
                ..common
            },
            Kind::Results(results) => Rules {
                subscores: results.subscores.clone(),
                keep: results.keep,
                origin: Origin::Results {
                    grace: results.grace,
                    settling: results.settling,
                },
                review: results.review.clone(),
                exact_top: results.exact_top,
                ..common
            },
            Kind::Merged(merge) => Rules {
                subscores: merge.subscores.clone(),
                origin: Origin::Merged {
                    regions: merge
                        .regions
                        .iter()
                        .map(|region| region.name.clone())
                        .collect(),
                },
                history: Some(CURRENT_SEASON_ONLY),
                ..common
            },
        }
    }
}

fn attached_history(attachment: &Attachment, calendar: &Calendar) -> Option<SignedDuration> {
    match calendar {
        Calendar::Periodic(..) if attachment.zsets[0].names_the_year() => Some(ATTACHED_HISTORY),
        // A key without the year is used again, and would show a new season under an old one's
        // name.
        Calendar::Periodic(..) => Some(SignedDuration::ZERO),
        _ => None,
    }
}
