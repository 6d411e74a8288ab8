//! The load tester's commands, against a real gateway and against servers that are wrong in ways that it must notice.

mod faults;
mod others;
mod run;
mod support;
