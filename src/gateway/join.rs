//! Lets a newcomer join a stream: checks the limits, finds or opens the view, and registers the pins.

use std::sync::{Arc, atomic::Ordering};

use super::{
    address_usage::AddressKey,
    admission::{Caller, GatewayStatus, TokenSlot},
    around::{PinRequest, Pins, Tracker},
    board::Board,
    clock::millis,
    fanout::Subscription,
    refusal::{Busy, Refusal},
    service::{Gateway, Target},
    shed::HIGHEST_LEVEL,
    tracker_task::TrackerTask,
    view::ViewKey,
    view_options::ViewOptions,
};
use crate::board::Calendar;

impl Gateway {
    /// Admits a viewer to a stream. The viewer is to follow `players`, each with `radius` neighbours on both sides.
    pub async fn admit(
        &self,
        target: &Target,
        caller: &Caller,
        options: ViewOptions,
        (players, radius): (&[&str], usize),
    ) -> Result<Subscription, Refusal> {
        let board = self.board(&target.board)?;
        let moment = board.moment(target.season.as_ref(), options.delay).await?;
        let address = self.admission.address_key(caller.address);
        let status = GatewayStatus {
            viewers: self.viewers(),
            shed_level: self.shed.level_for_newcomers(),
            is_draining: self.is_draining.load(Ordering::Relaxed),
        };
        // The rare paths are boxed, so that they do not make every newcomer's future larger.
        let (token_slot, overridden_refusal) = match self.admission.enter(caller, status) {
            Ok(token_slot) => (token_slot, None),
            Err(busy) if Box::pin(self.may_replace_a_viewer(address, busy)).await => {
                (self.admission.enter_as_replacement(caller)?, Some(busy))
            }
            Err(busy) => return Err(busy.into()),
        };
        let role = token_slot.as_ref().map(TokenSlot::role);
        // A season that never ends is always the current one, so both names share a view.
        let is_endless = board.source().rules.calendars().eq([&Calendar::AllTime]);
        let season = if is_endless {
            None
        } else {
            target.season.clone()
        };
        let key = ViewKey {
            board: board.id.clone(),
            season,
            options,
            role,
        };
        let audience = match self.views.audience(&key, &board, &moment, None) {
            Some(audience) => audience,
            None => {
                let freed = Box::pin(self.evictor.free_a_view(address, key.pool())).await;
                self.views
                    .audience(&key, &board, &moment, freed)
                    .ok_or(Busy::TooManyViews)?
            }
        };
        if let Some(busy) = overridden_refusal
            && !Box::pin(self.evictor.free_a_stream(address)).await
        {
            return Err(busy.into());
        }
        let pins = (!players.is_empty()).then(|| self.pins(&board, &key, caller, players, radius));
        Ok(Subscription {
            audience,
            address: token_slot.is_none().then_some(address),
            token_slot,
            pins,
        })
    }

    fn pins(
        &self,
        board: &Arc<Board>,
        view: &ViewKey,
        caller: &Caller,
        players: &[&str],
        radius: usize,
    ) -> Pins {
        let tracker = board.tracker(&view.season, || {
            let tracker = Arc::new(Tracker::new(self.around_budget.clone()));
            let task = TrackerTask {
                tracker: tracker.clone(),
                board: board.clone(),
                season: view.season.clone(),
                shed: self.shed.clone(),
            };
            tokio::spawn(task.run());
            tracker
        });
        let ranking = &board.source().ranking;
        let ids: Vec<Box<str>> = players
            .iter()
            .map(|asked| ranking.shown_id(asked))
            .collect();
        // A stream that found no free slot of its token has no role, and so no priority.
        let has_priority =
            |asked: &str| view.role.is_some() && caller.has_priority_for(Some(asked));
        let requests: Vec<_> = ids
            .iter()
            .zip(players)
            .map(|(id, asked)| PinRequest {
                id,
                asked,
                has_priority: has_priority(asked),
            })
            .collect();
        Pins::new(tracker, &requests, radius, millis(view.options.delay))
    }

    async fn may_replace_a_viewer(&self, newcomer: AddressKey, busy: Busy) -> bool {
        let is_closed_by_admin = self.shed.levels().admin_level == Some(HIGHEST_LEVEL);
        matches!(busy, Busy::TooManyViewers | Busy::NewcomersShed)
            && !is_closed_by_admin
            && self.evictor.can_free_a_stream(newcomer).await
    }
}
