//! Settings that give a length of time, such as `15m`.

use std::time::Duration;

use anyhow::bail;

/// `setting` is the name that an error gives.
pub fn parse_duration(setting: &str, text: &str, longest: Duration) -> anyhow::Result<Duration> {
    match humantime::parse_duration(text) {
        Ok(duration) if duration <= longest => Ok(duration),
        _ => bail!(
            "{setting} must be a time up to {}, such as 10s",
            humantime::format_duration(longest)
        ),
    }
}
