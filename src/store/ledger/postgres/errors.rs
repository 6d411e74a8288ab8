//! PostgreSQL's errors in words that an operator can act on.

use std::error::Error;

use crate::store::StoreError;

pub fn failure(error: &(dyn Error + 'static)) -> StoreError {
    let cause = std::iter::successors(Some(error), |&error| error.source())
        .last()
        .unwrap_or(error)
        .to_string();
    let hint = if cause.contains("CaUsedAsEndEntity") {
        "; the server's own certificate needs CA:FALSE and a subjectAltName"
    } else if cause.contains("not valid for name") || cause.contains("NotValidForName") {
        "; connect by a name that it has, or use sslmode=verify-ca with sslrootcert=FILE"
    } else if cause.contains("requires a valid client certificate")
        || cause.contains("CertificateRequired")
    {
        "; give one with sslcert=FILE&sslkey=FILE"
    } else if cause.contains("invalid peer certificate") {
        "; name its authority with sslrootcert=FILE, or see sslmode in docs/ledger.md"
    } else {
        ""
    };
    // Its further lines may quote data.
    StoreError::Refused(format!(
        "PostgreSQL: {}{hint}",
        cause.lines().next().unwrap_or_default()
    ))
}
