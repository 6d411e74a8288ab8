//! What a WebSocket client sends means the same however it is split.
#![no_main]

use grandstand::gateway::wire::{Inbound, Received};

fn read_in_pieces(bytes: &[u8], piece: usize, may_be_compressed: bool) -> Vec<Received> {
    let (mut inbound, mut all) = (Inbound::default(), Vec::new());
    for piece in bytes.chunks(piece) {
        inbound.push(piece);
        while let Some(received) = inbound.next(may_be_compressed) {
            all.push(received);
            if let Some(Received::End(..)) = all.last() {
                return all;
            }
        }
    }
    all
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [piece, bytes @ ..] = input else { return };
    let read = |length| read_in_pieces(bytes, length, piece % 2 == 0);
    assert_eq!(read(usize::from(*piece) + 1), read(input.len()));
});
