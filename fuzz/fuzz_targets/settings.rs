//! The configuration file, Redis URLs, links and season ids.
#![no_main]

use std::path::PathBuf;

use clap::{Args, FromArgMatches};
use grandstand::{
    board::Kind,
    board::stream_url,
    cli::config::{Config, File, Flags, Settings},
    store::redis::RedisUrl,
};

libfuzzer_sys::fuzz_target!(|text: &str| {
    // These name files to read.
    if ["ca=", "cert", "key=", "public", "\\"]
        .iter()
        .any(|word| text.contains(word))
    {
        return;
    }
    RedisUrl::parse(text).ok();
    stream_url(text).ok();
    grandstand::cli::redacted(text);

    let Ok(file) = File::parse(text) else { return };
    let flags = Flags::from_arg_matches(
        &Flags::augment_args(clap::Command::new("serve")).get_matches_from(["serve"]),
    );
    let Ok(config) = Config::merge(
        flags.expect("no flags are valid"),
        Settings {
            file,
            folder: PathBuf::new(),
        },
    ) else {
        return;
    };
    for board in config.boards {
        let rules = board.rules();
        let asked = rules
            .title
            .parse()
            .ok()
            .and_then(|id| rules.find_season(&id));
        rules.seasons(1_800_000_000_000, 3);
        for season in asked
            .into_iter()
            .chain(rules.calendar.backwards(1_800_000_000_000).take(3))
        {
            rules.offers(&season, 1_800_000_000_000);
            if let Kind::Attached(attachment) = board.kind() {
                attachment.zsets[0].key(&season);
            }
        }
    }
});
