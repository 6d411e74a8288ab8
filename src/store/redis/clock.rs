//! Runs the scripts that need the server's clock, also where a script may not call `TIME`.
//!
//! The clock has to be read inside the script. A time that the caller sent would be out of date if
//! the caller had been paused.

use redis::{FromRedisValue, ToRedisArgs};

use super::link::{Link, Script};
use crate::store::StoreError;

/// A script that calls `read_clock_ms()`. It is prepared with each of the two definitions of that
/// function.
pub struct TimedScript {
    from_time: Script,
    from_stream: Script,
}

impl TimedScript {
    pub fn new(source: &str) -> Self {
        Self {
            from_time: Script::new(&[include_str!("clock_from_time.lua"), source].concat()),
            from_stream: Script::new(&[include_str!("clock_from_stream.lua"), source].concat()),
        }
    }
}

pub enum ScriptClock {
    /// This is preferred because it writes nothing, so the log can still be read while Redis is out
    /// of memory.
    Time,
    /// The time is taken from the id of a new entry in the stream with this key.
    StreamId(String),
}

impl ScriptClock {
    /// Finds out whether the server lets scripts call `TIME`. `key` must be in the slot of the
    /// scripts' other keys.
    pub async fn choose(link: &Link, key: String) -> Result<Self, StoreError> {
        let probe = TimedScript::new("return read_clock_ms()");
        match link
            .run::<u64>(&probe.from_time, &[&key], &[] as &[&str])
            .await
        {
            Ok(_) => Ok(Self::Time),
            Err(StoreError::Refused(_)) => Ok(Self::StreamId(key)),
            Err(error) => Err(error),
        }
    }

    pub async fn run<T: FromRedisValue>(
        &self,
        link: &Link,
        script: &TimedScript,
        keys: &[&str],
        arguments: impl ToRedisArgs,
    ) -> Result<T, StoreError> {
        match self {
            Self::Time => link.run(&script.from_time, keys, arguments).await,
            Self::StreamId(key) => {
                link.run(
                    &script.from_stream,
                    &[keys, &[key.as_str()]].concat(),
                    arguments,
                )
                .await
            }
        }
    }
}
