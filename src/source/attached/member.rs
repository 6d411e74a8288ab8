//! Turns a member, which is any bytes of any length, into a row of bounded size. Two members never
//! share an id.

use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use data_encoding::BASE64URL_NOPAD;
use serde_json::Value;

use crate::frame::{MAX_NAME_CHARS, Row, Score, usable_name};

const MAX_ID_BYTES: usize = 256;
const MAX_LABEL_BYTES: usize = 512;
const ENCODED: &str = "~b64:";
const HASHED: &str = "~sha256:";

/// Returns the player id for a member, which is the member itself if that is plain text of a usable
/// length. A JSON record may have private fields, so its id is a digest.
pub fn id(member: &[u8]) -> Box<str> {
    match str::from_utf8(member) {
        _ if member.len() > MAX_ID_BYTES || is_record(member) => format!(
            "{HASHED}{}",
            BASE64URL_NOPAD.encode(digest(&SHA256, member).as_ref())
        )
        .into(),
        // An empty id, `.` and `..` cannot be a segment of a URL's path.
        Ok(text)
            if !(["", ".", ".."].contains(&text)
                || text.starts_with(ENCODED)
                || text.starts_with(HASHED)) =>
        {
            text.into()
        }
        _ => format!("{ENCODED}{}", BASE64URL_NOPAD.encode(member)).into(),
    }
}

pub fn is_hashed(id: &str) -> bool {
    id.starts_with(HASHED)
}

/// Returns the member that an id stands for. A digest cannot be turned back, so such a member must
/// be looked up by its own text.
pub fn from_id(id: &str) -> Vec<u8> {
    let decoded = id
        .strip_prefix(ENCODED)
        .and_then(|encoded| BASE64URL_NOPAD.decode(encoded.as_bytes()).ok());
    decoded.unwrap_or_else(|| id.into())
}

/// Returns true if the text is a JSON object or list, or looks like a damaged one. A name such as
/// `{TAG}Orca` or `[EU]Kite` is neither.
fn is_record(text: &[u8]) -> bool {
    // A record that was encoded twice is a JSON string, in which its quotes are escaped.
    let start = text
        .iter()
        .position(|byte| !b"\"\\".contains(byte) && !byte.is_ascii_whitespace())
        .unwrap_or(0);
    let text = &text[start..];
    match text {
        [b'{', rest @ ..] => matches!(rest.trim_ascii_start(), [b'"' | b'\'' | b'\\', ..] | [b'}']),
        [b'[', rest @ ..] => {
            let has_several =
                || serde_json::from_slice::<Vec<Value>>(text).is_ok_and(|items| items.len() > 1);
            matches!(rest.trim_ascii_start(), [b'"' | b'\'' | b'\\' | b'{', ..]) || has_several()
        }
        _ => false,
    }
}

/// The name and the labels come from the profile, and else from the member if that is a JSON
/// object.
pub fn row(member: &[u8], score: Score, profile: Option<&[u8]>, labels: &[String]) -> Row {
    let mut row = Row::new(id(member), score);
    if is_record(member) {
        describe(&mut row, member, labels);
    } else if row.player_id.as_bytes() != member {
        let start = &member[..member.len().min(4 * MAX_NAME_CHARS + 4)];
        row.name = usable_name(&String::from_utf8_lossy(start)).map(Into::into);
    }
    describe(&mut row, profile.unwrap_or_default(), labels);
    row
}

/// Copies the name and the allowed labels into the row, from a plain name or a JSON record.
/// Anything that the description lacks is left as it is.
fn describe(row: &mut Row, description: &[u8], labels: &[String]) {
    let description = String::from_utf8_lossy(description);
    let name = if is_record(description.as_bytes()) {
        let record: Value = serde_json::from_str(&description).unwrap_or_default();
        let shown = labels
            .iter()
            .filter_map(|label| Some((label.clone(), text(&record[label])?)));
        // A link that was cut short would be wrong, so a long value is left out.
        Arc::make_mut(&mut row.meta)
            .extend(shown.filter(|(_, value)| value.len() <= MAX_LABEL_BYTES));
        text(&record["name"])
    } else {
        Some(description.trim().to_owned())
    };
    if let Some(name) = name.as_deref().and_then(usable_name) {
        row.name = Some(name.into());
    }
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn shown(member: &[u8], profile: &[u8]) -> String {
        serde_json::to_string(&row(
            member,
            Score::new(1.0),
            Some(profile),
            &["team".into(), "level".into()],
        ))
        .unwrap()
    }

    #[test]
    fn a_profile_is_a_name_or_an_object_of_which_only_listed_labels_show() {
        assert_eq!(
            shown(b"p", b"{TAG}Orca"),
            r#"{"player_id":"p","name":"{TAG}Orca","score":1}"#
        );
        assert_eq!(
            shown(b"p", b"Or\xFFca"),
            r#"{"player_id":"p","name":"Or�ca","score":1}"#
        );
        assert_eq!(
            shown(
                b"p",
                br#" {"name":"Orca","team":"Blue","level":7,"email":"private"}"#
            ),
            r#"{"player_id":"p","name":"Orca","score":1,"meta":{"level":"7","team":"Blue"}}"#
        );
        for nameless in [
            &b""[..],
            br#"{"team":{}}"#,
            br#"{"email":"private","na"#,
            b"{'email': 'private'}",
        ] {
            assert_eq!(shown(b"p", nameless), r#"{"player_id":"p","score":1}"#);
        }
    }

    #[test]
    fn a_record_that_was_encoded_again_stays_private() {
        for record in [
            r#"{"name":"Orca","email":"private"}"#,
            r#"["Orca","private"]"#,
            "{\n \"email\": \"private\"}",
        ] {
            let twice = serde_json::to_string(record).unwrap();
            for text in [serde_json::to_string(&twice).unwrap(), twice] {
                assert!(
                    !shown(text.as_bytes(), text.as_bytes()).contains("private"),
                    "{text}"
                );
            }
        }
        assert_eq!(&*id(br#""Orca""#), r#""Orca""#);
    }

    #[test]
    fn huge_members_and_profiles_make_small_rows() {
        let huge = "é".repeat(1 << 19);
        for profile in [
            String::new(),
            huge.clone(),
            format!(r#"{{"name":"{huge}","team":"{huge}"}}"#),
        ] {
            let json = shown(huge.as_bytes(), profile.as_bytes());
            assert!(json.len() < 500 && json.contains("é…"), "{}", json.len());
        }
    }

    fn member() -> impl Strategy<Value = Vec<u8>> {
        let start = prop::sample::select(vec![
            &b""[..],
            b"~b64:",
            b"~b64:_w",
            b"~sha256:",
            &[b'x'; 255],
        ]);
        let end = prop::collection::vec(
            prop::sample::select(vec![b'.', b'_', b'w', 0xFE, 0xFF]),
            0..3,
        );
        (start, end).prop_map(|(start, end)| [start, &end].concat())
    }

    proptest! {
        #![proptest_config(seeded(4000))]

        #[test]
        fn ids_keep_members_apart_and_lead_back_to_them(a in member(), b in member()) {
            prop_assert_eq!(id(&a) == id(&b), a == b);
            prop_assert_ne!(id(id(&a).as_bytes()) == id(&a), id(&a).as_bytes() != a);
            prop_assert!(a.len() > MAX_ID_BYTES || from_id(&id(&a)) == a);
        }
    }
}
