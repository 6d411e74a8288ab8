//! The usual Rust server: axum and tokio-tungstenite with their defaults, and a task per viewer. Each frame is
//! still serialised only once.

use std::{convert::Infallible, sync::Arc};

use axum::{
    Router,
    extract::{Request, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response, Sse, sse::Event},
    routing::get,
};
use futures_util::{SinkExt, Stream, StreamExt, stream};
use grandstand::gateway::wire::{Update, Variant};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::{net::TcpListener, sync::broadcast};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Message, Utf8Bytes, handshake::derive_accept_key, protocol::Role},
};

use super::Ticks;
use crate::bench::workload::Frames;

struct Hub {
    full: Utf8Bytes,
    diffs: broadcast::Sender<Utf8Bytes>,
}

fn text(update: &Update, variant: Variant) -> Utf8Bytes {
    update
        .json(variant)
        .clone()
        .try_into()
        .expect("JSON is UTF-8")
}

pub async fn serve(listener: TcpListener, mut frames: Frames, ticks: Ticks) -> anyhow::Result<()> {
    let hub = Arc::new(Mutex::new(Hub {
        full: text(frames.latest(), Variant::Full),
        diffs: broadcast::channel(16).0,
    }));
    let router = Router::new()
        .route("/v2/boards/{*board}", get(open))
        .with_state(hub.clone());
    tokio::spawn(axum::serve(listener, router).into_future());
    loop {
        frames.advance(ticks.recv_async().await?).await?;
        let mut hub = hub.lock();
        hub.full = text(frames.latest(), Variant::Full);
        hub.diffs
            .send(text(frames.latest(), Variant::Next { streak: 0 }))
            .ok();
    }
}

fn subscribe(hub: &Hub) -> impl Stream<Item = Utf8Bytes> + use<> {
    let diffs = stream::unfold(hub.diffs.subscribe(), async |mut diffs| {
        Some((diffs.recv().await.ok()?, diffs))
    });
    stream::iter([hub.full.clone()]).chain(diffs)
}

async fn open(State(hub): State<Arc<Mutex<Hub>>>, request: Request) -> Response {
    let frames = subscribe(&hub.lock());
    let Some(key) = request.headers().get(header::SEC_WEBSOCKET_KEY) else {
        return Sse::new(
            frames.map(|json| Ok::<_, Infallible>(Event::default().data(json.as_str()))),
        )
        .into_response();
    };
    let accept = derive_accept_key(key.as_bytes());
    tokio::spawn(push(request, frames));
    let headers = [
        (header::UPGRADE, "websocket"),
        (header::CONNECTION, "upgrade"),
        (header::SEC_WEBSOCKET_ACCEPT, &accept),
    ];
    (StatusCode::SWITCHING_PROTOCOLS, headers).into_response()
}

async fn push(request: Request, frames: impl Stream<Item = Utf8Bytes>) -> anyhow::Result<()> {
    let upgraded = TokioIo::new(hyper::upgrade::on(request).await?);
    let mut socket = WebSocketStream::from_raw_socket(upgraded, Role::Server, None).await;
    let mut frames = std::pin::pin!(frames);
    loop {
        tokio::select! {
            Some(json) = frames.next() => socket.send(Message::Text(json)).await?,
            received = socket.next() => if received.transpose()?.is_none() { return Ok(()) },
        }
    }
}
