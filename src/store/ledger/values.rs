//! The values of columns, on their way to and from a database.

use std::fmt::Display;

use serde::{Serialize, de::DeserializeOwned};

use crate::{board::SeasonId, store::StoreError};

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Boolean(bool),
    Integer(i64),
    Real(f64),
    Text(String),
    Bytes(Vec<u8>),
}

/// Makes an array of [`Value`]s.
macro_rules! values {
    ($($value:expr),* $(,)?) => { [$($crate::store::ledger::values::Value::from($value)),*] };
}
pub(super) use values;

/// Returns the error for stored data that makes no sense.
pub fn damaged(what: impl Display) -> StoreError {
    StoreError::Refused(format!(
        "the ledger has a record that cannot be read: {what}"
    ))
}

pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("stored JSON has only string keys")
}

/// Returns null for an empty list or map, which most rows have.
pub fn json_or_null<T: Serialize + Default + PartialEq>(value: &T) -> Value {
    if *value == T::default() {
        Value::Null
    } else {
        Value::Text(to_json(value))
    }
}

pub trait FromValue: Sized {
    fn from_value(value: Value) -> Option<Self>;
}

/// Converts a type to and from one kind of value.
macro_rules! column {
    ($type:ty, $kind:ident, $to_value:expr, $from_value:expr) => {
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$kind($to_value(value))
            }
        }

        impl FromValue for $type {
            fn from_value(value: Value) -> Option<Self> {
                match value {
                    Value::$kind(value) => $from_value(value),
                    _ => None,
                }
            }
        }
    };
}

column!(i64, Integer, i64::from, Some);
column!(u32, Integer, i64::from, |number| u32::try_from(number).ok());
column!(u64, Integer, u64::cast_signed, |number| Some(
    i64::cast_unsigned(number)
));
column!(
    usize,
    Integer,
    |count| i64::try_from(count).unwrap_or(i64::MAX),
    |number| usize::try_from(number).ok()
);
column!(f64, Real, f64::from, Some);
column!(String, Text, String::from, Some);
column!(Vec<u8>, Bytes, Vec::from, Some);

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self::Boolean(value)
    }
}

impl FromValue for bool {
    fn from_value(value: Value) -> Option<Self> {
        match value {
            Value::Boolean(value) => Some(value),
            // SQLite has no booleans.
            Value::Integer(value) => Some(value != 0),
            _ => None,
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<&[u8]> for Value {
    fn from(bytes: &[u8]) -> Self {
        Self::Bytes(bytes.to_vec())
    }
}

impl From<&SeasonId> for Value {
    fn from(season: &SeasonId) -> Self {
        season.as_str().into()
    }
}

impl FromValue for SeasonId {
    fn from_value(value: Value) -> Option<Self> {
        String::from_value(value)?.try_into().ok()
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: Value) -> Option<Self> {
        match value {
            Value::Null => Some(None),
            value => T::from_value(value).map(Some),
        }
    }
}

/// The answer of one statement: the values of its rows, one after another.
#[derive(Default)]
pub struct Rows(std::vec::IntoIter<Value>);

impl From<Vec<Value>> for Rows {
    fn from(values: Vec<Value>) -> Self {
        Self(values.into_iter())
    }
}

impl Rows {
    pub fn is_empty(&self) -> bool {
        self.0.len() == 0
    }

    /// Takes the next value.
    pub fn take<T: FromValue>(&mut self) -> Result<T, StoreError> {
        self.0.next().and_then(T::from_value).ok_or_else(|| {
            damaged(format_args!(
                "a column that is no {}",
                std::any::type_name::<T>()
            ))
        })
    }

    pub fn skip(&mut self, values: usize) {
        self.0.by_ref().take(values).for_each(drop);
    }

    /// Takes the next value as JSON. Null gives the type's default.
    pub fn take_json<T: DeserializeOwned + Default>(&mut self) -> Result<T, StoreError> {
        match self.take::<Option<String>>()? {
            Some(json) => serde_json::from_str(&json).map_err(damaged),
            None => Ok(T::default()),
        }
    }

    /// Calls `read_row`, which takes the values of one row, until none is left.
    pub fn read_all<T>(
        mut self,
        mut read_row: impl FnMut(&mut Self) -> Result<T, StoreError>,
    ) -> Result<Vec<T>, StoreError> {
        let mut rows = Vec::new();
        while !self.is_empty() {
            rows.push(read_row(&mut self)?);
        }
        Ok(rows)
    }
}
