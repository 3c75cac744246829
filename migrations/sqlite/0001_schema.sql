-- Times are milliseconds since the Unix epoch. Amounts are ISO 4217 minor units.

-- Charges and refunds. Ids sort by creation time, so the primary key also serves time ranges.
CREATE TABLE operations (
    id                 TEXT NOT NULL PRIMARY KEY,
    kind               TEXT NOT NULL,
    order_id           TEXT NOT NULL,
    -- order_id in the form in which it is compared.
    order_key          TEXT NOT NULL,
    idempotency_key    TEXT,
    gateway            TEXT NOT NULL,
    account            TEXT NOT NULL,
    amount             INTEGER NOT NULL,
    currency           TEXT NOT NULL,
    created_at         INTEGER NOT NULL,

    status             TEXT NOT NULL,
    reason             TEXT,
    gateway_code       TEXT,
    pg_ref             TEXT,
    version            INTEGER NOT NULL,
    revision           INTEGER NOT NULL,
    updated_at         INTEGER NOT NULL,
    moved_at           INTEGER,

    -- Whether a request can have reached the gateway, and who may send one until when.
    reach              TEXT NOT NULL,
    sender             INTEGER,
    first_sent_at      INTEGER,
    send_until         INTEGER,
    memo               TEXT,

    -- The reconciler's queue. The lane is the gateway's name, or empty for work that needs none.
    lane               TEXT,
    due_at             INTEGER,
    rounds             INTEGER NOT NULL,
    attempts           INTEGER NOT NULL,

    -- Empty while a payment holds its order, and the row's own id otherwise.
    released           TEXT NOT NULL,

    -- Charges only.
    method_fingerprint TEXT,
    method_claim       TEXT,
    description        TEXT,
    metadata           TEXT,
    reserved           INTEGER NOT NULL,
    refunded           INTEGER NOT NULL,
    acknowledge_within INTEGER,
    acknowledge_by     INTEGER,
    acknowledged_at    INTEGER,
    cancelled_at       INTEGER,
    cancel_reason      TEXT,
    compensating       INTEGER NOT NULL,
    amounts_differ     INTEGER NOT NULL,

    -- Refunds only.
    payment_id         TEXT,
    origin             TEXT,
    note               TEXT,
    charge_ref         TEXT,
    took_all           INTEGER NOT NULL,

    CONSTRAINT refunds_stay_within_the_amount
        CHECK (0 < amount AND 0 <= refunded AND refunded <= reserved AND reserved <= amount),
    CONSTRAINT moved_money_has_a_reference
        CHECK (status NOT IN ('PAID', 'SUCCEEDED') OR pg_ref IS NOT NULL),
    CONSTRAINT open_rows_are_scheduled
        CHECK (due_at IS NOT NULL OR status NOT IN ('PENDING', 'UNKNOWN')
               OR coalesce(reason, '') = 'QUEUED')
) STRICT;

CREATE UNIQUE INDEX operations_by_key ON operations (idempotency_key, kind);
CREATE UNIQUE INDEX operations_by_order ON operations (order_key, released);
CREATE UNIQUE INDEX operations_by_method ON operations (method_claim)
    WHERE method_claim IS NOT NULL AND status <> 'FAILED';
-- Most rows are PAID, so the primary key finds those soon enough.
CREATE INDEX operations_by_status ON operations (status, id) WHERE status <> 'PAID';
CREATE INDEX operations_by_reference ON operations (pg_ref) WHERE pg_ref IS NOT NULL;
CREATE INDEX operations_by_payment ON operations (payment_id, id) WHERE payment_id IS NOT NULL;
CREATE INDEX operations_due ON operations (lane, due_at) WHERE due_at IS NOT NULL;
-- For the audit: money that moved over an hour away from the time in its row's id.
CREATE INDEX operations_moved_late ON operations (moved_at, id)
    WHERE moved_at - created_at NOT BETWEEN -3600000 AND 3600000;

CREATE TABLE history (
    operation_id TEXT NOT NULL,
    version      INTEGER NOT NULL,
    at           INTEGER NOT NULL,
    change       TEXT NOT NULL,
    status       TEXT NOT NULL,
    reason       TEXT,
    actor        TEXT NOT NULL,
    note         TEXT,
    PRIMARY KEY (operation_id, version)
) STRICT, WITHOUT ROWID;

-- The outbox. A delivered event is deleted; one that ran out of retries has no due_at.
CREATE TABLE events (
    id           TEXT NOT NULL PRIMARY KEY,
    operation_id TEXT NOT NULL,
    payment_id   TEXT NOT NULL,
    order_id     TEXT NOT NULL,
    gateway      TEXT NOT NULL,
    type         TEXT NOT NULL,
    body         TEXT NOT NULL,
    created_at   INTEGER NOT NULL,
    due_at       INTEGER,
    attempts     INTEGER NOT NULL DEFAULT 0,
    last_error   TEXT
) STRICT;

CREATE INDEX events_due ON events (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX events_failed ON events (id) WHERE due_at IS NULL;

-- Lookups that gateways' notices have asked for: WANTED, then LOOKING, then DONE for a moment.
CREATE TABLE notices (
    operation_id TEXT NOT NULL PRIMARY KEY,
    gateway      TEXT NOT NULL,
    state        TEXT NOT NULL,
    due_at       INTEGER NOT NULL,
    rounds       INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE INDEX notices_due ON notices (gateway, due_at);

CREATE TABLE discrepancies (
    id           TEXT NOT NULL PRIMARY KEY,
    gateway      TEXT NOT NULL,
    kind         TEXT NOT NULL,
    subject      TEXT NOT NULL,
    operation_id TEXT,
    detail       TEXT NOT NULL,
    created_at   INTEGER NOT NULL,
    resolved_at  INTEGER,
    resolved_by  TEXT,
    note         TEXT,
    UNIQUE (gateway, kind, subject)
) STRICT;

CREATE INDEX discrepancies_open ON discrepancies (id) WHERE resolved_at IS NULL;
CREATE INDEX discrepancies_by_operation ON discrepancies (operation_id);
