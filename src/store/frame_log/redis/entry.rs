//! Converts between records and the entries of a Redis stream.

use bytes::Bytes;

use crate::frame::{Position, Record};

/// A stream entry as Redis gives it: an id, then fields and values.
pub type RawEntry = (String, Vec<Bytes>);

pub fn stream_id(position: Position) -> String {
    format!("{}-{}", position.ms, position.checksum)
}

/// An entry that another program wrote becomes a record that no reader can decode. Publishers
/// append after it.
pub fn record((id, mut fields): RawEntry) -> Record {
    let (ms, checksum) = id.split_once('-').unwrap_or_default();
    let position = Position {
        ms: ms.parse().unwrap_or(0),
        checksum: checksum.parse().unwrap_or(0),
    };
    Record {
        position,
        bytes: fields.pop().unwrap_or_default(),
    }
}
