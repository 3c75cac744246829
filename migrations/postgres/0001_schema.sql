-- Times are milliseconds since the Unix epoch. Amounts are ISO 4217 minor units.

-- A function, because a CHECK's own expression is parsed and planned again by every statement.
CREATE FUNCTION operation_is_sound(
    amount BIGINT, reserved BIGINT, refunded BIGINT, status TEXT, reason TEXT, pg_ref TEXT, due_at BIGINT
) RETURNS BOOLEAN LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    -- Refunds stay within the amount, moved money has a reference, and open rows are scheduled.
    RETURN 0 < amount AND 0 <= refunded AND refunded <= reserved AND reserved <= amount
        AND (status NOT IN ('PAID', 'SUCCEEDED') OR pg_ref IS NOT NULL)
        AND (due_at IS NOT NULL OR status NOT IN ('PENDING', 'UNKNOWN')
             OR coalesce(reason, '') = 'QUEUED');
END
$$;

-- Charges and refunds. Ids sort by creation time, so the primary key also serves time ranges.
CREATE TABLE operations (
    id                 TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    kind               TEXT COLLATE "C" NOT NULL,
    order_id           TEXT NOT NULL,
    -- order_id in the form in which it is compared.
    order_key          TEXT COLLATE "C" NOT NULL,
    idempotency_key    TEXT COLLATE "C",
    gateway            TEXT NOT NULL,
    account            TEXT NOT NULL,
    amount             BIGINT NOT NULL,
    currency           TEXT NOT NULL,
    created_at         BIGINT NOT NULL,

    status             TEXT COLLATE "C" NOT NULL,
    reason             TEXT,
    gateway_code       TEXT,
    pg_ref             TEXT COLLATE "C",
    version            BIGINT NOT NULL,
    revision           BIGINT NOT NULL,
    updated_at         BIGINT NOT NULL,
    moved_at           BIGINT,

    -- Whether a request can have reached the gateway, and who may send one until when.
    reach              TEXT NOT NULL,
    sender             BIGINT,
    first_sent_at      BIGINT,
    send_until         BIGINT,
    memo               TEXT,

    -- The reconciler's queue. The lane is the gateway's name, or empty for work that needs none.
    lane               TEXT COLLATE "C",
    due_at             BIGINT,
    rounds             BIGINT NOT NULL,
    attempts           BIGINT NOT NULL,

    -- Empty while a payment holds its order, and the row's own id otherwise.
    released           TEXT COLLATE "C" NOT NULL,

    -- Charges only.
    method_fingerprint TEXT,
    method_claim       TEXT COLLATE "C",
    description        TEXT,
    metadata           TEXT,
    reserved           BIGINT NOT NULL,
    refunded           BIGINT NOT NULL,
    acknowledge_within BIGINT,
    acknowledge_by     BIGINT,
    acknowledged_at    BIGINT,
    cancelled_at       BIGINT,
    cancel_reason      TEXT,
    compensating       BIGINT NOT NULL,
    amounts_differ     BIGINT NOT NULL,

    -- Refunds only.
    payment_id         TEXT COLLATE "C",
    origin             TEXT,
    note               TEXT,
    charge_ref         TEXT,
    took_all           BIGINT NOT NULL,

    CONSTRAINT operations_are_sound
        CHECK (operation_is_sound(amount, reserved, refunded, status, reason, pg_ref, due_at))
);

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
    operation_id TEXT COLLATE "C" NOT NULL,
    version      BIGINT NOT NULL,
    at           BIGINT NOT NULL,
    change       TEXT NOT NULL,
    status       TEXT NOT NULL,
    reason       TEXT,
    actor        TEXT NOT NULL,
    note         TEXT,
    PRIMARY KEY (operation_id, version)
);

-- The outbox. A delivered event is deleted; one that ran out of retries has no due_at.
CREATE TABLE events (
    id           TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    operation_id TEXT NOT NULL,
    payment_id   TEXT NOT NULL,
    order_id     TEXT NOT NULL,
    gateway      TEXT NOT NULL,
    type         TEXT NOT NULL,
    body         TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    due_at       BIGINT,
    attempts     BIGINT NOT NULL DEFAULT 0,
    last_error   TEXT
);

CREATE INDEX events_due ON events (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX events_failed ON events (id) WHERE due_at IS NULL;

-- Lookups that gateways' notices have asked for: WANTED, then LOOKING, then DONE for a moment.
CREATE TABLE notices (
    operation_id TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    gateway      TEXT COLLATE "C" NOT NULL,
    state        TEXT NOT NULL,
    due_at       BIGINT NOT NULL,
    rounds       BIGINT NOT NULL DEFAULT 0
);

CREATE INDEX notices_due ON notices (gateway, due_at);

CREATE TABLE discrepancies (
    id           TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    gateway      TEXT NOT NULL,
    kind         TEXT NOT NULL,
    subject      TEXT NOT NULL,
    operation_id TEXT COLLATE "C",
    detail       TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    resolved_at  BIGINT,
    resolved_by  TEXT,
    note         TEXT,
    UNIQUE (gateway, kind, subject)
);

CREATE INDEX discrepancies_open ON discrepancies (id) WHERE resolved_at IS NULL;
CREATE INDEX discrepancies_by_operation ON discrepancies (operation_id);

-- Every payment leaves a dead entry in the indexes that the reconciler and the metrics read. The
-- default waits for a fifth of the table to be dead, which takes ever longer as it grows.
ALTER TABLE operations SET (
    autovacuum_vacuum_scale_factor = 0.01,
    autovacuum_vacuum_threshold = 20000,
    vacuum_index_cleanup = on
);
