-- A hook may be made before its stack, so there is no foreign key. Sealed: its secret and credentials.
CREATE TABLE hooks (
    name   TEXT PRIMARY KEY,
    record TEXT NOT NULL,
    sealed BLOB NOT NULL
) STRICT;

-- The queue of each hook, and its history. `key` is a digest of the sender's id for the delivery.
CREATE TABLE deliveries (
    id          TEXT PRIMARY KEY,
    hook        TEXT NOT NULL REFERENCES hooks ON DELETE CASCADE,
    key         BLOB,
    status      TEXT NOT NULL,
    received_at INTEGER NOT NULL,
    due_at      INTEGER NOT NULL,
    sealed      BLOB NOT NULL
) STRICT;

CREATE INDEX deliveries_by_hook ON deliveries (hook, id);
CREATE INDEX deliveries_open ON deliveries (hook, id) WHERE status IN ('queued', 'running');
CREATE UNIQUE INDEX deliveries_by_key ON deliveries (hook, key) WHERE key IS NOT NULL;

-- The manifests of a generic delivery. A push has no row here: it stands for the branch's head.
CREATE TABLE delivery_bodies (
    delivery TEXT PRIMARY KEY REFERENCES deliveries ON DELETE CASCADE,
    sealed   BLOB NOT NULL
) STRICT;

-- The cursors are the last ids of `audit` and `drift_events` that have been turned into messages.
-- Sealed: the receiver's address and the signing secret.
CREATE TABLE subscriptions (
    name         TEXT PRIMARY KEY,
    audit_cursor INTEGER NOT NULL,
    drift_cursor INTEGER NOT NULL,
    record       TEXT NOT NULL,
    sealed       BLOB NOT NULL
) STRICT;

-- Sealed: the event, which is masked each time that it is sent.
CREATE TABLE outbox (
    id           TEXT PRIMARY KEY,
    subscription TEXT NOT NULL REFERENCES subscriptions ON DELETE CASCADE,
    status       TEXT NOT NULL,
    created_at   INTEGER NOT NULL,
    due_at       INTEGER NOT NULL,
    record       TEXT NOT NULL,
    sealed       BLOB NOT NULL
) STRICT;

CREATE INDEX outbox_by_subscription ON outbox (subscription, id);
CREATE INDEX outbox_pending ON outbox (subscription, id) WHERE status = 'pending';

-- The holds whose end a subscription has been told of.
CREATE TABLE hold_notices (
    subscription TEXT NOT NULL REFERENCES subscriptions ON DELETE CASCADE,
    hold         TEXT NOT NULL,
    PRIMARY KEY (subscription, hold)
) STRICT;
