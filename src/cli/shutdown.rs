//! The signals that stop a server.

use std::io;

pub enum Stop {
    /// SIGTERM, as in a deploy, which viewers should hardly notice.
    #[cfg_attr(not(unix), expect(dead_code))]
    Gracefully,
    /// Ctrl-C.
    Now,
}

/// Create this before the work starts, so that no signal is missed.
pub struct Signals {
    #[cfg(unix)]
    terminate: tokio::signal::unix::Signal,
}

#[cfg(unix)]
impl Signals {
    pub fn listen() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        // Certificate renewal hooks often send SIGHUP. Certificates reload without it, but it must
        // not end the process.
        drop(signal(SignalKind::hangup())?);
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
        })
    }

    pub async fn next(&mut self) -> Stop {
        tokio::select! {
            _ = self.terminate.recv() => Stop::Gracefully,
            _ = tokio::signal::ctrl_c() => Stop::Now,
        }
    }
}

#[cfg(not(unix))]
impl Signals {
    pub fn listen() -> io::Result<Self> {
        Ok(Self {})
    }

    pub async fn next(&mut self) -> Stop {
        tokio::signal::ctrl_c().await.ok();
        Stop::Now
    }
}
