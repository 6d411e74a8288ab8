//! Runs the ledger's statements on SQLite. Everything here blocks.

use rusqlite::{
    Connection, Result, Row, ToSql, params_from_iter,
    types::{Assign, FromSql, FromSqlResult, ValueRef},
};

use crate::store::ledger::{
    sql::{BulkOperation, Query, Statement, Table},
    values::{Rows, Value},
};

impl ToSql for Value {
    fn to_sql(&self, parameter: Assign) -> Result<()> {
        let value = match self {
            Self::Null => ValueRef::Null,
            Self::Boolean(value) => ValueRef::Integer((*value).into()),
            Self::Integer(value) => ValueRef::Integer(*value),
            Self::Real(value) => ValueRef::Real(*value),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Bytes(bytes) => ValueRef::Blob(bytes),
        };
        value.to_sql(parameter)
    }
}

impl FromSql for Value {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Ok(match value {
            ValueRef::Null => Self::Null,
            ValueRef::Integer(value) => Self::Integer(value),
            ValueRef::Real(value) => Self::Real(value),
            ValueRef::Text(_) => Self::Text(value.as_str()?.to_owned()),
            ValueRef::Blob(bytes) => Self::Bytes(bytes.to_vec()),
        })
    }
}

fn bulk_sql(table: &Table, operation: BulkOperation) -> String {
    let name = table.name;
    let width = operation.width(table);
    let has_key = || {
        table
            .column_names()
            .take(width)
            .map(|column| format!("{column} = ?"))
            .collect::<Vec<_>>()
            .join(" AND ")
    };
    let row = || {
        format!(
            "({}) VALUES ({})",
            table.first_columns(width),
            vec!["?"; width].join(", ")
        )
    };
    match operation {
        BulkOperation::Find | BulkOperation::FindFirst { .. } => {
            format!(
                "SELECT {} FROM {name} WHERE {} {}",
                table.columns_to_read(),
                has_key(),
                operation.order_and_limit(table)
            )
        }
        BulkOperation::Insert => format!("INSERT INTO {name} {}", row()),
        BulkOperation::Upsert => format!("REPLACE INTO {name} {}", row()),
        BulkOperation::Delete => format!("DELETE FROM {name} WHERE {}", has_key()),
    }
}

/// SQLite would take `$2` for a name, and number it by where it first appears.
fn with_numbered_parameters(sql: &str) -> String {
    sql.replace('$', "?")
}

fn read_row(row: &Row, columns: usize, values: &mut Vec<Value>) -> Result<()> {
    for column in 0..columns {
        values.push(row.get(column)?);
    }
    Ok(())
}

fn repeat<'a>(
    connection: &Connection,
    sql: &str,
    parameter_lists: impl IntoIterator<Item = &'a [Value]>,
) -> Result<Rows> {
    let mut statement = connection.prepare_cached(sql)?;
    let columns = statement.column_count();
    let mut values = Vec::new();
    for parameters in parameter_lists {
        let mut rows = statement.query(params_from_iter(parameters))?;
        while let Some(row) = rows.next()? {
            read_row(row, columns, &mut values)?;
        }
    }
    Ok(values.into())
}

pub fn run(connection: &Connection, statement: &Statement) -> Result<Rows> {
    match statement {
        Statement::Query(query) => repeat(
            connection,
            &with_numbered_parameters(&query.sql),
            [&query.parameters[..]],
        ),
        Statement::Bulk { values, .. } if values.is_empty() => Ok(Rows::default()),
        Statement::Bulk {
            table,
            operation,
            values,
        } => repeat(
            connection,
            &bulk_sql(table, *operation),
            values.chunks(operation.width(table)),
        ),
        Statement::Script(sql) => connection.execute_batch(sql).map(|()| Rows::default()),
    }
}

/// Runs a word such as `COMMIT`, without parsing it each time.
pub fn run_command(connection: &Connection, command: &str) -> Result<()> {
    connection.prepare_cached(command)?.execute([]).map(drop)
}

/// Hands each part to `deliver`, and then an empty one. It stops early if `deliver` returns false.
pub fn stream(
    connection: &Connection,
    query: &Query,
    rows_per_part: usize,
    deliver: impl Fn(Rows) -> bool,
) -> Result<()> {
    let mut statement = connection.prepare(&with_numbered_parameters(&query.sql))?;
    let columns = statement.column_count();
    let mut rows = statement
        .query(params_from_iter(&query.parameters))?
        .mapped(|row| {
            let mut values = Vec::with_capacity(columns);
            read_row(row, columns, &mut values).map(|()| values)
        });
    loop {
        let part = rows
            .by_ref()
            .take(rows_per_part)
            .collect::<Result<Vec<_>>>()?;
        let is_last = part.is_empty();
        if !deliver(part.into_iter().flatten().collect::<Vec<_>>().into()) || is_last {
            return Ok(());
        }
    }
}
