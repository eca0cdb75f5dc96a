-- Times are milliseconds since the epoch. A column named `sealed` is compressed and encrypted;
-- one named `record` is JSON that holds nothing secret.

-- The key for digests. It opens only with the data key, which also proves that key right.
CREATE TABLE keys (
    id     INTEGER PRIMARY KEY,
    sealed BLOB NOT NULL
) STRICT;

CREATE TABLE stacks (
    name             TEXT PRIMARY KEY,
    cluster          TEXT,
    cluster_uid      TEXT,
    namespace        TEXT,
    revision         INTEGER NOT NULL DEFAULT 0,
    settings         TEXT NOT NULL DEFAULT '{}',
    settings_version INTEGER NOT NULL DEFAULT 0,
    created_at       INTEGER NOT NULL
) STRICT;

-- Manifests and snapshots, each stored once however many revisions have it.
CREATE TABLE bodies (
    digest BLOB PRIMARY KEY,
    sealed BLOB NOT NULL
) STRICT;

CREATE TABLE revisions (
    stack      TEXT NOT NULL REFERENCES stacks ON DELETE CASCADE,
    number     INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    record     TEXT NOT NULL,
    PRIMARY KEY (stack, number)
) STRICT;

-- One version of one object. It belongs to the revisions from `since` up to, and not including,
-- `until`, so a revision costs only the rows that it changes.
CREATE TABLE objects (
    stack            TEXT NOT NULL REFERENCES stacks ON DELETE CASCADE,
    key              TEXT NOT NULL,
    since            INTEGER NOT NULL,
    until            INTEGER,
    cluster          TEXT NOT NULL,
    version          TEXT NOT NULL,
    plural           TEXT NOT NULL,
    uid              TEXT NOT NULL,
    resource_version TEXT NOT NULL,
    manifest         BLOB NOT NULL,
    snapshot         BLOB NOT NULL,
    basis            TEXT,
    PRIMARY KEY (stack, key, since)
) STRICT;

CREATE UNIQUE INDEX objects_have_one_holder ON objects (cluster, key) WHERE until IS NULL;

-- A speculative plan may be for a stack that does not exist, so there is no foreign key.
CREATE TABLE plans (
    id            TEXT PRIMARY KEY,
    stack         TEXT NOT NULL,
    cluster       TEXT NOT NULL,
    state         TEXT NOT NULL,
    base_revision INTEGER NOT NULL,
    digest        BLOB NOT NULL,
    created_at    INTEGER NOT NULL,
    expires_at    INTEGER NOT NULL,
    apply         TEXT,
    record        TEXT NOT NULL
) STRICT;

CREATE INDEX plans_by_stack ON plans (stack, id);
CREATE INDEX plans_by_state ON plans (state, id);
CREATE INDEX plans_by_digest ON plans (digest);

CREATE TABLE plan_bodies (
    plan   TEXT PRIMARY KEY REFERENCES plans ON DELETE CASCADE,
    sealed BLOB NOT NULL
) STRICT;

CREATE TABLE plan_labels (
    plan  TEXT NOT NULL REFERENCES plans ON DELETE CASCADE,
    label TEXT NOT NULL,
    PRIMARY KEY (plan, label)
) STRICT;

CREATE TABLE approvals (
    plan     TEXT NOT NULL REFERENCES plans ON DELETE CASCADE,
    approver TEXT NOT NULL,
    via      TEXT,
    at       INTEGER NOT NULL,
    PRIMARY KEY (plan, approver)
) STRICT;

-- With its plan, a row here is the durable intent to write. `in_doubt` stays set for as long as
-- a write of it may have reached the cluster without reaching the inventory.
CREATE TABLE applies (
    id              TEXT PRIMARY KEY,
    stack           TEXT NOT NULL REFERENCES stacks ON DELETE CASCADE,
    plan            TEXT,
    status          TEXT NOT NULL,
    in_doubt        INTEGER NOT NULL,
    started_at      INTEGER NOT NULL,
    idempotency_key BLOB,
    request_digest  BLOB,
    sealed          BLOB NOT NULL
) STRICT;

CREATE INDEX applies_by_stack ON applies (stack, id);
CREATE INDEX applies_by_plan ON applies (plan);
CREATE INDEX applies_in_doubt ON applies (stack) WHERE in_doubt = 1;
CREATE UNIQUE INDEX applies_by_key ON applies (stack, idempotency_key) WHERE idempotency_key IS NOT NULL;

CREATE TABLE apply_progress (
    apply  TEXT PRIMARY KEY REFERENCES applies ON DELETE CASCADE,
    sealed BLOB NOT NULL
) STRICT;

-- Open drift.
CREATE TABLE drift (
    stack     TEXT NOT NULL REFERENCES stacks ON DELETE CASCADE,
    key       TEXT NOT NULL,
    kind      TEXT NOT NULL,
    namespace TEXT,
    name      TEXT NOT NULL,
    managers  TEXT NOT NULL,
    since     INTEGER NOT NULL,
    sealed    BLOB NOT NULL,
    PRIMARY KEY (stack, key)
) STRICT;

CREATE TABLE drift_events (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    stack      TEXT NOT NULL REFERENCES stacks ON DELETE CASCADE,
    key        TEXT NOT NULL,
    kind       TEXT NOT NULL,
    namespace  TEXT,
    name       TEXT NOT NULL,
    managers   TEXT NOT NULL,
    at         INTEGER NOT NULL,
    transition TEXT NOT NULL,
    sealed     BLOB NOT NULL
) STRICT;

CREATE INDEX drift_events_by_stack ON drift_events (stack, id);

CREATE TABLE holds (
    id         TEXT PRIMARY KEY,
    stack      TEXT NOT NULL REFERENCES stacks ON DELETE CASCADE,
    expires_at INTEGER NOT NULL,
    record     TEXT NOT NULL
) STRICT;

CREATE INDEX holds_by_stack ON holds (stack);

CREATE TABLE tokens (
    name   TEXT PRIMARY KEY,
    hash   BLOB NOT NULL UNIQUE,
    record TEXT NOT NULL
) STRICT;

CREATE TABLE audit (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    at      INTEGER NOT NULL,
    action  TEXT NOT NULL,
    actor   TEXT NOT NULL,
    via     TEXT,
    stack   TEXT,
    subject TEXT NOT NULL,
    detail  TEXT NOT NULL
) STRICT;

CREATE INDEX audit_by_stack ON audit (stack, id);
CREATE INDEX audit_by_actor ON audit (actor, id);
