//! Starts any of the servers under test, and gives it the board's traffic.

use std::{
    env::current_exe,
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, ensure};
use bytes::Bytes;
use grandstand::{
    frame::{TOP, Version},
    gateway::wire::{FrameKind, Variant},
};
use hyper::Request;
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::Command,
    time::sleep,
};

use super::{
    process::{Cores, Process},
    workload::{BOARD, Frames, TICK, next_tick},
};
use crate::{
    costs::{Kind, Mode, name},
    endpoint::Endpoint,
    http::{Client, read_body, tls_settings},
};

/// Continues a `listen`. The key exchange is named, since a system's OpenSSL settings may pick a far slower one.
const NGINX_TLS: &str = " ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem; ssl_protocols TLSv1.3; ssl_ecdh_curve X25519";

#[derive(clap::Args)]
#[command(next_help_heading = "Peers")]
pub struct Programs {
    /// From `npm install bun`.
    #[arg(long, value_name = "PROGRAM", default_value = "bun")]
    bun: PathBuf,
    #[arg(long, value_name = "PROGRAM", default_value = "/usr/sbin/nginx")]
    nginx: PathBuf,
    /// From Debian's libnginx-mod-nchan.
    #[arg(
        long,
        value_name = "FILE",
        default_value = "/usr/lib/nginx/modules/ngx_nchan_module.so"
    )]
    nchan: PathBuf,
}

pub fn is_installed(program: impl AsRef<Path>) -> bool {
    std::process::Command::new(program.as_ref())
        .arg("-v")
        .output()
        .is_ok()
}

impl Programs {
    pub fn has_nginx(&self) -> bool {
        is_installed(&self.nginx)
    }

    pub fn has(&self, kind: Kind) -> bool {
        match kind {
            Kind::Bun => is_installed(&self.bun),
            Kind::Nchan => self.has_nginx() && self.nchan.exists(),
            Kind::Bare | Kind::Grandstand | Kind::Axum => true,
        }
    }
}

/// What all runs share.
pub struct Arena<'a> {
    pub cores: Cores,
    pub folder: TempDir,
    programs: &'a Programs,
    pub changes: u8,
}

pub struct Contender {
    pub process: Process,
    pub endpoint: Endpoint,
    kind: Kind,
    frames: Frames,
    publisher: Client,
}

