//! Checks a query against a table of its parameters. `/openapi.json` is written from the same
//! table.
//!
//! `url` does the decoding. The checks are not derived with serde, because a query must refuse a
//! mistyped `delay` and yet ignore a cache buster such as `_=123`. In a trial, `serde_html_form`
//! refused both with `deny_unknown_fields` and ignored both without it, and it read an empty
//! `delay=` as no delay. `serde_urlencoded`, which axum uses, could not read a repeated `player`.

use std::{borrow::Cow, time::Duration};

use axum::http::Uri;

use super::problem::Problem;
use crate::frame::{MAX_DELAY, TOP};

/// One parameter that a query may have.
pub struct Parameter {
    pub name: &'static str,
    pub about: &'static str,
    pub values: Values,
}

pub enum Values {
    Number {
        least: usize,
        most: usize,
        default: usize,
    },
    /// One of these words. The first is the default.
    Choice(&'static [&'static str]),
    Text,
    /// The parameter may be repeated.
    Texts {
        most: usize,
        most_bytes: usize,
    },
}

pub const LIMIT: Parameter = Parameter {
    name: "limit",
    about: "How many rows.",
    values: Values::Number {
        least: 1,
        most: TOP,
        default: TOP,
    },
};
pub const DELAY: Parameter = Parameter {
    name: "delay",
    about: "Seconds behind live.",
    values: Values::Number {
        least: 0,
        most: MAX_DELAY.as_secs() as usize,
        default: 0,
    },
};
pub const TOKEN: Parameter = Parameter {
    name: "token",
    about: "A token, where a header cannot be sent.",
    values: Values::Text,
};

/// A query whose values have been checked, with defaults for those that were not given.
pub struct Query<'a>(Vec<(&'static str, Value<'a>)>);

enum Value<'a> {
    /// A number that was given, or the position of a chosen word.
    Number(usize),
    /// The default of a number that was not given.
    Default(usize),
    Texts(Vec<Cow<'a, str>>),
}

impl Parameter {
    fn read<'a>(&self, given: Vec<Cow<'a, str>>) -> Result<Value<'a>, Problem> {
        let name = self.name;
        let wrong = |expected, text: &str| {
            Problem::bad_request(format!("{name} must be {expected}, not {text:?}"))
        };
        match (&self.values, &given[..]) {
            (&Values::Texts { most, .. }, texts) if texts.len() > most => {
                Err(Problem::bad_request(format!(
                    "{name} can be given at most {most} times, not {}",
                    texts.len()
                )))
            }
            (&Values::Texts { most_bytes, .. }, texts) => {
                match texts
                    .iter()
                    .map(|text| text.len())
                    .find(|bytes| !(1..=most_bytes).contains(bytes))
                {
                    Some(bytes) => Err(Problem::bad_request(format!(
                        "{name} must be 1 to {most_bytes} bytes, not {bytes}"
                    ))),
                    None => Ok(Value::Texts(given)),
                }
            }
            (_, [_, _, ..]) => Err(Problem::bad_request(format!(
                "query parameter {name} is given twice"
            ))),
            (Values::Text, _) => Ok(Value::Texts(given)),
            (Values::Number { default, .. }, []) => Ok(Value::Default(*default)),
            (&Values::Number { least, most, .. }, [text]) => {
                let number = text
                    .parse()
                    .ok()
                    .filter(|number| (least..=most).contains(number));
                number
                    .map(Value::Number)
                    .ok_or_else(|| wrong(format!("a whole number from {least} to {most}"), text))
            }
            (Values::Choice(_), []) => Ok(Value::Number(0)),
            (Values::Choice(words), [text]) => {
                let position = words.iter().position(|word| word == text);
                let (last, others) = words.split_last().expect("a choice has words");
                position
                    .map(Value::Number)
                    .ok_or_else(|| wrong(format!("{} or {last}", others.join(", ")), text))
            }
        }
    }
}

impl<'a> Query<'a> {
    /// Refuses unknown and repeated names. If a mistyped `delay` were ignored, viewers would see
    /// results too early.
    pub fn parse(uri: &'a Uri, known: &[Parameter]) -> Result<Self, Problem> {
        let mut given = vec![Vec::new(); known.len()];
        let pairs = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        for (name, value) in pairs.filter(|(name, _)| !name.starts_with('_')) {
            let Some(at) = known.iter().position(|parameter| parameter.name == name) else {
                return Err(unknown_parameter(&name, known));
            };
            given[at].push(value);
        }
        let values = known
            .iter()
            .zip(given)
            .map(|(parameter, given)| Ok((parameter.name, parameter.read(given)?)));
        values.collect::<Result<_, _>>().map(Self)
    }

    fn value(&self, parameter: &Parameter) -> Option<&Value<'a>> {
        self.0
            .iter()
            .find(|(name, _)| *name == parameter.name)
            .map(|(_, value)| value)
    }

    pub fn text(&self, parameter: &Parameter) -> Option<&str> {
        self.texts(parameter).first().map(|text| &**text)
    }

    pub fn texts(&self, parameter: &Parameter) -> &[Cow<'a, str>] {
        if let Some(Value::Texts(texts)) = self.value(parameter) {
            texts
        } else {
            &[]
        }
    }

    /// Returns the number that was given or its default, and 0 for a parameter that this route does
    /// not take.
    pub fn number(&self, parameter: &Parameter) -> usize {
        if let Some(Value::Number(number) | Value::Default(number)) = self.value(parameter) {
            *number
        } else {
            0
        }
    }

    pub fn given_number(&self, parameter: &Parameter) -> Option<usize> {
        if let Some(Value::Number(number)) = self.value(parameter) {
            Some(*number)
        } else {
            None
        }
    }

    /// Returns the word that was chosen, or else the default.
    pub fn choice(&self, parameter: &Parameter) -> &'static str {
        if let Values::Choice(words) = parameter.values {
            words[self.number(parameter)]
        } else {
            ""
        }
    }

    pub fn delay(&self) -> Duration {
        Duration::from_secs(self.number(&DELAY) as u64)
    }
}

fn unknown_parameter(name: &str, known: &[Parameter]) -> Problem {
    let names: Vec<_> = known.iter().map(|parameter| parameter.name).collect();
    let names = if names.is_empty() {
        "none".to_owned()
    } else {
        names.join(", ")
    };
    Problem::bad_request(format!(
        "unknown query parameter {name:?}; known are {names}, and names that start with _ are ignored"
    ))
}
