//! Certified standings. Revision 0 is the provisional one. Signed revisions are never changed or deleted.

use crate::{
    board::SeasonId,
    certificate::Certificate,
    store::{
        StoreError,
        ledger::{
            sql::{
                BulkOperation,
                ColumnType::{Integer, Text},
                Table,
            },
            transaction::Transaction,
            values::{Rows, damaged, to_json, values},
        },
    },
};

static CERTIFICATES: Table = Table {
    name: "grandstand_ledger_certificates",
    columns: &[
        ("board_id", Integer),
        ("season", Text),
        ("revision", Integer),
        ("summary", Text),
        ("file", Text),
    ],
    key_length: 3,
};

const SELECT: &str = "SELECT season, summary, file FROM grandstand_ledger_certificates WHERE board_id = $1 AND season = $2";

fn read_one(rows: Rows) -> Result<Option<Certificate>, StoreError> {
    let read = |row: &mut Rows| {
        let season = row.take()?;
        let summary = serde_json::from_str(&row.take::<String>()?).map_err(damaged)?;
        Ok(Certificate {
            season,
            summary,
            file: row.take()?,
        })
    };
    Ok(rows.read_all(read)?.pop())
}

pub async fn revision(
    transaction: &mut Transaction,
    season: &SeasonId,
    revision: u32,
) -> Result<Option<Certificate>, StoreError> {
    read_one(
        transaction
            .select(
                format!("{SELECT} AND revision = $3"),
                values![season, revision],
            )
            .await?,
    )
}

/// Returns the certificate that stands now, whether provisional or signed.
pub async fn current(
    transaction: &mut Transaction,
    season: &SeasonId,
) -> Result<Option<Certificate>, StoreError> {
    let sql = format!(
        "{SELECT} AND revision = (SELECT certificate_revision FROM grandstand_ledger_seasons WHERE board_id = $1 AND season = $2)"
    );
    read_one(transaction.select(sql, values![season]).await?)
}

pub async fn last_signed(
    transaction: &mut Transaction,
    season: &SeasonId,
) -> Result<Option<Certificate>, StoreError> {
    read_one(
        transaction
            .select(
                format!("{SELECT} AND revision > 0 ORDER BY revision DESC LIMIT 1"),
                values![season],
            )
            .await?,
    )
}

/// Returns the season and the number of each signed revision, with a season's newest first.
pub async fn list_signed(
    transaction: &mut Transaction,
) -> Result<Vec<(SeasonId, u32)>, StoreError> {
    let sql = "SELECT season, revision FROM grandstand_ledger_certificates
               WHERE board_id = $1 AND revision > 0 ORDER BY season, revision DESC";
    transaction
        .select(sql, [])
        .await?
        .read_all(|row| Ok((row.take()?, row.take()?)))
}

pub fn save(
    transaction: &mut Transaction,
    Certificate {
        season,
        summary,
        file,
    }: &Certificate,
) {
    let row = values![season, summary.revision, to_json(summary), file.as_str()];
    transaction.write_rows(&CERTIFICATES, BulkOperation::Upsert, [row]);
}

pub fn delete_provisional(transaction: &mut Transaction, season: &SeasonId) {
    transaction.write_rows(
        &CERTIFICATES,
        BulkOperation::Delete,
        [values![season, 0_u32]],
    );
}
