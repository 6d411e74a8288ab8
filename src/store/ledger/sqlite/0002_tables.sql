-- Times are milliseconds since 1970. Scores are whole numbers of the board's smallest unit.
-- There are no foreign keys, which would cost a lookup for each row that is written.

-- One random number, which tells this ledger from all others.
CREATE TABLE grandstand_ledger_identity (number INTEGER PRIMARY KEY);
INSERT INTO grandstand_ledger_identity VALUES (random());

CREATE TABLE grandstand_ledger_boards (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    decimals INTEGER NOT NULL DEFAULT 0,
    commit_position INTEGER NOT NULL DEFAULT 0,
    commit_nonce INTEGER NOT NULL DEFAULT 0,
    committed_at_ms INTEGER NOT NULL DEFAULT 0,
    counting_rules TEXT, -- JSON
    newest_result_ms INTEGER,
    imported_at_ms INTEGER,
    closed_up_to_ms INTEGER NOT NULL DEFAULT 0,
    frozen_at_ms INTEGER,
    freeze_has_begun INTEGER NOT NULL DEFAULT FALSE,
    delay_s INTEGER NOT NULL DEFAULT 0,
    results_in_review INTEGER NOT NULL DEFAULT 0,
    results_withheld INTEGER NOT NULL DEFAULT 0,
    next_release_ms INTEGER,
    last_ruling INTEGER NOT NULL DEFAULT 0,
    last_redaction INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE grandstand_ledger_seasons (
    board_id INTEGER NOT NULL,
    season TEXT NOT NULL,
    phase TEXT NOT NULL, -- open or archived
    players INTEGER NOT NULL,
    finished_at_ms INTEGER,
    amended_at_ms INTEGER,
    withheld_lead INTEGER,
    sorting TEXT NOT NULL, -- unsorted, sorting, sorted or removing
    sorted_up_to TEXT,
    exact_top INTEGER,
    cut_sort_key BLOB,
    players_above_cut INTEGER,
    certification TEXT NOT NULL, -- up_to_date, pending or unsigned
    changed_in_commit INTEGER NOT NULL,
    counted_up_to_commit INTEGER,
    is_settled INTEGER NOT NULL,
    has_signer INTEGER NOT NULL,
    certificate_revision INTEGER,
    is_active INTEGER NOT NULL,
    PRIMARY KEY (board_id, season)
);
CREATE INDEX grandstand_ledger_active_seasons ON grandstand_ledger_seasons (board_id) WHERE is_active;

CREATE TABLE grandstand_ledger_players (
    board_id INTEGER NOT NULL,
    player_id TEXT NOT NULL,
    is_banned INTEGER NOT NULL,
    name TEXT,
    last_undated_ms INTEGER,
    PRIMARY KEY (board_id, player_id)
) WITHOUT ROWID;
CREATE INDEX grandstand_ledger_banned_players ON grandstand_ledger_players (board_id, player_id) WHERE is_banned;

CREATE TABLE grandstand_ledger_results (
    board_id INTEGER NOT NULL,
    player_id TEXT NOT NULL,
    match_id TEXT NOT NULL,
    state TEXT NOT NULL, -- counted, in_review, withheld, void or banned
    score INTEGER NOT NULL,
    subscores TEXT, -- JSON
    ended_at_ms INTEGER NOT NULL,
    name TEXT,
    meta TEXT, -- JSON
    duration_s REAL,
    server_id TEXT,
    key_id TEXT,
    received_at_ms INTEGER NOT NULL,
    holds TEXT, -- JSON
    release_at_ms INTEGER,
    delayed_until_ms INTEGER,
    original TEXT, -- JSON
    was_best INTEGER NOT NULL,
    round TEXT,
    next_release_ms INTEGER,
    PRIMARY KEY (board_id, player_id, match_id)
);
CREATE INDEX grandstand_ledger_results_by_time ON grandstand_ledger_results (board_id, ended_at_ms)
    WHERE state <> 'void';
CREATE INDEX grandstand_ledger_results_by_round ON grandstand_ledger_results (board_id, round, ended_at_ms)
    WHERE round IS NOT NULL;
CREATE INDEX grandstand_ledger_results_in_review ON grandstand_ledger_results (board_id, ended_at_ms, player_id, match_id)
    WHERE state = 'in_review';
CREATE INDEX grandstand_ledger_results_withheld ON grandstand_ledger_results (board_id, ended_at_ms, player_id, match_id)
    WHERE state = 'withheld';
CREATE INDEX grandstand_ledger_results_to_release ON grandstand_ledger_results (board_id, next_release_ms, player_id, match_id)
    WHERE next_release_ms IS NOT NULL;

CREATE TABLE grandstand_ledger_standings (
    board_id INTEGER NOT NULL,
    season TEXT NOT NULL,
    player_id TEXT NOT NULL,
    score INTEGER NOT NULL,
    subscores TEXT, -- JSON
    ended_at_ms INTEGER NOT NULL,
    match_id TEXT NOT NULL,
    has_scored INTEGER NOT NULL,
    name_given_at_ms INTEGER,
    name TEXT,
    meta_given_at_ms INTEGER,
    meta TEXT, -- JSON
    PRIMARY KEY (board_id, season, player_id)
) WITHOUT ROWID;

CREATE TABLE grandstand_ledger_sort_keys (
    board_id INTEGER NOT NULL,
    season TEXT NOT NULL,
    sort_key BLOB NOT NULL,
    player_id TEXT NOT NULL,
    PRIMARY KEY (board_id, season, sort_key)
) WITHOUT ROWID;

CREATE TABLE grandstand_ledger_histograms (
    board_id INTEGER NOT NULL,
    season TEXT NOT NULL,
    bounds_version INTEGER NOT NULL,
    counts BLOB NOT NULL,
    PRIMARY KEY (board_id, season)
);

CREATE TABLE grandstand_ledger_histogram_bounds (
    board_id INTEGER NOT NULL,
    season TEXT NOT NULL,
    bounds BLOB NOT NULL,
    PRIMARY KEY (board_id, season)
);

CREATE TABLE grandstand_ledger_commits (
    board_id INTEGER NOT NULL,
    position INTEGER NOT NULL,
    nonce INTEGER NOT NULL,
    previous_nonce INTEGER NOT NULL,
    rankings BLOB NOT NULL,
    PRIMARY KEY (board_id, position)
);

CREATE TABLE grandstand_ledger_rulings (
    board_id INTEGER NOT NULL,
    number INTEGER NOT NULL,
    player_id TEXT,
    entry TEXT NOT NULL, -- JSON
    PRIMARY KEY (board_id, number)
);
CREATE INDEX grandstand_ledger_rulings_by_player ON grandstand_ledger_rulings (board_id, player_id)
    WHERE player_id IS NOT NULL;

CREATE TABLE grandstand_ledger_redactions (
    board_id INTEGER NOT NULL,
    number INTEGER NOT NULL,
    made_at_ms INTEGER NOT NULL,
    redaction TEXT NOT NULL, -- JSON
    PRIMARY KEY (board_id, number)
);

CREATE TABLE grandstand_ledger_certificates (
    board_id INTEGER NOT NULL,
    season TEXT NOT NULL,
    revision INTEGER NOT NULL,
    summary TEXT NOT NULL, -- JSON
    file TEXT NOT NULL,
    PRIMARY KEY (board_id, season, revision)
);

CREATE TABLE grandstand_ledger_overrides (
    key_prefix TEXT PRIMARY KEY,
    document TEXT NOT NULL -- JSON
);

-- Operators may rely on these two views. The tables above may change in any release.

CREATE VIEW grandstand_results AS
SELECT
    boards.name AS board,
    round,
    match_id,
    player_id,
    results.name,
    CASE decimals WHEN 0 THEN score ELSE score / CAST('1e' || decimals AS REAL) END AS score,
    subscores,
    meta,
    strftime('%Y-%m-%dT%H:%M:%fZ', ended_at_ms / 1000.0, 'unixepoch') AS ended_at,
    strftime('%Y-%m-%dT%H:%M:%fZ', received_at_ms / 1000.0, 'unixepoch') AS received_at,
    state,
    ended_at_ms
FROM grandstand_ledger_results AS results JOIN grandstand_ledger_boards AS boards ON boards.id = board_id;

CREATE VIEW grandstand_standings AS
SELECT
    boards.name AS board,
    season,
    player_id,
    standings.name,
    CASE decimals WHEN 0 THEN score ELSE score / CAST('1e' || decimals AS REAL) END AS score,
    subscores,
    meta,
    strftime('%Y-%m-%dT%H:%M:%fZ', ended_at_ms / 1000.0, 'unixepoch') AS ended_at,
    match_id
FROM grandstand_ledger_standings AS standings JOIN grandstand_ledger_boards AS boards ON boards.id = board_id;

PRAGMA user_version = 2;
