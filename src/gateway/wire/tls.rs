//! A TLS session after its handshake: rustls's two record ciphers and their counters, and nothing else.
//!
//! A whole rustls connection keeps 8 KB that a parked viewer has no use for. The price is that keys cannot be changed.
//! If a client asks for new keys, or a key reaches its limit of records, the connection ends and the viewer makes a new
//! one.

use std::io::{self, ErrorKind};

use rustls::{
    ConnectionTrafficSecrets, ContentType, ProtocolVersion, ServerConnection, SupportedCipherSuite,
    crypto::cipher::{
        AeadKey, InboundOpaqueMessage, Iv, MessageDecrypter, MessageEncrypter, OutboundPlainMessage,
    },
};

pub const MAX_PLAINTEXT: usize = 16 << 10;
const HEADER: usize = 5;
/// This limit is from RFC 5246, section 6.2.3.
const MAX_CIPHERTEXT: usize = MAX_PLAINTEXT + 2048;
/// Empty records in a row are limited, because they cost work and carry no frame that would count against the rate of
/// input.
const MAX_EMPTY_RECORDS: u8 = 32;
const CLOSE_NOTIFY: [u8; 2] = [1, 0];

pub struct Session {
    encrypter: Box<dyn MessageEncrypter>,
    decrypter: Box<dyn MessageDecrypter>,
    sent: u64,
    received: u64,
    /// How many records one key may protect.
    max_records: u64,
    empty_records: u8,
    /// The start of a record whose end has not arrived.
    unread: Vec<u8>,
}

/// Returns the length of the record that `bytes` begin with, including its header, once that header is complete.
pub fn record_length(bytes: &[u8]) -> Option<usize> {
    let &[.., high, low] = bytes.first_chunk::<HEADER>()?;
    Some(HEADER + usize::from(u16::from_be_bytes([high, low])))
}

fn key_and_iv(secrets: ConnectionTrafficSecrets) -> io::Result<(AeadKey, Iv)> {
    use ConnectionTrafficSecrets::{Aes128Gcm, Aes256Gcm, Chacha20Poly1305};
    match secrets {
        Aes128Gcm { key, iv } | Aes256Gcm { key, iv } | Chacha20Poly1305 { key, iv } => {
            Ok((key, iv))
        }
        _ => Err(ErrorKind::Unsupported.into()),
    }
}

fn plain(typ: ContentType, text: &[u8]) -> OutboundPlainMessage<'_> {
    OutboundPlainMessage {
        typ,
        version: ProtocolVersion::TLSv1_2,
        payload: text.into(),
    }
}

impl Session {
    /// Takes the keys from `connection`, which must have nothing left to send. `unread` is the incomplete record that
    /// it has been given, if any.
    pub fn take_over(connection: ServerConnection, unread: Vec<u8>) -> io::Result<Self> {
        let suite = connection
            .negotiated_cipher_suite()
            .ok_or(ErrorKind::NotConnected)?;
        let secrets = connection
            .dangerous_extract_secrets()
            .map_err(io::Error::other)?;
        let ((sent, sending), (received, receiving)) = (secrets.tx, secrets.rx);
        let ((send_key, send_iv), (receive_key, receive_iv)) =
            (key_and_iv(sending)?, key_and_iv(receiving)?);
        let (mut encrypter, decrypter, common) = match suite {
            SupportedCipherSuite::Tls13(suite) => (
                suite.aead_alg.encrypter(send_key, send_iv),
                suite.aead_alg.decrypter(receive_key, receive_iv),
                &suite.common,
            ),
            SupportedCipherSuite::Tls12(suite) => {
                let fixed = suite.aead_alg.key_block_shape().fixed_iv_len;
                let (salt, explicit) = send_iv.as_ref().split_at(fixed);
                let decrypter = suite
                    .aead_alg
                    .decrypter(receive_key, &receive_iv.as_ref()[..fixed]);
                (
                    suite.aead_alg.encrypter(send_key, salt, explicit),
                    decrypter,
                    &suite.common,
                )
            }
        };
        if sent > 0 {
            // AWS-LC refuses a nonce that goes back, counting from the first that it sees. This record is never sent.
            encrypter
                .encrypt(plain(ContentType::ApplicationData, &[]), 0)
                .map_err(io::Error::other)?;
        }
        Ok(Self {
            encrypter,
            decrypter,
            sent,
            received,
            max_records: common.confidentiality_limit,
            empty_records: 0,
            unread,
        })
    }