impl<'a> Arena<'a> {
    pub fn new(programs: &'a Programs, changes: u8) -> anyhow::Result<Self> {
        let arena = Self {
            cores: Cores::split()?,
            folder: tempfile::tempdir()?,
            programs,
            changes,
        };
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let certificate =
            rcgen::CertificateParams::new(["localhost".to_owned()])?.self_signed(&key)?;
        std::fs::write(arena.certificate(), certificate.pem())?;
        std::fs::write(arena.file("key.pem"), key.serialize_pem())?;
        std::fs::write(arena.file("bun.js"), include_str!("peers/bun.js"))?;
        Ok(arena)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn certificate(&self) -> PathBuf {
        self.file("cert.pem")
    }

    pub async fn start(&self, kind: Kind, mode: Mode) -> anyhow::Result<Contender> {
        self.start_with_players(kind, mode, TOP).await
    }

    pub async fn start_with_players(
        &self,
        kind: Kind,
        mode: Mode,
        players: usize,
    ) -> anyhow::Result<Contender> {
        let (scheme, is_compressed) = match mode {
            Mode::Ws => ("ws", false),
            Mode::WsDeflate => ("ws", true),
            Mode::WssDeflate => ("wss", true),
            Mode::Sse => ("http", false),
            Mode::SseGzip => ("http", true),
        };
        let tls_files = if scheme == "wss" {
            vec![self.certificate(), self.file("key.pem")]
        } else {
            Vec::new()
        };
        let (process, address) = match kind {
            Kind::Nchan => {
                let settings = include_str!("peers/nchan.conf");
                let settings = if is_compressed {
                    settings
                } else {
                    &settings.replace("websocket on;", "websocket off;")
                };
                self.nginx(
                    &format!("load_module {:?};", self.programs.nchan),
                    settings,
                    scheme == "wss",
                )
                .await?
            }
            Kind::Bun => {
                let mut bun = Command::new(&self.programs.bun);
                self.announced(
                    bun.arg(self.file("bun.js"))
                        .arg(if is_compressed { "on" } else { "off" })
                        .args(tls_files)
                        .env("NODE_ENV", "production"),
                )
                .await?
            }
            _ => {
                self.announced(
                    Command::new(current_exe()?)
                        .args([
                            "bench-server",
                            &name(kind),
                            &self.changes.to_string(),
                            &players.to_string(),
                        ])
                        .args(tls_files),
                )
                .await?
            }
        };
        let query = if is_compressed {
            "?frames=compact"
        } else {
            "?frames=compact&compress=off"
        };
        let endpoint = Endpoint::new(
            format!(
                "{scheme}://localhost:{}/v2/boards/{BOARD}/current{query}",
                address.port()
            )
            .parse()?,
            address,
        );
        let publisher = Client::new(endpoint.clone(), tls_settings(Some(&self.certificate()))?);
        let mut contender = Contender {
            process,
            endpoint,
            kind,
            frames: Frames::new(self.changes, FrameKind::Compact).await?,
            publisher,
        };
        contender.play(1).await?;
        contender.rest().await?;
        Ok(contender)
    }

    /// For a server that prints its address.
    async fn announced(&self, command: &mut Command) -> anyhow::Result<(Process, SocketAddr)> {
        let mut process = self.cores.start_server(command)?;
        let line = BufReader::new(process.child.stdout.take().expect("it is piped"))
            .lines()
            .next_line()
            .await?;
        Ok((process, line.context("the server did not start")?.parse()?))
    }

    /// One process, since it has one core. `settings` go into its one `server`.
    pub async fn nginx(
        &self,
        modules: &str,
        settings: &str,
        has_tls: bool,
    ) -> anyhow::Result<(Process, SocketAddr)> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let scratch = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"))
            .concat();
        let tls = if has_tls { NGINX_TLS } else { "" };
        let connections = grandstand::cli::raise_descriptor_limit()?.min(200_000);
        let text = format!(
            "{modules} daemon off; master_process off; pid nginx.pid; error_log stderr crit;\n\
             events {{ worker_connections {connections}; multi_accept on; }}\n\
             http {{ access_log off; {scratch}\nserver {{ listen {address} backlog=65535{tls};\n{settings}\n}} }}"
        );
        std::fs::write(self.file("nginx.conf"), text)?;
        let mut command = Command::new(&self.programs.nginx);
        let mut process =
            self.cores
                .start_server(command.arg("-p").arg(self.folder.path()).args([
                    "-e",
                    "stderr",
                    "-c",
                    "nginx.conf",
                ]))?;
        while TcpStream::connect(address).is_err() {
            ensure!(process.child.try_wait()?.is_none(), "nginx did not start");
            sleep(Duration::from_millis(20)).await;
        }
        Ok((process, address))
    }
}

impl Contender {
    /// Has it send this many diffs, each on a whole second, and returns 0.4 s after the last.
    pub async fn play(&mut self, ticks: u32) -> anyhow::Result<()> {
        for _ in 0..ticks {
            // The gateway's own publishers find the new scores at the next tick.
            let version = Version(next_tick(TICK / 2).await.0 + TICK.as_millis() as u64);
            self.frames.advance(version).await?;
            if self.kind != Kind::Grandstand {
                next_tick(Duration::ZERO).await;
            }
            let [full, diff] = [Variant::Full, Variant::Next { streak: 0 }]
                .map(|variant| self.frames.latest().json(variant).clone());
            if self.kind == Kind::Nchan {
                self.post(diff).await?;
            } else {
                let line = [
                    format!("{version}\t").as_bytes(),
                    &full,
                    b"\t",
                    &diff,
                    b"\n",
                ]
                .concat();
                self.process
                    .child
                    .stdin
                    .as_mut()
                    .expect("it is piped")
                    .write_all(&line)
                    .await?;
            }
        }
        next_tick(TICK * 2 / 5).await;
        Ok(())
    }

    /// Makes it ready for newcomers. Nchan can only give them its last message, so that must be the whole board.
    pub async fn rest(&mut self) -> anyhow::Result<()> {
        if self.kind == Kind::Nchan {
            self.post(self.frames.latest().json(Variant::Full).clone())
                .await
        } else {
            Ok(())
        }
    }

    /// Has Bun collect its garbage, so that only what it needs is counted.
    pub async fn rest_memory(&mut self) -> anyhow::Result<()> {
        if self.kind == Kind::Bun {
            self.process
                .child
                .stdin
                .as_mut()
                .expect("it is piped")
                .write_all(b"collect\n")
                .await?;
            sleep(TICK).await;
        }
        Ok(())
    }

    async fn post(&mut self, message: Bytes) -> anyhow::Result<()> {
        let response = self
            .publisher
            .send(Request::post("/publish"), message)
            .await?;
        ensure!(
            response.status().is_success(),
            "Nchan answered {}",
            response.status()
        );
        read_body(response).await.map(drop)
    }
}
