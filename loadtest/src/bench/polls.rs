//! Lobby polls of `top`, beside nginx serving the same bytes from a file. wrk sends them.

use std::net::SocketAddr;

use anyhow::{Context, ensure};
use bytes::Bytes;
use hyper::{Request, header};
use tokio::process::Command;

use super::{contender::Arena, process::Process};
use crate::{
    costs::{Kind, Mode, median},
    http::{Client, read_body, tls_settings},
};

const SECONDS: f64 = 4.0;
/// Which is faster depends on the file's size, so nginx gets both.
const NGINX_WAYS: [(&str, &str); 2] = [
    ("nginx, sendfile", "sendfile on; tcp_nopush on;"),
    ("nginx, read", "sendfile off;"),
];

/// Requests a second, and the server's CPU for each in microseconds.
async fn poll(
    server: &Process,
    address: SocketAddr,
    path: &str,
    encoding: &str,
) -> anyhow::Result<[f64; 2]> {
    let cpu_before = server.cpu_time()?;
    let arguments = [
        "-t1",
        "-c64",
        &format!("-d{SECONDS}s"),
        "-H",
        &format!("Accept-Encoding: {encoding}"),
        &format!("http://{address}{path}"),
    ];
    let output = String::from_utf8(Command::new("wrk").args(arguments).output().await?.stdout)?;
    ensure!(
        !output.contains("Non-2xx") && !output.contains("Socket errors"),
        "some polls failed\n{output}"
    );
    let number = |marker: &str, word| {
        output
            .lines()
            .find(|line| line.contains(marker))?
            .split_whitespace()
            .nth(word)?
            .parse::<f64>()
            .ok()
    };
    let (rate, requests) = number("Requests/sec", 1)
        .zip(number("requests in", 0))
        .with_context(|| format!("wrk said\n{output}"))?;
    Ok([
        rate,
        (server.cpu_time()? - cpu_before).as_secs_f64() * 1e6 / requests,
    ])
}

pub async fn compare(arena: &Arena<'_>, rounds: u32) -> anyhow::Result<()> {
    let ours = arena.start(Kind::Grandstand, Mode::Sse).await?;
    let path = format!("{}/top", ours.endpoint.season_path());
    let client = Client::new(ours.endpoint.clone(), tls_settings(None)?);
    let mut servers = Vec::new();
    for (name, way) in NGINX_WAYS {
        let settings = format!(
            "{way} keepalive_requests 1000000000; open_file_cache max=10; gzip_static on; gzip_vary on; root .; default_type application/json;\n\
             add_header Cache-Control \"public, max-age=2, stale-while-revalidate=2\"; add_header Access-Control-Allow-Origin *;"
        );
        let (process, address) = arena.nginx("", &settings, false).await?;
        servers.push((name, process, address, "/top"));
    }
    servers.insert(
        0,
        ("grandstand", ours.process, ours.endpoint.address, &path),
    );

    println!("\nPolls of the top 100 over 64 connections");
    println!("encoding  server           requests/s  CPU/request");
    for (encoding, file) in [("gzip", "top.gz"), ("identity", "top")] {
        let response = client
            .send(
                Request::get(&path).header(header::ACCEPT_ENCODING, encoding),
                Bytes::new(),
            )
            .await?;
        std::fs::write(arena.file(file), read_body(response).await?)?;
        let mut runs = vec![Vec::new(); servers.len()];
        for turn in 0..rounds as usize * servers.len() {
            let (_, process, address, path) = &servers[turn % servers.len()];
            runs[turn % servers.len()].push(poll(process, *address, path, encoding).await?);
        }
        for ((name, ..), runs) in servers.iter().zip(runs) {
            let [rate, cpu] =
                [0, 1].map(|figure| median(runs.iter().map(|run| run[figure])).unwrap_or_default());
            println!("{encoding:<9} {name:<16} {rate:>10.0}  {cpu:>8.2} µs");
        }
    }
    Ok(())
}
