//! Entries of the frame log, and frames of a stream, one a line.
#![no_main]

use grandstand::{
    client::BoardFollower,
    frame::{Frame, Head, Position, Record},
};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut follower = BoardFollower::default();
    for line in input.split(|&byte| byte == b'\n') {
        let record = Record {
            position: Position {
                ms: u64::MAX,
                checksum: 0,
            },
            bytes: line.to_vec().into(),
        };
        Head::read(None, &record).ok();
        let Ok(frame) = serde_json::from_slice::<Frame>(line) else {
            continue;
        };
        assert_eq!(
            serde_json::from_slice::<Frame>(&frame.to_json()).expect("a frame reads back"),
            frame
        );
        follower.apply(&frame).ok();
        for (board, entry) in follower
            .board()
            .iter()
            .flat_map(|board| board.entries.iter().map(move |entry| (board, entry)))
        {
            entry.row.score.display(board.format, board.decimals);
        }
    }
});
