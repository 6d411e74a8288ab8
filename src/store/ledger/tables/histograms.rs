//! The histogram of each season that has sort keys.
//!
//! Its counts change with every commit. Its bounds are far larger and seldom change, so they have a table of their
//! own and a version by which a process can keep them.

use crate::{
    board::{BucketBounds, SeasonId},
    store::{
        StoreError,
        ledger::{
            sql::{
                BulkOperation,
                ColumnType::{Bytes, Integer, Text},
                Table,
            },
            transaction::Transaction,
            values::{damaged, values},
        },
    },
};

static COUNTS: Table = Table {
    name: "grandstand_ledger_histograms",
    columns: &[
        ("board_id", Integer),
        ("season", Text),
        ("bounds_version", Integer),
        ("counts", Bytes),
    ],
    key_length: 2,
};
static BOUNDS: Table = Table {
    name: "grandstand_ledger_histogram_bounds",
    columns: &[("board_id", Integer), ("season", Text), ("bounds", Bytes)],
    key_length: 2,
};

/// Returns the version of the bounds, and the counts.
pub async fn counts(
    transaction: &mut Transaction,
    season: &SeasonId,
) -> Result<Option<(u64, Vec<usize>)>, StoreError> {
    let sql = "SELECT bounds_version, counts FROM grandstand_ledger_histograms WHERE board_id = $1 AND season = $2";
    let rows = transaction.select(sql, values![season]).await?;
    Ok(rows
        .read_all(|row| {
            Ok((
                row.take()?,
                postcard::from_bytes(&row.take::<Vec<u8>>()?).map_err(damaged)?,
            ))
        })?
        .pop())
}

pub async fn bounds(
    transaction: &mut Transaction,
    season: &SeasonId,
) -> Result<BucketBounds, StoreError> {
    let sql =
        "SELECT bounds FROM grandstand_ledger_histogram_bounds WHERE board_id = $1 AND season = $2";
    let bytes: Vec<u8> = transaction.select(sql, values![season]).await?.take()?;
    postcard::from_bytes(&bytes).map_err(damaged)
}

pub fn save_counts(
    transaction: &mut Transaction,
    season: &SeasonId,
    bounds_version: u64,
    counts: &[usize],
) {
    let counts = postcard::to_allocvec(counts).expect("a vector takes anything");
    transaction.write_rows(
        &COUNTS,
        BulkOperation::Upsert,
        [values![season, bounds_version, counts]],
    );
}

pub fn save_bounds(transaction: &mut Transaction, season: &SeasonId, bounds: &BucketBounds) {
    let bounds = postcard::to_allocvec(bounds).expect("a vector takes anything");
    transaction.write_rows(&BOUNDS, BulkOperation::Upsert, [values![season, bounds]]);
}

pub fn delete(transaction: &mut Transaction, season: &SeasonId) {
    for table in [&COUNTS, &BOUNDS] {
        transaction.write_rows(table, BulkOperation::Delete, [values![season]]);
    }
}
