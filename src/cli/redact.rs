//! Removes secrets from error messages. Errors quote what was typed, and people sometimes type a
//! secret in the wrong place.

/// Returns the message without any URL's password or token, and without any PEM block.
pub fn redacted(message: &str) -> String {
    match message.split_once("-----BEGIN") {
        Some((before, _)) => format!(
            "{}<PEM text>: give the path of a file, not its contents\n",
            redacted(before)
        ),
        None => message
            .split_inclusive('\n')
            .map(|line| without_query_secret(&without_login(line)))
            .collect(),
    }
}

fn without_login(line: &str) -> String {
    match line
        .find("://")
        .zip(line.rfind('@'))
        .filter(|(scheme, at)| scheme < at)
    {
        Some((scheme, at)) if !line[scheme..].starts_with("://:PASSWORD@") => {
            format!("{}://…{}", &line[..scheme], &line[at..])
        }
        _ => line.to_owned(),
    }
}

fn without_query_secret(line: &str) -> String {
    let word = |word: &str| match ["token=", "password="]
        .iter()
        .filter_map(|name| Some(word.find(name)? + name.len()))
        .min()
    {
        Some(end) if word.contains("://") => {
            format!("{}…{}", &word[..end], &word[word.trim_end().len()..])
        }
        _ => word.to_owned(),
    };
    line.split_inclusive(' ').map(word).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_go_and_advice_stays() {
        for (message, expected) in [
            (
                "bad 'redis://u:se cr@et@host' here\nnext",
                "bad 'redis://…@host' here\nnext",
            ),
            (
                "bad 'ws://host/x?limit=1&token=secret' here",
                "bad 'ws://host/x?limit=1&token=… here",
            ),
            (
                "bad redis://h/m?sentinel_password=secret\n",
                "bad redis://h/m?sentinel_password=…\n",
            ),
            (
                "cannot read -----BEGIN KEY\nsecret",
                "cannot read <PEM text>: give the path of a file, not its contents\n",
            ),
        ] {
            assert_eq!(redacted(message), expected);
        }
        for advice in [
            "as in redis://:PASSWORD@HOST",
            "add ?sentinel_password= to the URL",
        ] {
            assert_eq!(redacted(advice), advice);
        }
    }
}
