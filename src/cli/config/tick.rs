//! The `tick` setting.

use std::time::Duration;

use crate::frame::Tick;

pub fn parse_tick(text: &str) -> Result<Duration, String> {
    let is_usable = |tick: &Duration| {
        Tick::LENGTHS.contains(tick) && tick.subsec_nanos().is_multiple_of(1_000_000)
    };
    let tick = humantime::parse_duration(text).ok().filter(is_usable);
    tick.ok_or_else(|| {
        "a tick is from 20ms to 60s, in whole milliseconds, such as 1s or 250ms".to_owned()
    })
}
