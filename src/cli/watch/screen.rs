//! Draws a board as text: in place on a terminal, one after another in a pipe.

use std::io::{self, IsTerminal, Write};

use crossterm::{
    cursor, execute, queue,
    style::{Print, Stylize},
    terminal::{self, Clear, ClearType},
};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::frame::{FullFrame, Version, printable};

const NAME_WIDTH: usize = 28;

pub struct Screen {
    pub is_terminal: bool,
    board: Option<FullFrame>,
}

impl Screen {
    pub fn open() -> io::Result<Self> {
        let is_terminal = io::stdout().is_terminal();
        if is_terminal {
            execute!(
                io::stdout(),
                terminal::EnterAlternateScreen,
                terminal::DisableLineWrap,
                cursor::Hide
            )?;
        }
        Ok(Self {
            is_terminal,
            board: None,
        })
    }

    pub fn show_board(&mut self, board: &FullFrame) -> io::Result<()> {
        // After a restart, a gateway has no delayed board until the delay has passed. The last rows
        // are kept meanwhile.
        let last = self
            .board
            .as_ref()
            .filter(|last| board.version == Version(0) && last.board == board.board);
        let kept = last.map(|last| FullFrame {
            state: board.state,
            ..last.clone()
        });
        let board = kept.as_ref().unwrap_or(board);
        if !self.is_terminal && self.board.as_ref() == Some(board) {
            return Ok(());
        }
        let before = self.board.replace(board.clone());
        let stale = board
            .stale_regions
            .iter()
            .map(|region| format!(", {} is stale", printable(region)));
        self.draw(
            &format!("{}{}", board.state, stale.collect::<String>()),
            before.as_ref(),
        )
    }

    pub fn show_interruption(&mut self, cause: &str) -> io::Result<()> {
        let status = format!("reconnecting: {}", printable(cause));
        if self.is_terminal {
            self.draw(&status, None)
        } else {
            writeln!(io::stderr(), "{status}")
        }
    }

    fn draw(&self, status: &str, before: Option<&FullFrame>) -> io::Result<()> {
        let title = self
            .board
            .as_ref()
            .map_or("Grandstand", |board| &board.title);
        let heading = format!("{}  [{status}]", printable(title));
        let rows = self
            .board
            .as_ref()
            .map(|board| rows(board, before))
            .unwrap_or_default();
        let mut out = Vec::new();
        if self.is_terminal {
            queue!(
                out,
                cursor::MoveTo(0, 0),
                Print(heading.bold()),
                Clear(ClearType::UntilNewLine)
            )?;
            for row in rows
                .iter()
                .take(usize::from(terminal::size()?.1).saturating_sub(1))
            {
                queue!(
                    out,
                    cursor::MoveToNextLine(1),
                    Print(row),
                    Clear(ClearType::UntilNewLine)
                )?;
            }
            queue!(out, Clear(ClearType::FromCursorDown))?;
        } else {
            writeln!(out, "{heading}\n{}\n", rows.join("\n"))?;
        }
        io::stdout().write_all(&out)?;
        io::stdout().flush()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        if self.is_terminal {
            execute!(
                io::stdout(),
                cursor::Show,
                terminal::EnableLineWrap,
                terminal::LeaveAlternateScreen
            )
            .ok();
        }
    }
}

fn rows(board: &FullFrame, before: Option<&FullFrame>) -> Vec<String> {
    let mut place = 0;
    let lines = board.entries.iter().map(|entry| {
        let row = &entry.row;
        if !row.tied {
            place = entry.rank;
        }
        let was = before.and_then(|before| {
            before
                .entries
                .iter()
                .find(|old| old.row.player_id == row.player_id)
        });
        let climbed = was.map_or(0, |was| was.rank.saturating_sub(entry.rank));
        let mark = if climbed > 0 {
            format!("  ▲{climbed}")
        } else {
            String::new()
        };
        let name = fit_to_column(&printable(row.shown_name()));
        format!(
            "{place:>3}  {name} {:>14}{mark}",
            row.score.display(board.format, board.decimals)
        )
    });
    lines.collect()
}

fn fit_to_column(name: &str) -> String {
    let mut width = 0;
    let fits = |c: &char| {
        width += c.width().unwrap_or(0);
        width < NAME_WIDTH
    };
    let name = if name.width() > NAME_WIDTH {
        name.chars().take_while(fits).chain(['…']).collect()
    } else {
        name.to_owned()
    };
    format!(
        "{name}{}",
        " ".repeat(NAME_WIDTH.saturating_sub(name.width()))
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_text() {
        assert_eq!(printable("a\u{1b}[2J\u{9b}\n\u{202E}é"), "a�[2J���é");
    }

    #[test]
    fn names_of_any_width_fill_their_column() {
        for name in [
            "",
            "影狐",
            &"影".repeat(40),
            &"x".repeat(28),
            &"x".repeat(29),
        ] {
            assert_eq!(fit_to_column(name).width(), NAME_WIDTH, "{name}");
        }
    }
}
