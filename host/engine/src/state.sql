-- Format 1 of the run state. Users keep these files: change the format only by a migration.
CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    job TEXT NOT NULL,
    -- A digest of the job file, its parameters and the state of its source, if it adds rows.
    fingerprint TEXT,
    -- A JSON object of the parameters that hold no secret.
    params TEXT NOT NULL,
    -- running, prepared, published, succeeded, failed or interrupted
    status TEXT NOT NULL,
    started_at TEXT NOT NULL,
    finished_at TEXT,
    -- A JSON object, from `prepared` on.
    counts TEXT,
    error TEXT
);
CREATE INDEX runs_by_job ON runs (job, status);

-- Exactly one of the last three columns is set.
CREATE TABLE dirty_rows (
    id INTEGER PRIMARY KEY,
    run TEXT NOT NULL REFERENCES runs (id),
    stage TEXT NOT NULL,
    place TEXT NOT NULL,
    reason TEXT NOT NULL,
    -- The source row, as a JSON object.
    row TEXT,
    -- A record that could not be read, as it stood.
    record TEXT,
    -- The same, when it is not UTF-8.
    record_bytes BLOB
);
CREATE INDEX dirty_rows_by_run ON dirty_rows (run);

PRAGMA user_version = 1;
