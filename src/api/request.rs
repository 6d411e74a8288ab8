//! Paths and queries, parsed once at the edge.

use std::{borrow::Cow, time::Duration};

use axum::{
    extract::{FromRequestParts, Path},
    http::{Uri, request::Parts},
};
use serde::Deserialize;

use super::Problem;
use crate::{
    board::BoardId,
    frame::{MAX_DELAY, TOP},
    gateway::Target,
};

impl<S: Send + Sync> FromRequestParts<S> for BoardId {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        #[derive(Deserialize)]
        struct Segments {
            game: String,
            mode: String,
        }
        let Path(Segments { game, mode }) = Path::from_request_parts(parts, state).await?;
        Ok(Self::new(&game, &mode)?)
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Target {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        #[derive(Deserialize)]
        struct Segments {
            game: String,
            mode: String,
            season: String,
        }

        let Path(Segments { game, mode, season }) = Path::from_request_parts(parts, state).await?;
        let season = (season != "current").then(|| season.parse()).transpose()?;
        Ok(Self {
            board: BoardId::new(&game, &mode)?,
            season,
        })
    }
}

/// What a query may hold. Requests are checked against it, and `/openapi.json` is written from it.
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

/// Each value has been checked, and defaults are filled in.
pub struct Query<'a>(Vec<(&'static str, Value<'a>)>);

enum Value<'a> {
    /// For a choice, the position of the word.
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
    /// Refuses unknown and repeated names: a mistyped `delay` that was ignored would spoil a match.
    pub fn parse(uri: &'a Uri, known: &[Parameter]) -> Result<Self, Problem> {
        let mut given = vec![Vec::new(); known.len()];
        let pairs = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        for (name, value) in pairs.filter(|(name, _)| !name.starts_with('_')) {
            let Some(at) = known.iter().position(|parameter| parameter.name == name) else {
                return Err(Problem::bad_request(format!(
                    "unknown query parameter {name:?}; known are {}, and names that start with _ are ignored",
                    if known.is_empty() {
                        "none".into()
                    } else {
                        known
                            .iter()
                            .map(|parameter| parameter.name)
                            .collect::<Vec<_>>()
                            .join(", ")
                    }
                )));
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

    /// 0 for a parameter that this request does not take.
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
