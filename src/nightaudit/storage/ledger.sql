-- Format 1, as released: later changes go in the newest step of migrations.py.
-- A day is a count of UTC days since 1970; a timestamp, of microseconds.

CREATE TABLE IF NOT EXISTS runs (
    number INTEGER PRIMARY KEY,
    run TEXT NOT NULL UNIQUE,
    pipeline TEXT NOT NULL,
    status TEXT NOT NULL,
    verdict TEXT NOT NULL DEFAULT '',
    started_at TEXT NOT NULL,
    seconds REAL,
    report_dir TEXT,
    model_version TEXT
);

-- What was last seen under each name in the inbox.
CREATE TABLE IF NOT EXISTS files (
    name TEXT PRIMARY KEY,
    inbox TEXT NOT NULL,
    signature TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    state TEXT NOT NULL,
    message TEXT NOT NULL,
    read_with TEXT NOT NULL
);

-- Each content of a file that was taken in.
CREATE TABLE IF NOT EXISTS batches (
    batch INTEGER PRIMARY KEY,
    run TEXT NOT NULL,
    inbox TEXT NOT NULL,
    name TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    source TEXT,
    standing TEXT NOT NULL DEFAULT 'sound',
    reason TEXT NOT NULL DEFAULT '',
    scored_by TEXT,
    -- Set when the model that scored the batch had trained on it, as the first model has.
    in_sample INTEGER NOT NULL DEFAULT 0
);

-- The Parquet files that count: state/history/<day>/<batch>.parquet.
CREATE TABLE IF NOT EXISTS history_parts (
    day INTEGER NOT NULL,
    batch INTEGER NOT NULL,
    rows INTEGER NOT NULL,
    newest INTEGER NOT NULL,
    PRIMARY KEY (day, batch)
) WITHOUT ROWID;

-- Likewise state/labels/<day of the transaction>/<part>.parquet.
CREATE TABLE IF NOT EXISTS label_parts (
    day INTEGER NOT NULL,
    part INTEGER NOT NULL,
    PRIMARY KEY (day, part)
) WITHOUT ROWID;

-- Every stored version of every transaction.
CREATE TABLE IF NOT EXISTS versions (
    key INTEGER NOT NULL,
    batch INTEGER NOT NULL,
    content INTEGER NOT NULL,
    day INTEGER NOT NULL,
    PRIMARY KEY (key, batch)
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS corrections (
    day INTEGER NOT NULL,
    key INTEGER NOT NULL,
    old_batch INTEGER NOT NULL,
    new_batch INTEGER NOT NULL,
    PRIMARY KEY (day, key, old_batch, new_batch)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS corrections_by_batch ON corrections (new_batch);

-- Labels whose transaction has not come. Without a source, `key` is the hash of the id alone.
CREATE TABLE IF NOT EXISTS early_labels (
    key INTEGER NOT NULL,
    any_source INTEGER NOT NULL,
    is_fraud INTEGER NOT NULL,
    known_at INTEGER,
    origin INTEGER NOT NULL
);
CREATE UNIQUE INDEX IF NOT EXISTS early_labels_once
    ON early_labels (key, any_source, origin, coalesce(known_at, 0));

CREATE TABLE IF NOT EXISTS alerts (
    key INTEGER PRIMARY KEY,
    run TEXT NOT NULL,
    account INTEGER NOT NULL,
    timestamp INTEGER NOT NULL,
    score REAL NOT NULL,
    reasons TEXT NOT NULL,
    model_version TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS alerts_by_account ON alerts (account, timestamp);
CREATE INDEX IF NOT EXISTS alerts_by_time ON alerts (timestamp);

-- One row for each run that scored something.
CREATE TABLE IF NOT EXISTS nights (
    run TEXT NOT NULL,
    day TEXT NOT NULL,
    scored INTEGER NOT NULL,
    alerts INTEGER NOT NULL,
    threshold REAL NOT NULL,
    model_version TEXT NOT NULL
);

CREATE TABLE IF NOT EXISTS models (
    number INTEGER PRIMARY KEY,
    version TEXT NOT NULL UNIQUE,
    pipeline TEXT NOT NULL,
    record TEXT NOT NULL,
    pruned INTEGER NOT NULL DEFAULT 0
);

-- Single values as JSON: the current models, holds, settled formats, the masking salt.
CREATE TABLE IF NOT EXISTS memory (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);
