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
        // Ctrl-C is caught only to restore a terminal. In a pipe its default action is kept, which
        // also ends a blocked write.
        stopped = tokio::signal::ctrl_c(), if is_terminal => Ok(stopped?),
    };
    // A closed pipe is no error: a reader such as `head` has seen enough.
    outcome.or_else(|error| match error.downcast_ref::<io::Error>() {
        Some(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        _ => Err(error),
    })
}
