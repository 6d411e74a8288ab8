//! Why a request is not served.

use crate::board::{BoardId, SeasonId};

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("there is no board {0}; GET /v2/boards lists those that exist")]
    UnknownBoard(BoardId),
    #[error("board {board} has no season {asked}; its current season is {current}")]
    UnknownSeason {
        board: BoardId,
        asked: SeasonId,
        current: SeasonId,
    },
    #[error("player {0:?} is not on this board")]
    UnknownPlayer(String),
    #[error("player {0:?} is not in the top 100, which is all that a merged board has")]
    NotInTheTop(String),
    #[error("too many reads from this {0}")]
    TooOften(&'static str),
    #[error(transparent)]
    Busy(#[from] Busy),
}

/// Why a correct request should come back later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Busy {
    #[error("this board has not been published yet; if that lasts, the publisher's log says why")]
    NotPublished,
    #[error("the ranking cannot be read now; the gateway's log says why")]
    Unreadable,
    #[error(
        "the organiser holds this board as it is, so ranks and pages below the top 100 are off"
    )]
    Frozen,
    #[error("this season has changed within your delay; it shows again when that has passed")]
    ChangedWithinDelay,
    #[error("too many reads are waiting for the ranking")]
    TooManyReads,
    #[error(
        "ranks, \"around me\" and pages below the top 100 are off for viewers while the load is high"
    )]
    ReadsShed,
    #[error("the gateway takes no new viewers while the load is high")]
    NewcomersShed,
    #[error("the gateway is full")]
    TooManyViewers,
    #[error("too many different views are being watched")]
    TooManyViews,
    #[error("too many viewers are connecting at once")]
    ConnectRate,
    #[error("too many viewers are connecting from this address")]
    AddressRate,
    #[error("the gateway is shutting down")]
    Draining,
}

impl Busy {
    /// One value for each `reason` that a newcomer can be given.
    pub const NEWCOMER_REASONS: [Self; 7] = [
        Self::NotPublished,
        Self::NewcomersShed,
        Self::TooManyViewers,
        Self::TooManyViews,
        Self::ConnectRate,
        Self::AddressRate,
        Self::Draining,
    ];

    /// Returns the reason as a `bye` frame and the metrics name it.
    pub fn reason(self) -> &'static str {
        match self {
            Self::NotPublished
            | Self::Unreadable
            | Self::Frozen
            | Self::ChangedWithinDelay
            | Self::TooManyReads => "unavailable",
            Self::ReadsShed | Self::NewcomersShed => "overloaded",
            Self::TooManyViewers => "full",
            Self::TooManyViews => "too_many_views",
            Self::ConnectRate => "busy",
            Self::AddressRate => "address_rate",
            Self::Draining => "draining",
        }
    }
}
