//! What an admin can do to an attached or merged board, and see of it.

use std::sync::Arc;

use super::board::{AGE_FOR_A_READ, AGE_FOR_A_TICK, OverriddenBoard};
use crate::{
    board::{Season, timestamp},
    frame::{Row, TOP},
    leaderboard::{
        moderation::{overview::Overview, true_rows::TrueRow},
        rules::{
            fault::Fault,
            overrides::{FrozenTop, MOST_BANNED, Override, Overrides},
            ruling::{Command, LoggedRuling, PlayerRuling, Ruling, Verdict},
        },
    },
    source::Ranking,
};

const MAX_MEMBER_BYTES: usize = 1024;

impl OverriddenBoard {
    pub async fn ruling_log(&self) -> Result<Vec<LoggedRuling>, Fault> {
        Ok(self.overrides(AGE_FOR_A_TICK).await?.log.clone())
    }

    pub async fn overview(&self, season: &Season) -> Result<Overview, Fault> {
        let state = self.prepare(season).await?;
        let overrides = self.overrides(AGE_FOR_A_READ).await?;
        let all = self
            .plain
            .ranking
            .rows(season, 0, TOP + overrides.banned.len())
            .await?;
        let rows = self.without_banned(&all, &overrides, TOP);
        let public = self.without_banned(
            overrides.frozen_rows(season).unwrap_or(&all),
            &overrides,
            TOP,
        );
        let true_row = |row: Arc<Row>| TrueRow {
            public_rank: public
                .iter()
                .position(|other| other.player_id == row.player_id)
                .map(|at| at + 1),
            row,
            withheld: 0,
        };
        Ok(Overview {
            frozen_at: overrides
                .frozen
                .as_ref()
                .map(|frozen| timestamp(frozen.since_ms)),
            is_frozen: overrides.frozen.is_some(),
            banned: overrides.banned.clone(),
            entries: Some(rows.into_iter().map(true_row).collect()),
            ..Overview::new(&self.plain.rules, season, state, self.now_ms().await?)
        })
    }

    pub async fn rule(&self, mut ruling: Ruling) -> Result<Verdict, Fault> {
        let command = ruling.take_command()?;
        let now_ms = self.now_ms().await?;
        let (change, changed) = self.override_for(command, now_ms).await?;
        let mut verdict = Verdict::changed(changed);
        let apply = |overrides: &mut Overrides| {
            verdict.took_effect = overrides.apply(&change, |text| self.shown_id(text))?;
            overrides.log_ruling(ruling.clone(), verdict, now_ms);
            Ok(verdict.took_effect && !ruling.dry_run)
        };
        if self.store.change(&self.plain.id, now_ms, apply).await? {
            // After this long every process has read the new overrides.
            tokio::time::sleep(AGE_FOR_A_READ).await;
        }
        Ok(verdict)
    }

    /// Returns the override with the number of players that it was found to apply to.
    async fn override_for(
        &self,
        command: Command,
        now_ms: i64,
    ) -> Result<(Override, usize), Fault> {
        let season = self.plain.rules.calendar.current(now_ms.cast_unsigned());
        match command {
            Command::OnPlayer(player_id, ruling @ (PlayerRuling::Ban | PlayerRuling::Unban)) => {
                if player_id.len() > MAX_MEMBER_BYTES {
                    return Err(Fault::Malformed(format!(
                        "player_id is limited to {MAX_MEMBER_BYTES} bytes; give the id that the board shows"
                    )));
                }
                let found = self.plain.ranking.locate(&season, &player_id).await?;
                let count = usize::from(found.is_some());
                let text = found.map_or(player_id, |found| match found.member {
                    Some(member) if member.len() <= MAX_MEMBER_BYTES => member.into(),
                    _ => found.player_id.into(),
                });
                Ok((if matches!(ruling, PlayerRuling::Ban) { Override::Ban(text) } else { Override::Unban(text) }, count))
            }
            Command::Freeze { at: None } => {
                // The extra rows close the ranks if players are banned during the freeze.
                let rows = self.plain.ranking.rows(&season, 0, TOP + MOST_BANNED).await?;
                Ok((Override::Freeze(FrozenTop { since_ms: now_ms, season: season.id, rows }), 0))
            }
            Command::RevealAll => Ok((Override::Reveal, 0)),
            _ => Err(Fault::Conflict("an attached board has no ledger, and takes only ban, unban, freeze (at once) and reveal".into())),
        }
    }
}
