-- Times are microseconds since 1970 UTC. docs/database.md describes each table.

-- JSON values that are large or shared, each stored once.
CREATE TABLE contents (
    id INTEGER PRIMARY KEY,
    hash TEXT NOT NULL UNIQUE,
    size INTEGER NOT NULL,
    json TEXT NOT NULL
) STRICT;

CREATE TABLE hosts (
    id INTEGER PRIMARY KEY,
    hash TEXT NOT NULL UNIQUE,
    description TEXT NOT NULL,
    hostname TEXT AS (description ->> 'hostname') STORED,
    cpu_model TEXT AS (description ->> 'cpu_model') STORED,
    core_type TEXT AS (description ->> 'core_type') STORED
) STRICT;

-- The other daemons of a fleet, as they last announced themselves.
CREATE TABLE machines (
    id TEXT PRIMARY KEY,
    announcement TEXT NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE batches (
    id TEXT PRIMARY KEY,
    submitted INTEGER NOT NULL,
    defaults INTEGER REFERENCES contents,
    total INTEGER, -- NULL until the last job is in the queue
    done INTEGER NOT NULL DEFAULT 0,
    failed INTEGER NOT NULL DEFAULT 0,
    cancelled INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;

-- A batch over instruction forms.
CREATE TABLE sweeps (
    batch TEXT PRIMARY KEY REFERENCES batches,
    skipped TEXT NOT NULL -- a JSON array of the forms that have no job, with the reasons
) STRICT;

CREATE TRIGGER sweeps_remove AFTER DELETE ON batches BEGIN
    DELETE FROM sweeps WHERE batch = old.id;
END;

-- Jobs that have not ended. The transaction that adds a job to jobs removes it from here.
CREATE TABLE queue (
    serial INTEGER PRIMARY KEY,
    submission TEXT NOT NULL, -- the id of the batch, or of a single job
    position INTEGER NOT NULL, -- -1 for a single job
    submitted INTEGER NOT NULL,
    submitter TEXT, -- the name of the token; NULL without tokens
    cpu INTEGER NOT NULL, -- -1 for any
    target TEXT, -- in a fleet, 'any', 'host:NAME' or 'cpu:MODEL'; NULL for this daemon's workers
    request TEXT NOT NULL,
    UNIQUE (submission, position)
) STRICT;

-- What the first request with an Idempotency-Key did: the work that it queued, or else its reply.
CREATE TABLE idempotency_keys (
    submitter TEXT NOT NULL, -- '' without tokens
    key TEXT NOT NULL,
    created INTEGER NOT NULL,
    fingerprint TEXT NOT NULL,
    submission TEXT,
    position INTEGER, -- -1 for a single job, -2 for a batch
    status INTEGER,
    reply TEXT,
    PRIMARY KEY (submitter, key)
) STRICT;

CREATE INDEX idempotency_keys_by_age ON idempotency_keys (created);

-- Jobs that have ended. The key is the time, so every index below also serves ranges of time.
CREATE TABLE jobs (
    ended INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    batch TEXT REFERENCES batches,
    position INTEGER,
    submitted INTEGER NOT NULL,
    submitter TEXT,
    state TEXT NOT NULL,
    name TEXT NOT NULL,
    mode TEXT NOT NULL,
    host INTEGER NOT NULL REFERENCES hosts,
    stable INTEGER NOT NULL,
    cpu INTEGER,
    clock TEXT,
    code_hash TEXT,
    inputs TEXT, -- the hash of its registers, memory, init and arguments
    labels TEXT NOT NULL,
    error TEXT,
    -- A copy of the first measurement if no other is judged, for jobs_by_name:
    judged_key TEXT,
    judged_value REAL,
    judged_low REAL,
    judged_high REAL,
    -- JSON objects, less the members that are in parts:
    request TEXT NOT NULL,
    details TEXT,
    start TEXT
) STRICT;

-- Holds all that a series reads: one name's rows lie far apart, and would cost a page each.
CREATE INDEX jobs_by_name ON jobs (name, ended, state, stable, mode, host, clock, inputs, labels, id,
                                   code_hash, judged_key, judged_value, judged_low, judged_high)
WHERE state <> 'cancelled';
-- Cancelled jobs come by the thousand in a commit, and so dirty all of an index: theirs is small.
CREATE INDEX cancelled_jobs_by_name ON jobs (name) WHERE state = 'cancelled';
CREATE INDEX jobs_by_submitter ON jobs (submitter) WHERE submitter IS NOT NULL;
CREATE INDEX jobs_by_batch ON jobs (batch, position, state, stable) WHERE batch IS NOT NULL;
-- Few values each, so a search lists all values of the columns that it does not filter.
CREATE INDEX jobs_by_kind ON jobs (state, stable, mode, host);

CREATE TABLE parts (
    job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    object TEXT NOT NULL, -- 'job', 'result' or 'result.start'
    member TEXT NOT NULL,
    content INTEGER NOT NULL REFERENCES contents,
    PRIMARY KEY (job, object, member)
) STRICT, WITHOUT ROWID;

-- An index of jobs.labels, which its triggers keep.
CREATE TABLE labels (
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    job INTEGER NOT NULL,
    PRIMARY KEY (key, value, job)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER labels_add AFTER INSERT ON jobs WHEN new.labels <> '{}' BEGIN
    INSERT INTO labels SELECT key, value, new.ended FROM json_each(new.labels);
END;

CREATE TRIGGER labels_remove AFTER DELETE ON jobs BEGIN
    DELETE FROM labels
    WHERE (key, value) IN (SELECT key, value FROM json_each(old.labels)) AND job = old.ended;
END;

-- The jobs of the instruction table.
CREATE TABLE form_jobs (
    job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    form TEXT NOT NULL,
    hostname TEXT NOT NULL,
    outcome TEXT NOT NULL, -- the job's mode, or 'failed'
    batch TEXT
) STRICT;

CREATE INDEX form_jobs_by_form ON form_jobs (form, hostname, outcome);
CREATE INDEX form_jobs_by_batch ON form_jobs (batch, form) WHERE batch IS NOT NULL;

CREATE TABLE measurements (
    job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    position INTEGER NOT NULL,
    key TEXT NOT NULL,
    per_snippet REAL,
    per_instruction REAL,
    low REAL,
    high REAL,
    samples INTEGER NOT NULL,
    PRIMARY KEY (job, position)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER measurements_change AFTER UPDATE ON measurements BEGIN
    UPDATE jobs SET judged_key = NULL WHERE ended = old.job;
END;

-- With a rowid, since without one a row of over 1,000 bytes takes a further page.
CREATE TABLE samples (
    job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    position INTEGER NOT NULL, -- of the measurement
    kept TEXT NOT NULL, -- a JSON array, in the order taken
    PRIMARY KEY (job, position)
) STRICT;

-- NULL is a counter that was not read.
CREATE TABLE validation (
    job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    instructions_retired INTEGER,
    l1d_cache_load_misses INTEGER,
    l1d_cache_store_misses INTEGER,
    l1i_cache_load_misses INTEGER,
    data_tlb_load_misses INTEGER,
    data_tlb_store_misses INTEGER,
    instruction_tlb_load_misses INTEGER,
    branch_prediction_misses INTEGER,
    context_switches INTEGER,
    page_faults INTEGER,
    dropped INTEGER,
    repetitions INTEGER
) STRICT;

-- Comparisons that measure again.
CREATE TABLE comparisons (
    id TEXT PRIMARY KEY,
    submitted INTEGER NOT NULL,
    submitter TEXT NOT NULL,
    label TEXT NOT NULL,
    base TEXT NOT NULL,
    head TEXT NOT NULL,
    total INTEGER NOT NULL, -- benchmarks
    cancelled INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- Benchmarks that wait to be measured. The transaction that adds their items removes them.
CREATE TABLE comparison_queue (
    comparison TEXT NOT NULL REFERENCES comparisons,
    position INTEGER NOT NULL,
    benchmark INTEGER NOT NULL,
    base INTEGER NOT NULL, -- keys of jobs
    head INTEGER NOT NULL,
    threshold REAL NOT NULL,
    absolute REAL NOT NULL,
    family_size INTEGER NOT NULL, -- values that the comparison judges
    target TEXT, -- as in table queue
    PRIMARY KEY (comparison, position)
) STRICT, WITHOUT ROWID;

CREATE INDEX comparison_queue_by_base ON comparison_queue (base);
CREATE INDEX comparison_queue_by_head ON comparison_queue (head);

CREATE TABLE comparison_items (
    comparison TEXT NOT NULL REFERENCES comparisons,
    benchmark INTEGER NOT NULL,
    position INTEGER NOT NULL,
    verdict TEXT NOT NULL,
    json TEXT NOT NULL,
    PRIMARY KEY (comparison, benchmark, position)
) STRICT, WITHOUT ROWID;

-- What has been imported, so that importing it again adds nothing.
CREATE TABLE imports (
    job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    hash TEXT NOT NULL UNIQUE
) STRICT;

-- Deleting a job takes its rows with it, and whatever it was the last to use.
CREATE INDEX parts_by_content ON parts (content);
CREATE INDEX batches_by_defaults ON batches (defaults) WHERE defaults IS NOT NULL;

CREATE TRIGGER jobs_remove AFTER DELETE ON jobs BEGIN
    DELETE FROM parts WHERE job = old.ended;
    DELETE FROM measurements WHERE job = old.ended;
    DELETE FROM samples WHERE job = old.ended;
    DELETE FROM validation WHERE job = old.ended;
    DELETE FROM imports WHERE job = old.ended;
    DELETE FROM form_jobs WHERE job = old.ended;
    DELETE FROM batches
    WHERE id = old.batch AND NOT EXISTS (SELECT 1 FROM jobs WHERE batch = old.batch);
END;

CREATE VIEW unused_contents AS
SELECT id FROM contents WHERE NOT EXISTS (SELECT 1 FROM parts WHERE content = contents.id)
                          AND NOT EXISTS (SELECT 1 FROM batches WHERE defaults = contents.id);

CREATE TRIGGER parts_remove AFTER DELETE ON parts BEGIN
    DELETE FROM contents WHERE id = (SELECT id FROM unused_contents WHERE id = old.content);
END;

CREATE TRIGGER batches_remove AFTER DELETE ON batches BEGIN
    DELETE FROM contents WHERE id = (SELECT id FROM unused_contents WHERE id = old.defaults);
END;

-- For people: one row a measurement.
CREATE VIEW results AS
SELECT jobs.id, datetime(ended / 1000000, 'unixepoch') AS ended_at, name, labels, batch, hostname,
       cpu_model, clock, stable, key, per_snippet, per_instruction, low, high, samples
FROM jobs JOIN hosts ON hosts.id = host JOIN measurements ON job = ended;
