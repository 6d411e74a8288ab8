//! Carries a ruling out: loads what its rule needs, applies the rule, and logs the ruling in the same commit.

use super::{holds, listing::read_logged, sheets};
use crate::{
    board::{ResultId, ResultState, Season},
    leaderboard::{
        board::Leaderboard,
        rules::{
            fault::Fault,
            holds::{freeze, unschedule},
            player_rulings::PlayerChange,
            recount::Recount,
            result_rulings::rule_on_result,
            ruling::{
                Command, PlayerRuling, ResultRuling, Ruling, RulingAnswer, SeasonRuling, Verdict,
            },
            season_rulings,
            sheets::season_to_replace,
            submission::check_id,
        },
        transaction::WriteTransaction,
    },
    store::ledger::tables::{
        results::{PlayerScan, QueueScan, TimeScan},
        rulings,
    },
};

pub async fn rule(board: &Leaderboard, mut ruling: Ruling) -> Result<RulingAnswer, Fault> {
    let command = ruling.take_command()?;
    if let Command::OnResult(ResultId { player_id, .. }, _) | Command::OnPlayer(player_id, _) =
        &command
    {
        check_id("player_id", player_id)?;
    }
    let mut transaction = if ruling.dry_run {
        WriteTransaction::begin_dry_run(board).await?
    } else {
        WriteTransaction::begin(board).await?
    };
    let answer = carry_out(&mut transaction, command, &mut ruling).await?;
    if ruling
        .expect
        .take()
        .is_some_and(|expected| expected != answer.verdict)
    {
        return Err(Fault::Conflict(
            "the board has changed since the preview, so nothing was done".into(),
        ));
    }
    if ruling.dry_run {
        return Ok(answer);
    }
    if answer.verdict.took_effect {
        transaction.update.log_ruling(ruling, answer.verdict);
        transaction.commit().await?;
    }
    Ok(answer.verdict.into())
}

/// `logged` is the ruling as the log will have it, which says what it turned out to apply to.
async fn carry_out(
    transaction: &mut WriteTransaction<'_>,
    command: Command,
    logged: &mut Ruling,
) -> Result<RulingAnswer, Fault> {
    let verdict = match command {
        Command::OnResult(id, ruling) => on_result(transaction, &id, &ruling).await?,
        Command::OnPlayer(player_id, ruling) => on_player(transaction, &player_id, &ruling).await?,
        Command::OnSeason(name, ruling) => {
            let season = season_rulings::begun_season(&transaction.update, &name)?;
            logged.season = Some(season.id.to_string());
            transaction
                .load_seasons(std::slice::from_ref(&season.id))
                .await?;
            match ruling {
                SeasonRuling::Finish => season_rulings::finish(&mut transaction.update, &season),
                SeasonRuling::Reopen => reopen(transaction, &season).await?,
                SeasonRuling::Certify => {
                    season_rulings::end_settling(&mut transaction.update, &season)?
                }
            }
        }
        Command::Clear => season_rulings::clear(&mut transaction.update),
        Command::Enter(sheet) => return sheets::enter(transaction, sheet).await,
        Command::Replace {
            results,
            season: name,
            round,
        } => {
            let season = season_to_replace(&transaction.update, &results, name.as_deref())?;
            logged.season = name
                .and(season.as_ref())
                .map(|season| season.id.to_string());
            return sheets::replace(transaction, results, season, round.as_deref()).await;
        }
        Command::Freeze { at } => freeze(&mut transaction.update, at)?,
        Command::Unschedule => unschedule(&mut transaction.update)?,
        Command::RevealNext => {
            *logged = logged
                .clone()
                .naming(&holds::reveal_next(transaction).await?);
            Verdict::changed(1)
        }
        Command::RevealAll => holds::reveal_all(transaction).await?,
        Command::Delay { seconds } => holds::set_delay(transaction, seconds).await?,
    };
    Ok(verdict.into())
}

async fn on_result(
    transaction: &mut WriteTransaction<'_>,
    id: &ResultId,
    ruling: &ResultRuling,
) -> Result<Verdict, Fault> {
    transaction
        .load(|update, wanted| {
            update.rows.want_result(id, wanted);
            update.rows.want_player(&id.player_id, wanted);
        })
        .await?;
    let mut recount = Recount::default();
    let verdict = rule_on_result(&mut transaction.update, id, ruling, &mut recount)?;
    transaction.recount(recount).await?;
    Ok(verdict)
}

async fn on_player(
    transaction: &mut WriteTransaction<'_>,
    player_id: &str,
    ruling: &PlayerRuling,
) -> Result<Verdict, Fault> {
    transaction
        .load(|update, wanted| update.rows.want_player(player_id, wanted))
        .await?;
    let mut change = PlayerChange::begin(&mut transaction.update, player_id, ruling);
    let mut recount = Recount::default();
    let mut scan = PlayerScan::new(vec![player_id.to_owned()], transaction.rows_per_scan());
    while let Some(results) = scan.next(&mut transaction.ledger).await? {
        transaction.flush_if_large().await?;
        transaction
            .load(|update, wanted| update.rows.want_player(player_id, wanted))
            .await?;
        for stored in results {
            change.apply_to(&mut transaction.update, stored, &mut recount);
        }
    }
    if matches!(ruling, PlayerRuling::Erase) {
        for row in rulings::naming(&mut transaction.ledger, player_id).await? {
            change.forget_in_log(&mut transaction.update, read_logged(&row)?);
        }
    }
    transaction.recount(recount).await?;
    Ok(change.finish(&mut transaction.update))
}

/// The verdict counts the results that waited for review only because their season was closed.
async fn reopen(transaction: &mut WriteTransaction<'_>, season: &Season) -> Result<Verdict, Fault> {
    if !transaction.update.is_closed(season) {
        return Ok(Verdict::default());
    }
    let ids = season_rulings::seasons_to_reopen(&transaction.update, season)?;
    transaction.load_seasons(&ids).await?;
    let missed_ms = season_rulings::reopen(&mut transaction.update, season, &ids);

    // Matches that ended while the season was finished were stored for the board's other seasons.
    let mut recount = Recount::default();
    let mut scan = TimeScan::new(
        missed_ms.unwrap_or_default(),
        None,
        transaction.rows_per_scan(),
    );
    while let Some(results) = scan.next(&mut transaction.ledger).await? {
        for stored in results {
            recount.include(
                &mut transaction.update,
                &stored.id.player_id,
                stored.result.outcome.ended_at_ms,
            );
        }
    }
    transaction.recount(recount).await?;

    let in_review = QueueScan::all(ResultState::InReview, transaction.rows_per_scan());
    Ok(Verdict::changed(
        transaction
            .apply_to_queue(in_review, season_rulings::lift_late_hold)
            .await?,
    ))
}
