//! What tells one view from another, and which limit each counts against.

use crate::{
    board::{BoardId, SeasonId},
    gateway::view_options::ViewOptions,
    token::Role,
};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ViewKey {
    pub board: BoardId,
    /// `None` follows the current season across rollovers.
    pub season: Option<SeasonId>,
    pub options: ViewOptions,
    /// Token holders have views of their own, which are never shed and never wait for the crowd's sweep.
    pub role: Option<Role>,
}

/// The kinds of view that have a limit each. Default views are bounded by the number of boards, and have none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pool {
    /// Views without a token that differ from the default only in their delay. A crowd picks hundreds of these for each
    /// board.
    Delayed,
    /// All other views. Viewers, players and overlays each have a pool of their own.
    Custom(Option<Role>),
}

impl ViewKey {
    pub fn pool(&self) -> Option<Pool> {
        let has_default_rows = self.options.has_default_rows();
        let is_delayed = !self.options.delay.is_zero();
        if has_default_rows && is_delayed && self.role.is_none() {
            Some(Pool::Delayed)
        } else if has_default_rows && !is_delayed && self.season.is_none() {
            None
        } else {
            Some(Pool::Custom(self.role))
        }
    }
}
