//! Whether a board keeps new results from the public until they are revealed.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Freeze {
    #[default]
    Off,
    Scheduled {
        at_ms: i64,
    },
    /// The freeze lasts until it is revealed, whatever any clock says.
    Begun {
        at_ms: i64,
    },
}

impl Freeze {
    /// Returns when the freeze began, or is to begin.
    pub fn at_ms(self) -> Option<i64> {
        match self {
            Self::Off => None,
            Self::Scheduled { at_ms } | Self::Begun { at_ms } => Some(at_ms),
        }
    }

    /// Returns the freeze as it is at this time, by which a scheduled one may have begun.
    pub fn as_of(self, now_ms: i64) -> Self {
        match self {
            Self::Scheduled { at_ms } if at_ms <= now_ms => Self::Begun { at_ms },
            other => other,
        }
    }

    pub fn has_begun(self) -> bool {
        matches!(self, Self::Begun { .. })
    }

    /// Returns true if the freeze could be keeping back results of a season that takes them until `closes_at_ms`.
    pub fn covers_season(self, closes_at_ms: i64) -> bool {
        matches!(self, Self::Begun { at_ms } if at_ms < closes_at_ms)
    }

    /// Returns true if there was a freeze to end. One that is still to come stays scheduled.
    pub fn end(&mut self) -> bool {
        let had_begun = self.has_begun();
        if had_begun {
            *self = Self::Off;
        }
        had_begun
    }
}
