//! The PROXY protocol, versions 1 and 2: a header in which a TCP load balancer names the client of
//! a connection.

use std::{io, net::IpAddr};

use ppp::{v1, v2};
use tokio::io::AsyncReadExt;

use super::lazy_socket::LazySocket;

const V1_PREFIX: &[u8] = b"PROXY ";
const V1_MAX_LENGTH: usize = 107;
/// The part of a version 2 header that ends with the length of the rest.
const V2_FIXED_LENGTH: usize = 16;
/// Cloud load balancers add about 100 bytes of their own fields.
const V2_MAX_LENGTH: usize = 4096;
/// Bytes that are read past the header are put back, and must fit in the first read of hyper or
/// rustls.
const READ_SIZE: usize = 1024;

/// The result of looking for a PROXY header at the start of a connection.
#[derive(Debug, PartialEq, Eq)]
pub enum ProxyHeader {
    /// More bytes are needed to tell.
    Incomplete,
    Absent,
    /// `client` is `None` for a balancer's own health check.
    Complete {
        length: usize,
        client: Option<IpAddr>,
    },
    Invalid,
}

pub fn has_proxy_prefix(bytes: &[u8]) -> bool {
    bytes.starts_with(V1_PREFIX) || bytes.starts_with(v2::PROTOCOL_PREFIX)
}

impl ProxyHeader {
    /// The header's end is found here, since `ppp` takes some unfinished version 1 headers for
    /// invalid ones.
    pub fn parse(bytes: &[u8]) -> Self {
        if bytes.starts_with(V1_PREFIX) {
            Self::parse_v1(bytes)
        } else if bytes.starts_with(v2::PROTOCOL_PREFIX) {
            Self::parse_v2(bytes)
        } else if V1_PREFIX.starts_with(bytes) || v2::PROTOCOL_PREFIX.starts_with(bytes) {
            Self::Incomplete
        } else {
            Self::Absent
        }
    }

    fn parse_v1(bytes: &[u8]) -> Self {
        let Some(last) = bytes
            .iter()
            .take(V1_MAX_LENGTH)
            .position(|&byte| byte == b'\n')
        else {
            return if bytes.len() < V1_MAX_LENGTH {
                Self::Incomplete
            } else {
                Self::Invalid
            };
        };
        let line = &bytes[..=last];
        let client = match v1::Header::try_from(line) {
            Ok(header) if header.header.len() == line.len() => match header.addresses {
                v1::Addresses::Tcp4(addresses) => Some(addresses.source_address.into()),
                v1::Addresses::Tcp6(addresses) => Some(addresses.source_address.to_canonical()),
                v1::Addresses::Unknown => None,
            },
            _ => return Self::Invalid,
        };
        Self::Complete {
            length: line.len(),
            client,
        }
    }

    fn parse_v2(bytes: &[u8]) -> Self {
        let Some(&[.., high, low]) = bytes.first_chunk::<V2_FIXED_LENGTH>() else {
            return Self::Incomplete;
        };
        let length = V2_FIXED_LENGTH + usize::from(u16::from_be_bytes([high, low]));
        if length > V2_MAX_LENGTH {
            return Self::Invalid;
        }
        let Some(whole) = bytes.get(..length) else {
            return Self::Incomplete;
        };
        let Ok(header) = v2::Header::try_from(whole) else {
            return Self::Invalid;
        };
        let client = match (header.command, header.addresses) {
            (v2::Command::Proxy, v2::Addresses::IPv4(addresses)) => {
                Some(addresses.source_address.into())
            }
            (v2::Command::Proxy, v2::Addresses::IPv6(addresses)) => {
                Some(addresses.source_address.to_canonical())
            }
            _ => None,
        };
        Self::Complete { length, client }
    }
}

/// Takes one header off the socket if there is one, and returns the client that it names. A
/// connection without a header is served too, since a probe may come straight from a machine in the
/// balancer's range.
pub async fn read_client(socket: &mut LazySocket) -> io::Result<Option<IpAddr>> {
    let mut bytes = Vec::new();
    loop {
        let (length, client) = match ProxyHeader::parse(&bytes) {
            ProxyHeader::Complete { length, client } => (length, client),
            ProxyHeader::Absent => (0, None),
            ProxyHeader::Invalid => return Err(io::ErrorKind::InvalidData.into()),
            ProxyHeader::Incomplete => {
                let mut part = [0; READ_SIZE];
                match socket.read(&mut part).await? {
                    0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                    count => bytes.extend_from_slice(&part[..count]),
                }
                continue;
            }
        };
        socket.unread(bytes.split_off(length));
        return Ok(client);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_is_incomplete_until_its_last_byte_and_takes_no_more() {
        let v2 = |rest: &[u8]| [v2::PROTOCOL_PREFIX, rest].concat();
        let addresses = b"\x11\0\x0F\xC0\0\x02\x07\x0A\0\0\x01\x12\x34\0\x50\x04\0\0";
        for (header, client) in [
            (
                b"PROXY TCP4 192.0.2.7 10.0.0.1 4660 80\r\n".to_vec(),
                Some("192.0.2.7"),
            ),
            (
                b"PROXY TCP6 2001:db8::7 ::1 4660 80\r\n".to_vec(),
                Some("2001:db8::7"),
            ),
            (
                b"PROXY TCP6 ::ffff:192.0.2.7 ::1 4660 80\r\n".to_vec(),
                Some("192.0.2.7"),
            ),
            (b"PROXY UNKNOWN\r\n".to_vec(), None),
            (v2(&[b"\x21", &addresses[..]].concat()), Some("192.0.2.7")),
            (v2(&[b"\x20", &addresses[..]].concat()), None),
            (v2(b"\x20\0\0\0"), None),
        ] {
            assert!(
                (0..header.len())
                    .all(|length| ProxyHeader::parse(&header[..length]) == ProxyHeader::Incomplete)
            );
            let expected = ProxyHeader::Complete {
                length: header.len(),
                client: client.map(|text| text.parse().unwrap()),
            };
            assert_eq!(
                ProxyHeader::parse(&[&header[..], b"\x16\x03\xFF\r\n"].concat()),
                expected
            );
        }
    }

    #[test]
    fn requests_have_no_header_and_broken_headers_are_invalid() {
        for request in [&b"G"[..], b"PO", b"PROPFIND", b"\x16\x03", b"\r\nGET"] {
            assert_eq!(ProxyHeader::parse(request), ProxyHeader::Absent);
        }
        let endless = [V1_PREFIX, &[b'a'; V1_MAX_LENGTH]].concat();
        let huge = [v2::PROTOCOL_PREFIX, b"\x21\x11\xFF\xFF"].concat();
        for broken in [
            &b"PROXY TCP4 nobody 10.0.0.1 1 2\r\n"[..],
            b"PROXY UNKNOWN\n",
            &endless,
            &huge,
        ] {
            assert_eq!(ProxyHeader::parse(broken), ProxyHeader::Invalid);
        }
    }
}
