//! What happens to a season after it has closed: it is counted again, archived, and signed.

mod archive;
pub(super) mod certify;
pub(super) mod close;
mod final_count;
mod held;

pub use close::close_seasons;
