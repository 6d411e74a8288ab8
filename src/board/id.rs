//! Names of boards and seasons. A parsed name is safe as it is in a URL, a header, a store key and a log line.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_NAME_LENGTH: usize = 64;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidId {
    #[error("a board is named GAME/MODE, such as g1/m03, not {0:?}")]
    Shape(String),
    #[error(
        "{part} {name:?} must be 1 to {MAX_NAME_LENGTH} letters, digits, '-', '_' or '.', and not start with '.'"
    )]
    Name { part: &'static str, name: String },
}

fn checked(part: &'static str, name: &str) -> Result<Box<str>, InvalidId> {
    let is_valid = (1..=MAX_NAME_LENGTH).contains(&name.len())
        && !name.starts_with('.')
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    if is_valid {
        Ok(name.into())
    } else {
        Err(InvalidId::Name {
            part,
            name: name.to_owned(),
        })
    }
}

/// A game and one of its modes, written `g1/m03`.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String", into = "String")]
pub struct BoardId {
    game: Box<str>,
    mode: Box<str>,
}

impl BoardId {
    pub fn new(game: &str, mode: &str) -> Result<Self, InvalidId> {
        Ok(Self {
            game: checked("game", game)?,
            mode: checked("mode", mode)?,
        })
    }

    /// Returns the name of the frame log that one season has to itself. No board can have it.
    pub fn season_log(&self, season: &SeasonId) -> Self {
        Self {
            game: self.game.clone(),
            mode: format!("{}/{season}", self.mode).into(),
        }
    }

    pub fn game(&self) -> &str {
        &self.game
    }

    pub fn mode(&self) -> &str {
        &self.mode
    }
}

impl FromStr for BoardId {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        let (game, mode) = text
            .split_once('/')
            .ok_or_else(|| InvalidId::Shape(text.to_owned()))?;
        Self::new(game, mode)
    }
}

impl TryFrom<String> for BoardId {
    type Error = InvalidId;

    fn try_from(text: String) -> Result<Self, InvalidId> {
        text.parse()
    }
}

impl From<BoardId> for String {
    fn from(id: BoardId) -> Self {
        id.to_string()
    }
}

impl fmt::Display for BoardId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.game, self.mode)
    }
}

/// One season of a board, such as `all` or `2026-w39`.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String")]
pub struct SeasonId(Box<str>);

impl SeasonId {
    /// The season that never ends.
    pub fn all() -> Self {
        Self("all".into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for SeasonId {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        checked("season", text).map(Self)
    }
}

impl TryFrom<String> for SeasonId {
    type Error = InvalidId;

    fn try_from(text: String) -> Result<Self, InvalidId> {
        text.parse()
    }
}

impl fmt::Display for SeasonId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_board_id_reads_back_as_written() {
        assert_eq!(
            "g1/m0.3_x-y".parse::<BoardId>().unwrap().to_string(),
            "g1/m0.3_x-y"
        );
    }

    #[test]
    fn names_that_would_change_a_url_or_a_key_are_refused() {
        let too_long = format!("g/{}", "m".repeat(65));
        for text in [
            "g1", "g1/", "/m", "g/m/x", "g:1/m", "g/..", "g/{m}", "g/m\n", "é/m", &too_long,
        ] {
            assert!(text.parse::<BoardId>().is_err(), "{text:?}");
        }
    }
}
