//! The load tester's commands, against a real gateway and against servers that are wrong in ways that it must notice.

mod faults;
mod others;
mod run;
#[allow(dead_code, reason = "these tests need no stopwatch")]
#[path = "../../../tests/common/stalls.rs"]
mod stalls;
mod support;
