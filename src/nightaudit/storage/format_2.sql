-- From format 1 to 2. History files may now hold further columns; older files lack them and stay as they are.
-- Detectors of format 1 are outdated: see MIN_RUNNABLE_FORMAT in bundles.py.

-- With one salt, a card has the same mask every night. Format 1 made it on first use.
INSERT OR IGNORE INTO memory VALUES ('salt', '"' || lower(hex(randomblob(32))) || '"');

-- The stored tables, by their path from state/. Models have their checksums in their own records.
CREATE TABLE checksums (name TEXT PRIMARY KEY, sha256 TEXT) WITHOUT ROWID;
INSERT INTO checksums SELECT name, checksum(name) FROM (
    SELECT printf('history/%s/%d.parquet', date(day * 86400, 'unixepoch'), batch) AS name FROM history_parts
    UNION SELECT printf('labels/%s/%d.parquet', date(day * 86400, 'unixepoch'), part) FROM label_parts
    UNION SELECT printf('cars/%d.parquet', json_extract(file.value, '$.batch'))
        FROM memory, json_each(memory.value) AS file WHERE memory.name = 'files of prices'
    -- Cars that were replaced stay until the next prices run.
    UNION SELECT printf('cars/%d.parquet', batch) FROM batches
        WHERE inbox = 'prices' AND checksum(printf('cars/%d.parquet', batch)) IS NOT NULL
);

-- Ids that name a payment whose key is not the id's own: an id that was reused, or one that came later.
CREATE TABLE other_ids (
    id INTEGER NOT NULL,
    timestamp INTEGER NOT NULL,
    key INTEGER NOT NULL,
    PRIMARY KEY (id, timestamp, key)
) WITHOUT ROWID;

-- The keys of the payments in each file that had rows quarantined. A mended row is none of them.
CREATE TABLE beside_quarantine (file TEXT NOT NULL, last_day INTEGER NOT NULL, keys BLOB NOT NULL);
CREATE INDEX beside_quarantine_by_file ON beside_quarantine (file, last_day);

-- Set when a correction changes what was paid, so that an earlier alert does not cover it.
ALTER TABLE corrections ADD COLUMN material INTEGER NOT NULL DEFAULT 0;

-- What a batch's signed amounts were multiplied by when stored: 0 if its file told debits from credits, and
-- NULL until old_batches.py has found out. A flipped batch is read with the other sign.
ALTER TABLE batches ADD COLUMN sign INTEGER DEFAULT 0;
ALTER TABLE batches ADD COLUMN flipped INTEGER NOT NULL DEFAULT 0;
UPDATE batches SET sign = NULL WHERE inbox = 'transactions';

-- How far each database's query has been read, and a hash of each row that the next night reads again.
CREATE TABLE bookmarks (
    source TEXT PRIMARY KEY,
    query TEXT NOT NULL,
    kind TEXT NOT NULL,
    position TEXT NOT NULL,
    seen BLOB NOT NULL
);

-- What raised an alert, and how it was shown. `others` lists the keys of its rules' groups, as JSON.
ALTER TABLE alerts ADD COLUMN by_model INTEGER NOT NULL DEFAULT 1;
ALTER TABLE alerts ADD COLUMN rules TEXT NOT NULL DEFAULT '';
ALTER TABLE alerts ADD COLUMN others TEXT NOT NULL DEFAULT '[]';
ALTER TABLE alerts ADD COLUMN risk TEXT NOT NULL DEFAULT '';
-- What it has in common with the other accounts of its case, if it is in one.
ALTER TABLE alerts ADD COLUMN shared_column TEXT;
ALTER TABLE alerts ADD COLUMN shared_value TEXT;
-- Set if it was kept out of the queue, for being like a payment that had been cleared.
ALTER TABLE alerts ADD COLUMN left_out INTEGER NOT NULL DEFAULT 0;
-- What later payments are compared with. Alerts of format 1 get the first three with their verdict.
ALTER TABLE alerts ADD COLUMN counterparty INTEGER;
ALTER TABLE alerts ADD COLUMN amount REAL;
ALTER TABLE alerts ADD COLUMN attempted REAL;
ALTER TABLE alerts ADD COLUMN week_count INTEGER NOT NULL DEFAULT 1;
ALTER TABLE alerts ADD COLUMN week_amount REAL;
-- What its labels say, and the data's time at which a reviewer's verdict came.
ALTER TABLE alerts ADD COLUMN outcome TEXT NOT NULL DEFAULT 'open';
ALTER TABLE alerts ADD COLUMN reviewed INTEGER;
CREATE INDEX open_alerts ON alerts (run, score) WHERE outcome = 'open' AND NOT left_out;
CREATE INDEX reviewed_alerts ON alerts (reviewed) WHERE reviewed IS NOT NULL;
CREATE INDEX alerts_by_case ON alerts (shared_value) WHERE shared_value IS NOT NULL;
