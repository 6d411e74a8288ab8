//! Certified standings: the file, its signatures, and what goes with it. No I/O and no clock.
//!
//! A file is signed twice. Its last field, the seal, covers all before it, so that the file can be checked alone. A
//! detached signature covers every byte, for tools such as OpenSSL.

mod digest;
mod key;

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1, UnparsedPublicKey};
use data_encoding::BASE64;
pub use digest::sha256;
use jiff::Timestamp;
pub use key::Key;
use key::key_id;
use rustls::pki_types::{SubjectPublicKeyInfoDer, pem::PemObject};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    board::{BoardId, Keep, Order, Rules, SeasonId, SortKey, Standing, Ties},
    frame::Score,
};

pub const CERTIFIED_TOP: usize = 1000;
pub const ALGORITHM: &str = "ECDSA-P256-SHA256";
pub const FORMAT: u32 = 1;
const SEAL: &str = ",\"seal\":\"";
const END: &str = "\"}\n";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Line {
    pub rank: usize,
    /// The rank, or with shared places that of the first who has the same scores.
    pub place: usize,
    pub player_id: String,
    pub score: Score,
    pub subscores: Vec<i64>,
    /// This and the match break ties.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub ended_at: Timestamp,
    pub match_id: String,
}

/// The best of any number of standings, in any order.
#[derive(Default)]
pub struct Shortlist(BTreeMap<SortKey, Standing>);

impl Shortlist {
    pub fn offer(&mut self, rules: &Rules, standing: Standing) {
        let key = SortKey::new(rules, &standing);
        if self.0.len() < CERTIFIED_TOP
            || self
                .0
                .last_key_value()
                .is_some_and(|(worst, _)| key < *worst)
        {
            self.0.insert(key, standing);
        }
        if self.0.len() > CERTIFIED_TOP {
            self.0.pop_last();
        }
    }

    pub fn lines(self, rules: &Rules) -> Vec<Line> {
        let mut lines: Vec<Line> = Vec::new();
        for (
            Standing {
                player_id,
                score,
                subscores,
                ended_at_ms,
                match_id,
                ..
            },
            rank,
        ) in self.0.into_values().zip(1..)
        {
            let score = Score::from_units(score, rules.decimals);
            let tied = lines.last().filter(|above| {
                rules.ties == Ties::Shared && (above.score, &above.subscores) == (score, &subscores)
            });
            let (place, ended_at) = (
                tied.map_or(rank, |above| above.place),
                Timestamp::from_millisecond(ended_at_ms).unwrap_or_default(),
            );
            lines.push(Line {
                rank,
                place,
                player_id,
                score,
                subscores,
                ended_at,
                match_id,
            });
        }
        lines
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "CertificateStatus")]
pub enum Status {
    Provisional,
    Final,
}

/// All that decides which results count and how.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Terms {
    /// Matches count that ended from `start` up to, but not including, `cutoff`.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub start: Timestamp,
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub cutoff: Timestamp,
    pub keep: Keep,
    pub order: Order,
    pub subscores: Vec<Order>,
    pub decimals: u8,
    pub ties: Ties,
    pub tie_rule: String,
}

impl Terms {
    pub fn new(rules: &Rules, start: Timestamp, cutoff: Timestamp) -> Self {
        let Rules {
            keep,
            order,
            decimals,
            ties,
            ..
        } = *rules;
        let scores = if rules.subscores.is_empty() {
            "score"
        } else {
            "score, subscores"
        };
        let places = if ties == Ties::Shared {
            format!("; equal {scores} shares a place")
        } else {
            String::new()
        };
        let tie_rule = format!("{scores}, earlier ended_at, match_id, player_id{places}");
        Self {
            start: start.max(Timestamp::UNIX_EPOCH),
            cutoff,
            keep,
            order,
            subscores: rules.subscores.clone(),
            decimals,
            ties,
            tie_rule,
        }
    }

    pub fn rules(&self) -> Rules {
        let Self {
            keep,
            order,
            decimals,
            ties,
            ..
        } = *self;
        Rules {
            keep,
            order,
            decimals,
            ties,
            subscores: self.subscores.clone(),
            ..Rules::default()
        }
    }

    pub fn covers(&self, ended_at_ms: i64) -> bool {
        (self.start.as_millisecond()..self.cutoff.as_millisecond()).contains(&ended_at_ms)
    }
}

/// The file: JSON without spaces, with its fields in this order, and a newline. A final one ends with `seal`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Standings {
    /// The format's version.
    pub grandstand_standings: u32,
    pub board: BoardId,
    pub season: SeasonId,
    pub status: Status,
    /// From 1, or 0 while it is provisional.
    pub revision: u32,
    /// The SHA-256 of the revision before.
    pub previous_sha256: Option<String>,
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub issued_at: Timestamp,
    pub ledger_position: u64,
    pub terms: Terms,
    pub key_id: Option<String>,
    pub entries: Vec<Line>,
    /// A signature, in base64, of all the bytes before the comma in front of this field.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seal: Option<String>,
}