    /// Encrypts up to [`MAX_PLAINTEXT`] bytes into one record. Every record must be sent, in order.
    pub fn seal(&mut self, text: &[u8]) -> io::Result<Vec<u8>> {
        self.seal_as(ContentType::ApplicationData, text)
    }

    pub fn close_notify(&mut self) -> io::Result<Vec<u8>> {
        self.seal_as(ContentType::Alert, &CLOSE_NOTIFY)
    }

    fn seal_as(&mut self, typ: ContentType, text: &[u8]) -> io::Result<Vec<u8>> {
        if self.sent >= self.max_records {
            return Err(io::Error::other("the key is worn out"));
        }
        let number = self.sent;
        self.sent += 1;
        Ok(self
            .encrypter
            .encrypt(plain(typ, text), number)
            .map_err(io::Error::other)?
            .encode())
    }

    /// Decrypts the records that `bytes` complete. Returns their text, and true if the session is still open.
    pub fn open(&mut self, bytes: &[u8]) -> (Vec<u8>, bool) {
        let mut records = std::mem::take(&mut self.unread);
        records.extend_from_slice(bytes);
        let mut text = Vec::new();
        let mut rest = &mut records[..];
        while let Some(length) = record_length(rest) {
            if length > HEADER + MAX_CIPHERTEXT {
                return (text, false);
            }
            if length > rest.len() {
                break;
            }
            let (record, later) = rest.split_at_mut(length);
            match self.open_record(record) {
                Some(more) => text.extend_from_slice(more),
                None => return (text, false),
            }
            rest = later;
        }
        self.unread = rest.to_vec();
        (text, true)
    }

    /// Decrypts one record. Returns `None` for anything but authentic data, such as an alert, a change of keys or a
    /// forgery.
    fn open_record<'a>(&mut self, record: &'a mut [u8]) -> Option<&'a [u8]> {
        let (&mut [typ, major, minor, ..], payload) = record.split_first_chunk_mut::<HEADER>()?;
        let sealed = InboundOpaqueMessage::new(
            typ.into(),
            u16::from_be_bytes([major, minor]).into(),
            payload,
        );
        let is_data = sealed.typ == ContentType::ApplicationData;
        let message = self.decrypter.decrypt(sealed, self.received).ok()?;
        self.received = self.received.checked_add(1)?;
        self.empty_records = if message.payload.is_empty() {
            self.empty_records + 1
        } else {
            0
        };
        (is_data
            && message.typ == ContentType::ApplicationData
            && self.empty_records <= MAX_EMPTY_RECORDS)
            .then_some(message.payload)
    }
}

#[cfg(test)]
mod tests {
    use std::{
        io::{Read, Write},
        sync::Arc,
    };

    use rustls::{
        ClientConfig, ClientConnection, Connection, RootCertStore, ServerConfig,
        crypto::{CryptoProvider, aws_lc_rs},
    };

    use super::*;

    fn output(connection: &mut Connection) -> Vec<u8> {
        let mut bytes = Vec::new();
        while connection.write_tls(&mut bytes).unwrap() > 0 {}
        bytes
    }

