//! What a closed season's certificate says.

use super::update::BoardUpdate;
use crate::{
    board::{BoardId, Certification, PendingCertificate, SeasonId, timestamp},
    certificate::{Certificate, Difference, FORMAT, Key, Line, Standings, Status, Terms},
};

/// A season as it was counted again from its results.
pub struct CountedSeason {
    pub board: BoardId,
    pub season: SeasonId,
    pub terms: Terms,
    pub ledger_position: u64,
    pub entries: Vec<Line>,
    /// The ranks at which the live board showed something else.
    pub differences: Vec<Difference>,
}

/// The certificates that the season has already.
pub struct Earlier {
    pub current: Option<Certificate>,
    pub last_signed: Option<Certificate>,
}

/// Returns the certificate that stands from now on. `is_due` says that the season has settled and has nothing held.
pub fn certificate(
    counted: CountedSeason,
    earlier: Earlier,
    key: Option<&Key>,
    is_due: bool,
    now_ms: i64,
) -> Certificate {
    let Earlier {
        current,
        last_signed,
    } = earlier;
    if let Some(last) = &last_signed
        && serde_json::from_str(&last.file).is_ok_and(|old: Standings| {
            old.entries == counted.entries && old.terms == counted.terms
        })
    {
        return last.clone();
    }
    // A signed certificate that is known to be wrong does not wait for its successor to settle.
    let is_correction = current
        .as_ref()
        .is_some_and(|current| current.summary.status == Status::Final);
    let key = if is_correction || is_due { key } else { None };
    let differences = match current {
        // The ranking that viewers saw has gone with the close, so what the first count found is kept.
        Some(current) if !is_correction && counted.differences.is_empty() => {
            current.summary.differences
        }
        _ => counted.differences,
    };
    let (status, revision) = match key {
        Some(_) => (
            Status::Final,
            last_signed
                .as_ref()
                .map_or(1, |last| last.summary.revision + 1),
        ),
        None => (Status::Provisional, 0),
    };
    let standings = Standings {
        grandstand_standings: FORMAT,
        board: counted.board,
        season: counted.season,
        status,
        revision,
        previous_sha256: last_signed.map(|last| last.summary.sha256),
        issued_at: timestamp(now_ms),
        ledger_position: counted.ledger_position,
        terms: counted.terms,
        key_id: None,
        entries: counted.entries,
        seal: None,
    };
    Certificate::new(standings, key, differences)
}

/// Makes the certificate the one that stands for its season, which was counted while it was `pending`.
pub fn note_certified(
    update: &mut BoardUpdate,
    certificate: &Certificate,
    pending: PendingCertificate,
    stays_unsigned: bool,
) {
    let id = &certificate.season;
    let certification = if certificate.summary.status == Status::Final {
        update.effects.withdrawn_certificates.push(id.clone());
        Certification::UpToDate
    } else if stays_unsigned {
        Certification::Unsigned
    } else {
        Certification::Pending(PendingCertificate {
            counted_up_to_commit: Some(pending.changed_in_commit),
            ..pending
        })
    };
    if let Some(season) = update.state.seasons.by_id.get_mut(id) {
        season.certification = certification;
        season.certificate_revision = Some(certificate.summary.revision);
    }
}

/// Takes up a loaded season that stayed provisional for want of a key.
pub fn resume(update: &mut BoardUpdate, id: &SeasonId) {
    if let Some(season) = update.state.seasons.by_id.get_mut(id) {
        season.change_pending_certificate(|pending| pending.has_signer = true);
    }
}
