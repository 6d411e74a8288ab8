//! Whether this machine can hold a crowd, and over how many processes and source addresses.

use std::{
    collections::{HashMap, HashSet},
    net::{IpAddr, Ipv4Addr, UdpSocket},
    num::NonZeroUsize,
};

use anyhow::ensure;
use grandstand::cli::raise_descriptor_limit;

use crate::{numbers::grouped, plan::Plan};

const SPARE_DESCRIPTORS: usize = 32;
/// Fewer viewers than this are not worth a process of their own.
const VIEWERS_PER_CORE: usize = 5000;
/// Linux searches slowly for a free port once half of its range, about 14,000, is taken.
const VIEWERS_PER_SOURCE: usize = 4000;
/// The memory of one socket, in the kernel and in the worker together.
const BYTES_PER_SOCKET: usize = 5000;
const BYTES_PER_TLS_SESSION: usize = 12_000;

pub struct Machine {
    descriptors: usize,
    cores: usize,
    ports: usize,
    free_bytes: usize,
    /// Other limits on the number of sockets, by the setting that raises each.
    ceilings: Vec<(&'static str, usize)>,
}

/// Returns the numbers in one of Linux's settings. Other systems have none.
fn setting(name: &str) -> Vec<usize> {
    let text = std::fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/")))
        .unwrap_or_default();
    text.split_whitespace().flat_map(str::parse).collect()
}

impl Machine {
    pub fn this() -> anyhow::Result<Self> {
        let memory = std::fs::read_to_string("/proc/meminfo").unwrap_or_default();
        let free = memory.lines().find_map(|line| {
            line.strip_prefix("MemAvailable:")?
                .strip_suffix("kB")?
                .trim()
                .parse::<usize>()
                .ok()
        });
        let ceilings = ["fs.file-max", "fs.epoll.max_user_watches"];
        Ok(Self {
            descriptors: raise_descriptor_limit()?.try_into().unwrap_or(usize::MAX),
            cores: std::thread::available_parallelism().map_or(1, NonZeroUsize::get),
            ports: if let [low, high] = setting("net.ipv4.ip_local_port_range")[..] {
                high + 1 - low
            } else {
                16_384
            },
            free_bytes: free.map_or(usize::MAX, |kilobytes| kilobytes * 1024),
            ceilings: ceilings
                .into_iter()
                .filter_map(|name| Some((name, *setting(name).first()?)))
                .collect(),
        })
    }

    pub fn workers(&self, plan: &Plan, wanted: Option<NonZeroUsize>) -> anyhow::Result<usize> {
        // A worker may need one more socket for each stream.
        let streams = plan
            .endpoints
            .iter()
            .map(|endpoint| endpoint.stream())
            .collect::<HashSet<_>>()
            .len();
        let spare = self.descriptors.saturating_sub(SPARE_DESCRIPTORS);
        let room = spare.saturating_sub(streams).max(spare / 2);
        let needed = plan.viewers.div_ceil(room.max(1));
        // The leading process needs three open files for each worker.
        ensure!(
            room > 0 && needed * 3 <= spare,
            "{} open files a process are too few for {} viewers; raise `ulimit -Hn`",
            self.descriptors,
            grouped(plan.viewers)
        );
        let count = wanted.map_or(
            needed.max(self.cores.min(plan.viewers / VIEWERS_PER_CORE)),
            NonZeroUsize::get,
        );
        ensure!(
            count >= needed,
            "--workers must be at least {needed}, since a process may open {} files",
            self.descriptors
        );
        Ok(count.min(plan.viewers))
    }