    fn give(connection: &mut Connection, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            connection.read_tls(&mut bytes).unwrap();
            connection.process_new_packets().unwrap();
        }
    }

    /// A whole rustls client and our side, for each cipher suite that goes with an ECDSA key.
    fn pairs() -> impl Iterator<Item = (Connection, Session)> {
        let suites = aws_lc_rs::ALL_CIPHER_SUITES.iter();
        suites
            .filter(|suite| suite.usable_for_signature_algorithm(rustls::SignatureAlgorithm::ECDSA))
            .map(|&suite| {
                let provider = Arc::new(CryptoProvider {
                    cipher_suites: vec![suite],
                    ..aws_lc_rs::default_provider()
                });
                let identity = rcgen::generate_simple_self_signed(["a".to_owned()]).unwrap();
                let mut roots = RootCertStore::empty();
                roots.add(identity.cert.der().clone()).unwrap();
                let client = ClientConfig::builder_with_provider(provider.clone())
                    .with_safe_default_protocol_versions()
                    .unwrap();
                let client = Arc::new(client.with_root_certificates(roots).with_no_client_auth());
                let server = ServerConfig::builder_with_provider(provider)
                    .with_safe_default_protocol_versions()
                    .unwrap()
                    .with_no_client_auth();
                let mut server = server
                    .with_single_cert(vec![identity.cert.into()], identity.signing_key.into())
                    .unwrap();
                server.enable_secret_extraction = true;

                let mut client = Connection::from(
                    ClientConnection::new(client, "a".try_into().unwrap()).unwrap(),
                );
                let mut server = Connection::from(ServerConnection::new(Arc::new(server)).unwrap());
                for _ in 0..3 {
                    give(&mut server, &output(&mut client));
                    give(&mut client, &output(&mut server));
                }
                let Connection::Server(server) = server else {
                    unreachable!()
                };
                (client, Session::take_over(server, Vec::new()).unwrap())
            })
    }

    fn said(client: &mut Connection, text: &[u8]) -> Vec<u8> {
        client.writer().write_all(text).unwrap();
        output(client)
    }

    #[test]
    fn every_suite_carries_text_both_ways_however_it_is_split_and_closes_in_order() {
        let long = vec![7; MAX_PLAINTEXT + 100];
        assert_eq!(pairs().count(), 6);
        for (mut client, mut session) in pairs() {
            for piece in [1, 7, 4096, usize::MAX] {
                let opened: Vec<_> = said(&mut client, &long)
                    .chunks(piece)
                    .flat_map(|bytes| session.open(bytes).0)
                    .collect();
                assert!(opened == long);
            }
            for _ in 0..300 {
                give(&mut client, &session.seal(b"x").unwrap());
                client.reader().read_exact(&mut [0]).unwrap();
            }
            give(
                &mut client,
                &[
                    session.seal(b"a"),
                    session.seal(b"b"),
                    session.close_notify(),
                ]
                .map(Result::unwrap)
                .concat(),
            );
            let mut text = String::new();
            assert_eq!(
                (client.reader().read_to_string(&mut text).unwrap(), &*text),
                (2, "ab")
            );

            let last = said(&mut client, b"bye");
            client.send_close_notify();
            assert_eq!(
                session.open(&[last, output(&mut client)].concat()),
                (b"bye".to_vec(), false)
            );
        }
    }

    #[test]
    fn a_changed_replayed_or_oversized_record_ends_the_session() {
        let corruptions: [fn(&mut Session, &mut Vec<u8>); 4] = [
            |_, record| *record.last_mut().unwrap() ^= 1,
            |_, record| record[0] = 22,
            |_, record| record[3] = 0xFF,
            |session, record| assert!(session.open(record).1),
        ];
        for corrupt in corruptions {
            for (mut client, mut session) in pairs() {
                let mut record = said(&mut client, b"text");
                corrupt(&mut session, &mut record);
                assert_eq!(session.open(&record), (Vec::new(), false));
            }
        }
    }

    #[test]
    fn a_key_is_neither_changed_nor_used_past_its_limit() {
        let (mut client, mut session) = pairs().next().unwrap();
        client.refresh_traffic_keys().unwrap();
        assert_eq!(
            session.open(&said(&mut client, b"text")),
            (Vec::new(), false)
        );
        session.sent = (1 << 24) - 1;
        assert!(session.seal(b"a").is_ok() && session.seal(b"a").is_err());
    }
}
