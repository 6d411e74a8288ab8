//! Turns a member, which is any bytes of any length, into a row of bounded size. Two members never share an id.

use aws_lc_rs::digest::{SHA256, digest};
use data_encoding::BASE64URL_NOPAD;
use serde_json::Value;

use crate::frame::{MAX_NAME_CHARS, Row, Score, usable_name};

const MAX_ID_BYTES: usize = 256;
const MAX_LABEL_BYTES: usize = 512;
const ENCODED: &str = "~b64:";
const HASHED: &str = "~sha256:";

/// The member itself where that is plain text of a usable length.
pub fn id(member: &[u8]) -> Box<str> {
    match str::from_utf8(member) {
        _ if member.len() > MAX_ID_BYTES => {
            format!("{HASHED}{}", BASE64URL_NOPAD.encode(digest(&SHA256, member).as_ref())).into()
        }
        // The first three cannot be a segment of a URL's path.
        Ok(text) if !(["", ".", ".."].contains(&text) || text.starts_with(ENCODED) || text.starts_with(HASHED)) => {
            text.into()
        }
        _ => format!("{ENCODED}{}", BASE64URL_NOPAD.encode(member)).into(),
    }
}

pub fn is_hashed(id: &str) -> bool {
    id.starts_with(HASHED)
}

/// A hashed id cannot be turned back; such a member is looked up by its own text.
pub fn from_id(id: &str) -> Vec<u8> {
    let decoded = id.strip_prefix(ENCODED).and_then(|encoded| BASE64URL_NOPAD.decode(encoded.as_bytes()).ok());
    decoded.unwrap_or_else(|| id.into())
}

pub fn row(member: &[u8], score: Score, profile: Option<&[u8]>, labels: &[String]) -> Row {
    let mut row = Row::new(id(member), score);
    let profile = String::from_utf8_lossy(profile.unwrap_or_default());
    let profile = profile.trim();
    let name = match profile.starts_with('{').then(|| serde_json::from_str::<Value>(profile)) {
        Some(Ok(object)) => {
            let shown = labels.iter().filter_map(|label| Some((label.clone(), text(&object[label])?)));
            // A link that was cut short would be wrong, so a long value is left out.
            row.meta = shown.filter(|(_, value)| value.len() <= MAX_LABEL_BYTES).collect();
            text(&object["name"])
        }
        // A damaged object may hold private fields, where a name such as {TAG}Orca is only a name.
        Some(Err(_)) if profile[1..].trim_start().starts_with(['"', '\'']) => None,
        _ => Some(profile.to_owned()),
    };
    let readable_member = || {
        let start = &member[..member.len().min(4 * MAX_NAME_CHARS + 4)];
        (row.player_id.as_bytes() != member).then(|| String::from_utf8_lossy(start).into_owned())
    };
    row.name = name.as_deref().and_then(usable_name).or_else(|| usable_name(&readable_member()?)).map(Into::into);
    row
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
        serde_json::to_string(&row(member, Score::new(1.0), Some(profile), &["team".into(), "level".into()])).unwrap()
    }

    #[test]
    fn a_profile_is_a_name_or_an_object_of_which_only_listed_labels_show() {
        assert_eq!(shown(b"p", b"{TAG}Orca"), r#"{"player_id":"p","name":"{TAG}Orca","score":1}"#);
        assert_eq!(shown(b"p", b"Or\xFFca"), r#"{"player_id":"p","name":"Or�ca","score":1}"#);
        assert_eq!(
            shown(b"p", br#" {"name":"Orca","team":"Blue","level":7,"email":"private"}"#),
            r#"{"player_id":"p","name":"Orca","score":1,"meta":{"level":"7","team":"Blue"}}"#
        );
        for nameless in [&b""[..], br#"{"team":{}}"#, br#"{"email":"private","na"#, b"{'email': 'private'}"] {
            assert_eq!(shown(b"p", nameless), r#"{"player_id":"p","score":1}"#);
        }
    }

    #[test]
    fn huge_members_and_profiles_make_small_rows() {
        let huge = "é".repeat(1 << 19);
        for profile in [String::new(), huge.clone(), format!(r#"{{"name":"{huge}","team":"{huge}"}}"#)] {
            let json = shown(huge.as_bytes(), profile.as_bytes());
            assert!(json.len() < 500 && json.contains("é…"), "{}", json.len());
        }
    }

    fn member() -> impl Strategy<Value = Vec<u8>> {
        let start = prop::sample::select(vec![&b""[..], b"~b64:", b"~b64:_w", b"~sha256:", &[b'x'; 255]]);
        let end = prop::collection::vec(prop::sample::select(vec![b'.', b'_', b'w', 0xFE, 0xFF]), 0..3);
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
