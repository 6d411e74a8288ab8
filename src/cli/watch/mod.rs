//! `grandstand watch`: follows a stream, and reconnects until it is told to stop.

mod screen;

use std::io;

use screen::Screen;
use url::Url;

use crate::{
    board::stream_url,
    client::{
        spectator::{StreamEvent, spectate},
        with_compact_frames,
    },
};

#[derive(clap::Args)]
pub struct Options {
    /// A board's page or its stream, such as http://127.0.0.1:8080/watch/demo/finals
    #[arg(value_parser = stream_url)]
    url: Url,
}

pub async fn run(Options { url }: Options) -> anyhow::Result<()> {
    let mut screen = Screen::open()?;
    let is_terminal = screen.is_terminal;
    let show = |event: StreamEvent| match event {
        StreamEvent::Board(board) => screen.show_board(board),
        StreamEvent::Interruption(cause) => screen.show_interruption(cause),
    };
    let outcome = tokio::select! {
        failure = spectate(with_compact_frames(url), std::time::Duration::MAX, show) => Err(failure),
        // Only a terminal needs restoring. In a pipe, Ctrl-C must also end a write that is blocked.
        stopped = tokio::signal::ctrl_c(), if is_terminal => Ok(stopped?),
    };
    // A reader such as `head` has seen enough.
    outcome.or_else(|error| match error.downcast_ref::<io::Error>() {
        Some(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        _ => Err(error),
    })
}
