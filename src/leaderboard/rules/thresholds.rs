//! The sizes past which a board's work is done in steps, or in another way.
//!
//! No result may depend on them. They are values rather than constants so that tests can make them tiny, and so reach
//! both sides of each with a handful of results.

#[derive(Clone, Copy)]
pub struct Thresholds {
    /// How many rows one read of the ledger returns.
    pub rows_per_scan: usize,
    /// How many rows a long transaction gathers in memory before it sends them to the ledger.
    pub rows_in_memory: usize,
    /// If one commit changes more standings of a season than this, its ranking is rebuilt instead of being updated.
    pub changes_per_commit: usize,
    /// The same for the players that the cut of an exact tier passes when it moves.
    pub moved_by_cut: usize,
    /// To count some players again, their seasons are read through if those have at most this many results, or this
    /// many for each of the players. Otherwise each player's own results are read, which are of all seasons.
    pub results_read_by_time: usize,
    pub results_per_recounted_player: usize,
    /// How many commits, and about how many changes, a ranking that is behind takes in one step.
    pub commits_per_step: usize,
    pub changes_per_step: usize,
    /// How many standings get or lose their sort keys in one commit.
    pub sort_keys_per_step: usize,
    /// How many lapsed holds one commit lifts.
    pub releases_per_commit: usize,
    /// How many players a bucket of an archive's histogram may have, however small the season is.
    pub players_per_bucket: usize,
    /// How many closed seasons are counted again before the list of them is looked at afresh.
    pub seasons_per_turn: usize,
    /// How many standings that seem wrong in a ranking are gathered before they are checked again.
    pub suspects_per_check: usize,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self {
            rows_per_scan: 2000,
            rows_in_memory: 20_000,
            changes_per_commit: 100_000,
            moved_by_cut: 20_000,
            results_read_by_time: 1000,
            results_per_recounted_player: 16,
            commits_per_step: 16,
            changes_per_step: 4000,
            sort_keys_per_step: 4000,
            releases_per_commit: 4000,
            players_per_bucket: 256,
            seasons_per_turn: 64,
            suspects_per_check: 2000,
        }
    }
}

impl Thresholds {
    /// Sets every one of them to `size`, which is at least 1.
    pub fn all(size: usize) -> Self {
        Self {
            rows_per_scan: size,
            rows_in_memory: size,
            changes_per_commit: size,
            moved_by_cut: size,
            results_read_by_time: size,
            results_per_recounted_player: size,
            commits_per_step: size,
            changes_per_step: size,
            sort_keys_per_step: size,
            releases_per_commit: size,
            players_per_bucket: size,
            seasons_per_turn: size,
            suspects_per_check: size,
        }
    }
}
