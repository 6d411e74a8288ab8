//! Writes the `around` and `around_compact` frames for rows of a page.
//!
//! The text is put together from the JSON of stored profiles. That is much faster than building a `Frame` for serde.

use std::io::Write;

use super::{
    page::Window,
    row_store::{RowId, RowStore},
};

const CANNOT_FAIL: &str = "writing to a vector cannot fail";

/// `me` is the followed player's own row.
pub fn write_around(
    json: &mut Vec<u8>,
    pin_number: usize,
    player_id: &str,
    as_of: u64,
    window: &Window,
    me: RowId,
    store: &RowStore,
) {
    let write_entry = |json: &mut Vec<u8>, index: usize| {
        let rank = window.first_rank + index;
        write_number(json, r#"{"rank":"#, rank);
        if let Some(&place) = window.places.get(index) {
            write_number(json, r#","place":"#, place);
            if place < rank {
                json.extend_from_slice(br#","tied":true"#);
            }
        }
        json.push(b',');
        store.write_fields(window.ids[index], json);
        json.push(b'}');
    };
    write_number(json, r#"{"type":"around","player":"#, pin_number);
    json.extend_from_slice(br#","player_id":"#);
    serde_json::to_writer(&mut *json, player_id).expect(CANNOT_FAIL);
    write!(json, r#","as_of":{as_of},"me":"#).expect(CANNOT_FAIL);
    write_entry(
        json,
        window.ids.iter().position(|&id| id == me).unwrap_or(0),
    );
    write_list(json, r#","entries":"#, window.ids.len(), write_entry);
    json.push(b'}');
}

/// Writes the frame that turns `before` into `window`.
pub fn write_around_compact(
    json: &mut Vec<u8>,
    pin_number: usize,
    before: &Window,
    window: &Window,
    store: &RowStore,
) {
    write_number(json, r#"{"type":"around_compact","player":"#, pin_number);
    write_number(json, r#","first_rank":"#, window.first_rank);
    if window.ids != before.ids {
        write_list(json, r#","entries":"#, window.ids.len(), |json, index| {
            let id = window.ids[index];
            if let Some(old_index) = before.ids.iter().position(|&old| old == id) {
                return write_number(json, "", old_index);
            }
            json.push(b'{');
            store.write_fields(id, json);
            json.push(b'}');
        });
    }
    if !window.places.is_empty() {
        write_list(json, r#","places":"#, window.places.len(), |json, index| {
            write_number(json, "", window.places[index])
        });
    }
    json.push(b'}');
}

fn write_number(json: &mut Vec<u8>, prefix: &str, number: usize) {
    json.extend_from_slice(prefix.as_bytes());
    serde_json::to_writer(json, &number).expect(CANNOT_FAIL);
}

/// `count` must be at least 1.
fn write_list(
    json: &mut Vec<u8>,
    prefix: &str,
    count: usize,
    write_item: impl Fn(&mut Vec<u8>, usize),
) {
    json.extend_from_slice(prefix.as_bytes());
    for index in 0..count {
        json.push(if index == 0 { b'[' } else { b',' });
        write_item(json, index);
    }
    json.push(b']');
}
