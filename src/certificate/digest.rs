//! The hash by which a file of standings, and a key, is named.

use aws_lc_rs::digest::{SHA256, digest};
use data_encoding::HEXLOWER;

pub fn sha256(bytes: &[u8]) -> String {
    HEXLOWER.encode(digest(&SHA256, bytes).as_ref())
}
