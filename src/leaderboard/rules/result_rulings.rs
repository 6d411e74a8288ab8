//! Rulings on one result: approve, reject, void and correct.

use super::{
    fault::Fault,
    holds,
    recount::Recount,
    ruling::{ResultRuling, Verdict},
    submission::subscores,
    update::BoardUpdate,
};
use crate::board::{MatchResult, Outcome, ResultId};

pub fn rule_on_result(
    update: &mut BoardUpdate,
    id: &ResultId,
    ruling: &ResultRuling,
    recount: &mut Recount,
) -> Result<Verdict, Fault> {
    let unknown = || {
        Fault::Unknown(format!(
            "player {:?} has no result in match {:?}",
            id.player_id, id.match_id
        ))
    };
    let (old, _) = update.rows.result(id).ok_or_else(unknown)?;
    let new = match ruling {
        ResultRuling::Approve => holds::approved(update, old),
        ResultRuling::Reject if old.holds.is_empty() && !old.is_void => {
            return Err(Fault::Conflict(
                "that result is not held; to take it off the board, void it".into(),
            ));
        }
        ResultRuling::Reject | ResultRuling::Void => MatchResult {
            is_void: true,
            ..old.clone()
        },
        ResultRuling::Correct {
            score,
            subscores: given,
        } => {
            let mut outcome = Outcome {
                score: score.units("score", update.rules.decimals)?,
                ..old.outcome.clone()
            };
            if let Some(given) = given {
                outcome.subscores = subscores(given, &update.rules)?;
            }
            let mut new = old.clone();
            new.correct(outcome);
            new
        }
    };
    if new == *old {
        return Ok(Verdict::default());
    }
    let is_voided = new.is_void && !old.is_void;
    recount.include(update, &id.player_id, new.outcome.ended_at_ms);
    update.store_result(id, new);
    Ok(Verdict {
        took_effect: true,
        added: 0,
        changed: (!is_voided).into(),
        voided: is_voided.into(),
    })
}
