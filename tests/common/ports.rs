//! Ports for servers that must be told their port beforehand, or that must find it free again after a restart.

use std::{
    net::{TcpListener, TcpStream},
    ops::Range,
};

use parking_lot::Mutex;

/// These are below the ports that the kernel hands out, and so are the ports 10,000 above them.
const PORTS: Range<u16> = 11_000..20_000;
const BLOCK_SIZE: u16 = 50;

/// A test program claims a block of ports by listening on the block's first port until it exits. So two programs that
/// run at the same time are never given the same port.
struct ClaimedPorts {
    claims: Vec<TcpListener>,
    unused: Range<u16>,
}

impl ClaimedPorts {
    fn next(&mut self) -> u16 {
        if self.unused.is_empty() {
            let (first, claim) = PORTS
                .step_by(BLOCK_SIZE.into())
                .find_map(|first| Some((first, TcpListener::bind(("127.0.0.1", first)).ok()?)))
                .expect("other test programs have claimed all ports");
            self.claims.push(claim);
            self.unused = first + 1..first + BLOCK_SIZE;
        }
        self.unused.next().unwrap()
    }
}

/// Returns a port that no other test is given. The port 10,000 above it, which a Cluster node also takes, is free too.
pub fn free_port() -> u16 {
    static CLAIMED: Mutex<ClaimedPorts> = Mutex::new(ClaimedPorts {
        claims: Vec::new(),
        unused: 0..0,
    });
    // This does not bind, because a child that another thread is just starting would inherit the socket and the port.
    let is_free = |port: u16| TcpStream::connect(("127.0.0.1", port)).is_err();
    loop {
        let port = CLAIMED.lock().next();
        if is_free(port) && is_free(port + 10_000) {
            return port;
        }
    }
}
