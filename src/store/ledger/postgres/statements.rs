//! Runs the ledger's statements on PostgreSQL. None is given a name, which a transaction pooler would lose.

use std::error::Error;

use bytes::BytesMut;
use tokio_postgres::{
    Client, Row,
    types::{FromSql, IsNull, ToSql, Type, to_sql_checked},
};

use crate::store::ledger::{
    sql::{BulkOperation, ColumnType, Statement, Table},
    values::{Rows, Value},
};

type AnyError = Box<dyn Error + Sync + Send>;

impl ToSql for Value {
    fn to_sql(&self, column_type: &Type, out: &mut BytesMut) -> Result<IsNull, AnyError> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Boolean(value) => value.to_sql(column_type, out),
            Self::Integer(value) => value.to_sql(column_type, out),
            Self::Real(value) => value.to_sql(column_type, out),
            Self::Text(text) => text.to_sql(column_type, out),
            Self::Bytes(bytes) => bytes.to_sql(column_type, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl FromSql<'_> for Value {
    fn from_sql(column_type: &Type, raw: &[u8]) -> Result<Self, AnyError> {
        match *column_type {
            Type::BOOL => FromSql::from_sql(column_type, raw).map(Self::Boolean),
            Type::INT8 => FromSql::from_sql(column_type, raw).map(Self::Integer),
            Type::FLOAT8 => FromSql::from_sql(column_type, raw).map(Self::Real),
            Type::TEXT => FromSql::from_sql(column_type, raw).map(Self::Text),
            Type::BYTEA => FromSql::from_sql(column_type, raw).map(Self::Bytes),
            _ => Err(format!("the ledger has a column of type {column_type}").into()),
        }
    }

    fn from_sql_null(_: &Type) -> Result<Self, AnyError> {
        Ok(Self::Null)
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

pub fn typed(parameters: &[Value]) -> Vec<(&(dyn ToSql + Sync), Type)> {
    let type_of = |value: &Value| match value {
        Value::Boolean(_) => Type::BOOL,
        Value::Integer(_) => Type::INT8,
        Value::Real(_) => Type::FLOAT8,
        Value::Text(_) | Value::Null => Type::TEXT,
        Value::Bytes(_) => Type::BYTEA,
    };
    parameters
        .iter()
        .map(|value| (value as &(dyn ToSql + Sync), type_of(value)))
        .collect()
}

fn array_type(column: ColumnType) -> Type {
    match column {
        ColumnType::Boolean => Type::BOOL_ARRAY,
        ColumnType::Integer => Type::INT8_ARRAY,
        ColumnType::Real => Type::FLOAT8_ARRAY,
        ColumnType::Text => Type::TEXT_ARRAY,
        ColumnType::Bytes => Type::BYTEA_ARRAY,
    }
}

/// The statement takes one array for each column.
fn bulk_sql(table: &Table, operation: BulkOperation) -> String {
    let name = table.name;
    let width = operation.width(table);
    let columns = table.first_columns(width);
    // In the list of a SELECT the arrays are read side by side. In FROM each would first be copied to a store of rows.
    let arrays = table
        .column_names()
        .zip(1..=width)
        .map(|(column, number)| format!("unnest(${number}) AS {column}"));
    let given = format!("SELECT {}", arrays.collect::<Vec<_>>().join(", "));
    let has_key = || {
        let conditions = table
            .column_names()
            .take(width)
            .map(|column| format!("stored.{column} = given.{column}"));
        conditions.collect::<Vec<_>>().join(" AND ")
    };
    // The LIMIT makes the planner look each key up in the index, however small it believes the table to be.
    let for_each_key = |selected: &str| {
        format!(
            "SELECT found.* FROM ({given}) AS given, LATERAL (SELECT {selected} FROM {name} AS stored WHERE {} {}) AS found",
            has_key(),
            operation.order_and_limit(table)
        )
    };
    match operation {
        BulkOperation::Find | BulkOperation::FindFirst { .. } => {
            for_each_key(&table.columns_to_read())
        }
        BulkOperation::Insert => format!("INSERT INTO {name} ({columns}) {given}"),
        BulkOperation::Upsert => {
            let changes = table
                .column_names()
                .skip(table.key_length)
                .map(|column| format!("{column} = excluded.{column}"));
            format!(
                "INSERT INTO {name} ({columns}) {given} ON CONFLICT ({}) DO UPDATE SET {}",
                table.first_columns(table.key_length),
                changes.collect::<Vec<_>>().join(", ")
            )
        }
        BulkOperation::Delete => format!(
            "DELETE FROM {name} WHERE ctid = ANY (ARRAY({}))",
            for_each_key("ctid")
        ),
    }
}

pub fn values_of(rows: &[Row]) -> Result<Rows, tokio_postgres::Error> {
    let mut values = Vec::with_capacity(rows.len() * rows.first().map_or(0, Row::len));
    for row in rows {
        for column in 0..row.len() {
            values.push(row.try_get(column)?);
        }
    }
    Ok(values.into())
}

pub async fn run(client: &Client, statement: &Statement) -> Result<Rows, tokio_postgres::Error> {
    match statement {
        Statement::Query(query) => values_of(
            &client
                .query_typed(&query.sql, &typed(&query.parameters))
                .await?,
        ),
        Statement::Bulk { values, .. } if values.is_empty() => Ok(Rows::default()),
        Statement::Bulk {
            table,
            operation,
            values,
        } => {
            let width = operation.width(table);
            let arrays: Vec<Vec<&Value>> = (0..width)
                .map(|column| values[column..].iter().step_by(width).collect())
                .collect();
            let columns = arrays.iter().zip(table.columns);
            let parameters: Vec<_> = columns
                .map(|(array, &(_, column))| (array as &(dyn ToSql + Sync), array_type(column)))
                .collect();
            values_of(
                &client
                    .query_typed(&bulk_sql(table, *operation), &parameters)
                    .await?,
            )
        }
        Statement::Script(sql) => client.batch_execute(sql).await.map(|()| Rows::default()),
    }
}