/// A rank at which the live board showed something else.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    pub rank: usize,
    pub certified: Option<Scored>,
    pub live: Option<Scored>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Scored {
    pub player_id: String,
    pub score: Score,
    pub subscores: Vec<i64>,
}

/// What the API says about a file of standings.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "CertificateSummary")]
pub struct Summary {
    pub status: Status,
    pub revision: u32,
    pub previous_sha256: Option<String>,
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub cutoff: Timestamp,
    pub tie_rule: String,
    pub sha256: String,
    /// The signature of the whole file: DER, in base64. Null while it is provisional, like the next two.
    pub signature: Option<String>,
    pub key_id: Option<String>,
    /// The public key, in PEM.
    pub public_key: Option<String>,
    /// The first 100 ranks at which the live board differed.
    pub differences: Vec<Difference>,
}

/// A file as it is stored and exported.
#[derive(Clone, Serialize, Deserialize)]
pub struct Certificate {
    pub season: SeasonId,
    pub summary: Summary,
    pub file: String,
}

impl Certificate {
    /// Writes the file, and signs it if there is a key.
    pub fn new(standings: Standings, key: Option<&Key>, differences: Vec<Difference>) -> Self {
        let standings = Standings {
            key_id: key.map(|key| key.id.clone()),
            ..standings
        };
        let json = serde_json::to_string(&standings).expect("standings have only string keys");
        let open = &json[..json.len() - 1];
        let file = key.map_or_else(
            || format!("{json}\n"),
            |key| format!("{open}{SEAL}{}{END}", key.sign(open)),
        );
        let Standings {
            season,
            status,
            revision,
            previous_sha256,
            key_id,
            terms: Terms {
                cutoff, tie_rule, ..
            },
            ..
        } = standings;
        let (sha256, signature, public_key) = (
            sha256(file.as_bytes()),
            key.map(|key| key.sign(&file)),
            key.map(|key| key.public_pem.clone()),
        );
        Self {
            season,
            summary: Summary {
                status,
                revision,
                previous_sha256,
                cutoff,
                tie_rule,
                sha256,
                signature,
                key_id,
                public_key,
                differences,
            },
            file,
        }
    }
}

/// Returns the standings only if the key's holder wrote exactly these bytes.
pub fn verify(file: &[u8], public_pem: &[u8]) -> anyhow::Result<Standings> {
    let public = SubjectPublicKeyInfoDer::from_pem_slice(public_pem)
        .ok()
        .context("the key is not a PUBLIC KEY in PEM")?;
    let text = str::from_utf8(file)
        .ok()
        .filter(|text| text.starts_with("{\"grandstand_standings\":"));
    let text = text.context(
        "it is not certified standings as they were served; download entries_url again, and do not edit or convert it",
    )?;
    ensure!(
        !text.contains(",\"status\":\"provisional\","),
        "these standings are provisional, and are signed only once they have settled"
    );
    let (signed, rest) = text
        .rsplit_once(SEAL)
        .context("it has no seal, so it has been changed")?;
    let seal = rest
        .strip_suffix(END)
        .and_then(|seal| BASE64.decode(seal.as_bytes()).ok())
        .context("it has been changed at its end, as by saving it with other line endings")?;
    let is_genuine = UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, &public)
        .verify(signed.as_bytes(), &seal)
        .is_ok();
    ensure!(
        is_genuine,
        "it has been changed, or was not signed with the key {}",
        key_id(&public)
    );
    let standings: Standings = serde_json::from_str(text)
        .context("its signature is right, but it needs a newer release")?;
    Ok(standings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_byte_of_a_file_can_change_and_no_other_key_passes() {
        let [key, other] = [(); 2].map(|()| Key::parse(&Key::generate().unwrap()).unwrap());
        let (rules, mut shortlist) = (Rules::default(), Shortlist::default());
        shortlist.offer(
            &rules,
            Standing {
                player_id: format!("a{SEAL}"),
                score: 5,
                ..Standing::default()
            },
        );
        let standings = Standings {
            grandstand_standings: FORMAT,
            board: "g/m".parse().unwrap(),
            season: SeasonId::all(),
            status: Status::Final,
            revision: 1,
            previous_sha256: None,
            issued_at: Timestamp::UNIX_EPOCH,
            ledger_position: 7,
            terms: Terms::new(&rules, Timestamp::MIN, Timestamp::UNIX_EPOCH),
            key_id: None,
            entries: shortlist.lines(&rules),
            seal: None,
        };
        let file = Certificate::new(standings, Some(&key), Vec::new())
            .file
            .into_bytes();
        assert_eq!(
            verify(&file, key.public_pem.as_bytes())
                .unwrap()
                .entries
                .len(),
            1
        );
        assert!(verify(&file, other.public_pem.as_bytes()).is_err());
        for at in 0..file.len() {
            let mut changed = file.clone();
            changed[at] ^= 1 << (at % 7);
            assert!(verify(&changed, key.public_pem.as_bytes()).is_err(), "{at}");
        }
    }
}
