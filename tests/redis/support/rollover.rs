use std::time::Duration;

use jiff::Timestamp;

use super::DEADLINE;

/// Runs `set_up` with the time of a rollover that is a few seconds away, and returns that time and what was set up.
///
/// If less than `margin` is left when it has finished, as on a busy machine, it runs again with a later rollover.
pub async fn before_a_rollover<T>(
    margin: Duration,
    mut set_up: impl AsyncFnMut(Timestamp) -> T,
) -> (Timestamp, T) {
    let mut allowed = Duration::from_secs(2);
    while allowed < DEADLINE {
        let rollover =
            Timestamp::from_second((Timestamp::now() + margin + allowed).as_second() + 1).unwrap();
        let ready = set_up(rollover).await;
        if Timestamp::now() + margin < rollover {
            return (rollover, ready);
        }
        allowed *= 3;
    }
    panic!("the set-up never finished before the rollover");
}
