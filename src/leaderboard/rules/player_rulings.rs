//! Rulings on a player: ban, unban, rename and erase. Each goes through all of the player's results.

use super::{
    holds,
    recount::Recount,
    ruling::{LoggedRuling, PlayerRuling, Ruling, Verdict},
    update::BoardUpdate,
};
use crate::{
    board::{Player, StoredResult},
    frame::RedactionKind,
};

/// A ruling that is under way. It is given the player's results, and is finished once they have been counted again.
pub struct PlayerChange<'a> {
    player_id: &'a str,
    ruling: &'a PlayerRuling,
    verdict: Verdict,
    last_result_ms: Option<i64>,
}

impl<'a> PlayerChange<'a> {
    pub fn begin(update: &mut BoardUpdate, player_id: &'a str, ruling: &'a PlayerRuling) -> Self {
        let old = update.rows.player(player_id);
        let new = match ruling {
            PlayerRuling::Ban => Player {
                is_banned: true,
                ..old.clone()
            },
            PlayerRuling::Unban => Player {
                is_banned: false,
                ..old.clone()
            },
            PlayerRuling::Rename(name) => Player {
                name: name.clone(),
                ..old.clone()
            },
            PlayerRuling::Erase => Player::default(),
        };
        let verdict = Verdict::effect_if(new != old);
        update.rows.set_player(player_id, new);
        Self {
            player_id,
            ruling,
            verdict,
            last_result_ms: None,
        }
    }

    pub fn apply_to(
        &mut self,
        update: &mut BoardUpdate,
        stored: StoredResult,
        recount: &mut Recount,
    ) {
        let ended_at_ms = stored.result.outcome.ended_at_ms;
        self.verdict.changed += 1;
        self.last_result_ms = self.last_result_ms.max(Some(ended_at_ms));
        recount.include(update, self.player_id, ended_at_ms);

        let id = stored.id.clone();
        if matches!(self.ruling, PlayerRuling::Erase) {
            self.verdict.took_effect = true;
            update.rows.provide_scanned(stored);
            update.delete_result(&id);
            return;
        }
        let mut result = stored.result.clone();
        // A reveal passes over a banned player, whose results so catch up with the freeze here.
        if !result.holds.is_empty() {
            holds::follow_freeze(update, &mut result);
        }
        if result != stored.result
            || result.state(&update.rows.player(self.player_id)) != stored.state
        {
            update.rows.provide_scanned(stored);
            update.store_result(&id, result);
        }
    }

    /// An erasure also takes the player's id and the notes out of each ruling that names them.
    pub fn forget_in_log(&mut self, update: &mut BoardUpdate, logged: LoggedRuling) {
        self.verdict.took_effect = true;
        update.effects.rulings.push(LoggedRuling {
            ruling: Ruling::new(logged.ruling.action),
            ..logged
        });
    }

    pub fn finish(self, update: &mut BoardUpdate) -> Verdict {
        let redaction = match self.ruling {
            PlayerRuling::Ban => RedactionKind::Ban,
            PlayerRuling::Unban => RedactionKind::Unban,
            PlayerRuling::Erase => RedactionKind::Erase,
            PlayerRuling::Rename(name) => {
                RedactionKind::Rename(name.clone().or_else(|| self.name_in_results(update)))
            }
        };
        update.redact(self.player_id, redaction);
        self.verdict
    }

    /// Returns the name of the player's standing in the season of their last result.
    fn name_in_results(&self, update: &mut BoardUpdate) -> Option<String> {
        let season = update.seasons_at(self.last_result_ms?).into_iter().next()?;
        let (_, name) = update
            .rows
            .standing(&season.id, self.player_id)?
            .name
            .as_ref()?;
        Some(name.clone())
    }
}