    /// Returns the given addresses, or else as many as the crowd needs of those that can reach the gateways.
    pub fn sources(&self, plan: &Plan, given: &[IpAddr]) -> anyhow::Result<Vec<IpAddr>> {
        let mut viewers_at = HashMap::<_, usize>::new();
        for endpoint in &plan.endpoints {
            *viewers_at.entry(endpoint.address).or_default() +=
                plan.viewers.div_ceil(plan.endpoints.len());
        }
        let busiest = viewers_at.values().copied().max().unwrap_or(0);
        let target = plan.endpoints[0].address;
        let is_loopback = viewers_at
            .keys()
            .all(|address| address.is_ipv4() && address.ip().is_loopback());
        let sources = if !given.is_empty() {
            for &source in given {
                ensure!(
                    UdpSocket::bind((source, 0)).is_ok(),
                    "--source {source} is not an address of this machine"
                );
                ensure!(
                    viewers_at
                        .keys()
                        .all(|address| address.is_ipv4() == source.is_ipv4()),
                    "--source {source} cannot reach {target}: one is IPv4 and one IPv6"
                );
            }
            given.to_vec()
        } else if is_loopback && cfg!(target_os = "linux") {
            // There are enough addresses even if all viewers end up at one gateway.
            (0..plan.viewers.div_ceil(VIEWERS_PER_SOURCE) as u32)
                .map(|step| Ipv4Addr::from_bits(Ipv4Addr::LOCALHOST.to_bits() + step).into())
                .collect()
        } else if busiest > self.ports / 2
            && viewers_at
                .keys()
                .all(|address| address.is_ipv4() == target.is_ipv4())
        {
            neighbours_of(std::net::TcpStream::connect(target)?.local_addr()?.ip())?
        } else {
            Vec::new()
        };
        let room = self.ports * sources.len().max(1);
        ensure!(
            busiest <= room,
            "this machine has ports for {} viewers of one server address, not {}; give it more addresses (and list them \
             with --source if they are on other interfaces), list more of the server's, or use several machines",
            grouped(room),
            grouped(busiest)
        );
        Ok(sources)
    }

    pub fn check_room(&self, plan: &Plan) -> anyhow::Result<()> {
        let ends = if plan.endpoints[0].address.ip().is_loopback() {
            2
        } else {
            1
        };
        let sockets = plan.viewers.saturating_mul(ends);
        for (name, most) in &self.ceilings {
            ensure!(
                sockets < *most,
                "{} sockets are more than {name} allows; raise it with sysctl",
                grouped(sockets)
            );
        }
        let tls = if plan.endpoints.iter().any(|endpoint| endpoint.has_tls()) {
            BYTES_PER_TLS_SESSION
        } else {
            0
        };
        let [needed, free] = [
            sockets.saturating_mul(BYTES_PER_SOCKET + tls),
            self.free_bytes,
        ]
        .map(|bytes| bytes as f64 / 1e9);
        ensure!(
            needed <= free,
            "{} viewers need about {needed:.1} GB here and {free:.1} GB are free; use several machines, and `merge`",
            grouped(plan.viewers)
        );
        Ok(())
    }
}

/// Returns the addresses of the same family on the same interface.
fn neighbours_of(local: IpAddr) -> std::io::Result<Vec<IpAddr>> {
    let all = if_addrs::get_if_addrs()?;
    let Some(own) = all.iter().find(|interface| interface.ip() == local) else {
        return Ok(Vec::new());
    };
    let is_alike = |other: &&if_addrs::Interface| {
        other.index == own.index
            && other.ip().is_ipv4() == local.is_ipv4()
            && !other.is_link_local()
    };
    Ok(all
        .iter()
        .filter(is_alike)
        .map(if_addrs::Interface::ip)
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::endpoint::Endpoint;

    fn plan(viewers: usize, address: &str) -> Plan {
        let endpoint = Endpoint::new(
            format!("ws://{address}/v2/boards/g/m/all").parse().unwrap(),
            address.parse().unwrap(),
        );
        let (ramp, disruptions) = Default::default();
        Plan {
            pins: Vec::new(),
            longest_delay: 0,
            endpoints: vec![endpoint],
            sources: Vec::new(),
            authority: None,
            viewers,
            ramp,
            disruptions,
            scores_are_times: false,
        }
    }

    #[test]
    fn a_crowd_is_spread_past_each_limit_or_refused_with_its_name() {
        let machine = Machine {
            descriptors: 20_000,
            cores: 4,
            ports: 28_000,
            free_bytes: 12_000_000_000,
            ceilings: vec![("fs.file-max", 3_000_000)],
        };
        let local = |viewers| plan(viewers, "127.0.0.1:80");
        assert_eq!(
            [10, 18_000, 1_000_000].map(|viewers| machine.workers(&local(viewers), None).unwrap()),
            [1, 3, 51]
        );
        assert!(machine.check_room(&local(1_000_000)).is_ok());
        for (refusal, cause) in [
            (
                machine.workers(&local(50_000), NonZeroUsize::new(2)).err(),
                "at least 3",
            ),
            (
                machine
                    .sources(&local(30_000), &[Ipv4Addr::LOCALHOST.into()])
                    .err(),
                "ports for 28,000",
            ),
            (machine.check_room(&local(1_300_000)).err(), "13.0 GB"),
            (machine.check_room(&local(1_600_000)).err(), "fs.file-max"),
        ] {
            assert!(refusal.unwrap().to_string().contains(cause), "{cause}");
        }
    }
}
