//! Where one season of a board of results is in its life.

#[derive(Clone, Debug, PartialEq)]
pub struct SeasonState {
    pub phase: Phase,
    /// How many standings the season has.
    pub players: usize,
    /// When an admin ended the season.
    pub finished_at_ms: Option<i64>,
    /// When its standings last changed, if that was after its end and in the last minutes.
    pub amended_at_ms: Option<i64>,
    /// The best score that a freeze or a delay keeps back, for the review of leads.
    pub withheld_lead: Option<i64>,
    pub sorting: Sorting,
    pub tier: Option<Tier>,
    pub certification: Certification,
    /// The revision of the certificate that stands now, which is 0 while it is provisional.
    pub certificate_revision: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The season has a ranking. It may have closed and be waiting for its archive.
    Open,
    /// The season has closed, and is read in the order of its sort keys in the ledger.
    Archived,
}

/// Which of a season's standings have their sort keys in the ledger. An archive and an exact tier need them all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sorting {
    Unsorted,
    /// The players up to and including this id have theirs.
    SortedUpTo(String),
    Sorted,
    /// The keys that are left are out of date, and are being deleted.
    Removing,
}

/// An exact tier: the ranking holds only the season's best players.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tier {
    /// The board's `exact_top`.
    pub top: usize,
    /// This is `None` while the ranking has everyone.
    pub cut: Option<Cut>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cut {
    /// The first sort key that is not in the ranking.
    pub sort_key: Vec<u8>,
    pub players_above: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Certification {
    /// The standings are those of a signed certificate, or there have never been any.
    UpToDate,
    Pending(PendingCertificate),
    /// The certificate stays provisional until a process has a key to sign it.
    Unsigned,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PendingCertificate {
    /// The position of the commit that last changed a score.
    pub changed_in_commit: u64,
    /// The value that `changed_in_commit` had when the season was last counted again.
    pub counted_up_to_commit: Option<u64>,
    /// An admin has cut the settling period short.
    pub is_settled: bool,
    /// Some process has the key, so one without it leaves the season waiting.
    pub has_signer: bool,
}

impl Cut {
    /// Returns true if the cut is below this player, who is then in the ranking.
    pub fn is_below(&self, sort_key: &[u8]) -> bool {
        sort_key < &self.sort_key[..]
    }
}

impl PendingCertificate {
    /// Returns true if the provisional certificate has every change.
    pub fn is_up_to_date(self) -> bool {
        self.counted_up_to_commit == Some(self.changed_in_commit)
    }
}

impl Sorting {
    pub fn covers(&self, player_id: &str) -> bool {
        match self {
            Self::Sorted => true,
            Self::SortedUpTo(last) => player_id <= last.as_str(),
            Self::Unsorted | Self::Removing => false,
        }
    }
}

impl SeasonState {
    pub fn empty(phase: Phase) -> Self {
        Self {
            phase,
            players: 0,
            finished_at_ms: None,
            amended_at_ms: None,
            withheld_lead: None,
            sorting: match phase {
                Phase::Open => Sorting::Unsorted,
                Phase::Archived => Sorting::Sorted,
            },
            tier: None,
            certification: Certification::UpToDate,
            certificate_revision: None,
        }
    }

    pub fn cut(&self) -> Option<&Cut> {
        self.tier.as_ref()?.cut.as_ref()
    }

    /// Returns how many players the season's ranking has.
    pub fn ranked_players(&self) -> usize {
        self.cut().map_or(self.players, |cut| cut.players_above)
    }

    pub fn pending_certificate(&self) -> Option<PendingCertificate> {
        match self.certification {
            Certification::Pending(pending) => Some(pending),
            Certification::UpToDate | Certification::Unsigned => None,
        }
    }

    /// Makes the certificate pending, if it is not so already, and changes it.
    pub fn change_pending_certificate(&mut self, change: impl FnOnce(&mut PendingCertificate)) {
        let mut pending = self.pending_certificate().unwrap_or_default();
        change(&mut pending);
        self.certification = Certification::Pending(pending);
    }

    /// Only active seasons are read with their board, so that years of past seasons cost a commit nothing.
    pub fn is_active(&self) -> bool {
        self.phase == Phase::Open
            || self.finished_at_ms.is_some()
            || self.amended_at_ms.is_some()
            || self.pending_certificate().is_some()
    }
}
