//! The floor: one `send()` of the gateway's own bytes per viewer, and nothing else. It never reads, pings or polls.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use anyhow::{Context, ensure};
use grandstand::gateway::wire::{Encoding, Handshake, Update, Variant};
use hyper::{HeaderMap, Version, header::HeaderName};
use tokio::net::TcpListener;

use super::Ticks;
use crate::bench::workload::Frames;

pub async fn serve(listener: TcpListener, mut frames: Frames, ticks: Ticks) -> anyhow::Result<()> {
    let mut viewers: Vec<(TcpStream, Encoding)> = Vec::new();
    // Shared by all, so it is that of the latest newcomer.
    let mut streak = 0u8;
    loop {
        tokio::select! {
            accepted = listener.accept() => {
                viewers.extend(greet(accepted?.0.into_std()?, frames.latest()));
                streak = 0;
            }
            version = ticks.recv_async() => {
                frames.advance(version?).await?;
                let update = frames.latest();
                viewers.retain_mut(|(socket, encoding)| {
                    socket.write_all(update.bytes(*encoding, Variant::Next { streak }, false)).is_ok()
                });
                streak = streak.saturating_add(1);
            }
        }
    }
}

fn greet(mut socket: TcpStream, update: &Update) -> anyhow::Result<(TcpStream, Encoding)> {
    socket.set_nonblocking(false)?;
    let mut buffer = [0; 1024];
    let length = socket.read(&mut buffer)?;
    let mut fields = [httparse::EMPTY_HEADER; 16];
    let mut request = httparse::Request::new(&mut fields);
    ensure!(
        request.parse(&buffer[..length])?.is_complete(),
        "a request comes in one packet on loopback"
    );
    let mut headers = HeaderMap::new();
    for field in request.headers.iter() {
        headers.insert(field.name.parse::<HeaderName>()?, field.value.try_into()?);
    }
    let may_compress = !request.path.context("no path")?.contains("compress=off");
    let handshake = Handshake::new(Version::HTTP_11, &headers, may_compress)?;
    socket.write_all(
        &[
            &handshake.preamble(1000).bytes[..],
            update.bytes(handshake.encoding, Variant::Full, false),
        ]
        .concat(),
    )?;
    Ok((socket, handshake.encoding))
}
