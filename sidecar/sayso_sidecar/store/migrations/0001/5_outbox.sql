-- Notifications. Processes that deliver say here who is listening. Whichever process commits a
-- transition then addresses its messages in that commit, and needs no settings of its own to do so.

-- For how long a message is tried, and for how long a receiver that no process serves gets more.
CREATE FUNCTION sayso.delivery_window() RETURNS interval LANGUAGE sql IMMUTABLE
RETURN interval '72 hours';

-- Names and filters only: addresses and secrets stay with the processes that deliver.
CREATE TABLE sayso.receivers (
    name text PRIMARY KEY,
    -- An empty filter lets everything through.
    kinds text[] NOT NULL,
    groups text[] NOT NULL,
    policies text[] NOT NULL,
    served_at timestamptz NOT NULL DEFAULT now(),
    -- A receiver takes one message at a time. This ends the sender's lease, or the pause after it.
    free_at timestamptz NOT NULL DEFAULT now(),
    -- Rises with each lease, so that a sender that overran cannot end the next one's.
    turn bigint NOT NULL DEFAULT 0,
    failures integer NOT NULL DEFAULT 0,
    error text NOT NULL DEFAULT ''
) WITH (fillfactor = 50);

-- One row a message that has not been delivered. It has no foreign keys, whose locks could make a
-- check wait for a delivery.
CREATE TABLE sayso.outbox (
    receiver text,
    event_id bigint,
    action_id uuid NOT NULL,
    kind text NOT NULL,
    at timestamptz NOT NULL,
    -- The action as it was then. The event has the rest.
    groups text[] NOT NULL,
    summary text NOT NULL,
    reason text NOT NULL,
    expires_at timestamptz,

    attempts integer NOT NULL DEFAULT 0,
    error text NOT NULL DEFAULT '',
    due_at timestamptz,
    given_up_at timestamptz,
    PRIMARY KEY (receiver, event_id),
    -- Prevents a message that is neither tried again nor reported.
    CONSTRAINT messages_are_due_or_given_up CHECK ((due_at IS NULL) <> (given_up_at IS NULL))
);
CREATE INDEX outbox_due ON sayso.outbox (receiver, due_at, event_id) WHERE due_at IS NOT NULL;
CREATE INDEX outbox_by_action ON sayso.outbox (action_id);

-- Called by record_event, and never for a call that was neither held nor in doubt.
CREATE FUNCTION sayso.address_messages(new_event bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM sayso.receivers) THEN
        RETURN;
    END IF;
    INSERT INTO sayso.outbox (
        receiver, event_id, action_id, kind, at, groups, summary, reason, expires_at, due_at
    )
    SELECT r.name, e.id, a.id, news.kind, e.at, audience.groups, a.summary, a.reason,
        CASE WHEN a.state IN ('pending', 'approved') THEN a.deadline END, e.at
    FROM sayso.events AS e
    JOIN sayso.actions AS a ON a.id = e.subject_id,
    LATERAL (
        SELECT CASE
            WHEN e.kind = 'escalated' THEN 'escalated'
            -- An edit that is short of its quorum asks everyone again.
            WHEN e.to_state = 'pending' AND e.kind <> 'voted' THEN 'held'
            WHEN e.from_state = 'pending' AND e.to_state = 'approved' THEN 'approved'
            WHEN e.from_state <> e.to_state
                AND e.to_state IN ('rejected', 'expired', 'cancelled', 'in_doubt') THEN e.to_state
        END AS kind,
        (
            SELECT max(earlier.at) FROM sayso.events AS earlier
            WHERE earlier.subject_id = a.id AND earlier.kind = 'escalated'
        ) AS escalated_at
    ) AS news,
    LATERAL (
        SELECT coalesce(bool_or(review->'by' = '[]'), false) AS anyone,
            coalesce(array_remove(array_agg(DISTINCT asked), NULL), '{}') AS groups
        FROM jsonb_to_recordset(a.requirements) AS requirement (review jsonb, since float8)
        LEFT JOIN jsonb_array_elements_text(CASE
            WHEN news.escalated_at >= a.created_at
                + make_interval(secs => since + (review->>'escalate_after')::float8)
                THEN (review->'by') || (review->'escalate_to')
            ELSE review->'by'
        END) AS asked ON true
    ) AS audience,
    sayso.receivers AS r
    WHERE e.id = new_event AND NOT e.for_run AND news.kind IS NOT NULL
        AND r.served_at > e.at - sayso.delivery_window()
        AND (r.kinds = '{}' OR news.kind = ANY (r.kinds))
        AND (r.policies = '{}' OR a.policy_name = ANY (r.policies))
        AND (r.groups = '{}' OR audience.anyone OR r.groups && audience.groups);
END $$;
