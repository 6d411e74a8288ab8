//! The migration from format 1, killed again and again.

use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::Stdio,
    time::Duration,
};

use serde_bytes::ByteBuf;

use crate::support::*;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/ledger/stored/1");
const FILE: &str = "data/ledger.sqlite";
/// One board is copied this many times, so that the migration takes long enough to be interrupted.
const COPIES: usize = 100;

fn fixture(name: &str) -> String {
    std::fs::read_to_string(Path::new(FIXTURE).join(name)).unwrap()
}

/// The id is as long as `g2/big`, which it replaces in each key after the letter of its kind.
fn copy_id(number: usize) -> String {
    format!("z/{number:04}")
}

/// The copies' small values are only in the journal, as after a crash, together with rows that it has removed.
fn fill_sqlite(stores: &Stores) {
    let file = stores.folder.path().join(FILE);
    std::fs::create_dir(file.parent().unwrap()).unwrap();
    std::fs::copy(Path::new(FIXTURE).join("ledger.sqlite"), &file).unwrap();
    let mut connection = rusqlite::Connection::open(file).unwrap();
    let transaction = connection.transaction().unwrap();
    let rows_of = |table: &str| -> Vec<(Vec<u8>, Vec<u8>)> {
        let sql = format!(
            "SELECT key, value FROM {table} WHERE substr(key, 2, 6) = CAST('g2/big' AS BLOB)"
        );
        let mut statement = transaction.prepare(&sql).unwrap();
        statement
            .query_map([], |row| Ok((row.get(0)?, row.get(1)?)))
            .unwrap()
            .map(Result::unwrap)
            .collect()
    };
    let (small, large) = (rows_of("small"), rows_of("large"));
    for id in (0..COPIES).map(copy_id) {
        let renamed = |key: &[u8]| [&key[..1], id.as_bytes(), &key[7..]].concat();
        for (key, value) in &large {
            transaction
                .execute("INSERT INTO large VALUES (?, ?)", (renamed(key), value))
                .unwrap();
        }
        let [removed, emptied] =
            ["removed", "~emptied"].map(|player| format!("r{id}\0{player}\0m").into_bytes());
        for key in [&removed, &emptied] {
            transaction
                .execute("INSERT INTO small VALUES (?, x'00')", [key])
                .unwrap();
        }
        let ranges = vec![(ByteBuf::from(emptied), ByteBuf::from(format!("r{id}\x01")))];
        let values = small.iter().map(|(key, value)| {
            (
                ByteBuf::from(renamed(key)),
                Some(ByteBuf::from(value.clone())),
            )
        });
        let values: Vec<_> = values.chain([(removed.into(), None)]).collect();
        let entry = postcard::to_allocvec(&(ranges, values)).unwrap();
        transaction
            .execute("INSERT INTO journal (writes) VALUES (?)", [entry])
            .unwrap();
    }
    transaction.commit().unwrap();
}

fn fill_postgres(postgres: &Postgres) {
    postgres.run(&fixture("postgres.sql"));
    postgres.run(&format!(
        "INSERT INTO grandstand_ledger
         SELECT overlay(key PLACING ('z/' || lpad(number::text, 4, '0'))::bytea FROM 2), value
         FROM grandstand_ledger, generate_series(0, {COPIES} - 1) AS number WHERE substr(key, 2, 6) = 'g2/big'"
    ));
}

async fn kills_during_the_migration_lose_and_double_nothing(stores: Stores) {
    let (place, version, old_table) = match &stores.servers {
        Some((postgres, _)) => {
            fill_postgres(postgres);
            (
                ["--postgres".to_owned(), postgres.url()],
                "SELECT max(version) FROM grandstand_version",
                "grandstand_ledger",
            )
        }
        None => {
            fill_sqlite(&stores);
            (
                ["--data".to_owned(), "data".to_owned()],
                "PRAGMA user_version",
                "small",
            )
        }
    };
    let old_rows = || stores.select(FILE, &format!("SELECT count(*) FROM {old_table}"));
    let command = |name: &str, file: &str| {
        let mut command = grandstand(&[name, file, &place[0], &place[1]]);
        command
            .current_dir(&stores.folder)
            .env("GRANDSTAND_LOG", "info");
        command
    };

    let export = |file: &str| {
        said(command("export", file).output().unwrap()).unwrap();
        std::fs::read_to_string(stores.folder.path().join(file)).unwrap()
    };
    // A server of the first release may be running, so an export must leave its ledger as it is.
    let exported_before = export("before.jsonl");
    assert_eq!(stores.select(FILE, version), "1");

    // An import of nothing opens the ledger as a server does, and then ends.
    std::fs::write(
        stores.folder.path().join("empty.jsonl"),
        "{\"grandstand_ledger\":1}\n{\"end\":1}",
    )
    .unwrap();
    let rows_before = old_rows();
    let mut kills = 0;
    // Each process lives longer than the one before, until one has finished the migration.
    while stores.select(FILE, version) == "1" {
        assert_eq!(old_rows(), rows_before);
        let mut process = command("import", "empty.jsonl")
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut log = BufReader::new(process.stderr.take().unwrap())
            .lines()
            .map(Result::unwrap);
        // There is no such line if the last process's commit was still under way when the version was read.
        if log.any(|line| line.contains("migrating the ledger")) {
            tokio::time::sleep(Duration::from_millis(3_u64.pow(kills))).await;
        }
        process.kill().unwrap();
        process.wait().unwrap();
        kills += 1;
    }
    assert!(kills > 1, "no kill met the migration");

    let exported = export("after.jsonl");
    assert!(exported == exported_before);
    // The first release exported these from the same ledgers.
    let old_export = fixture(if stores.servers.is_some() {
        "postgres-export.jsonl"
    } else {
        "export.jsonl"
    });
    let (originals, _) = old_export.split_once("{\"end\"").unwrap();
    let board_start = |id: &str| format!("{{\"board\":{{\"id\":\"{id}\"");
    let (_, big) = originals.split_once(&board_start("g2/big")).unwrap();
    let mut boards = exported
        .split_once("{\"end\"")
        .unwrap()
        .0
        .split("{\"board\":{\"id\":\"z/");
    let migrated = boards.next().unwrap();
    assert_eq!(migrated, originals);
    let copies: Vec<&str> = boards
        .map(|board| board.split_once('"').unwrap().1)
        .collect();
    assert!(copies.len() == COPIES && copies.iter().all(|copy| *copy == big));
    let standings =
        "SELECT count(DISTINCT board), count(*) / count(DISTINCT board) FROM grandstand_standings";
    let of_original = stores.select(
        FILE,
        "SELECT count(*) FROM grandstand_standings WHERE board = 'g2/big'",
    );
    assert_eq!(
        stores.select(FILE, &format!("{standings} WHERE board LIKE 'z/%'")),
        format!("{COPIES}|{of_original}")
    );
}

crate::on_both_back_ends!(kills_during_the_migration_lose_and_double_nothing);
