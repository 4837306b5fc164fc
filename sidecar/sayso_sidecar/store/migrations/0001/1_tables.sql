-- Every policy text that has judged an action, by its SHA-256.
CREATE TABLE sayso.policies (
    version text PRIMARY KEY,
    name text NOT NULL,
    text text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    -- Each sidecar that judges by it renews this every hour, so that retention keeps it.
    used_at timestamptz NOT NULL DEFAULT now()
);

-- One row a tracked call. lifecycle/action.py explains the columns.
-- Payloads are text because jsonb reorders keys and refuses \u0000.
CREATE TABLE sayso.actions (
    id uuid PRIMARY KEY,
    policy_name text NOT NULL,
    agent text NOT NULL,
    on_behalf_of text NOT NULL,
    run_id text NOT NULL,
    call_id text NOT NULL,
    phase text NOT NULL,
    tool text NOT NULL,
    queue text NOT NULL,
    review_reason text NOT NULL,
    fingerprint text COLLATE "C" NOT NULL,
    traceparent text NOT NULL,
    created_at timestamptz NOT NULL,

    arguments_json text NOT NULL,
    context_json text NOT NULL,
    context_digests text[] NOT NULL,
    result_json text NOT NULL,
    input_json text NOT NULL,
    original_arguments_json text NOT NULL,
    original_result_json text NOT NULL,
    edited_fingerprint text COLLATE "C",
    edit_summary text NOT NULL,

    state text NOT NULL,
    version integer NOT NULL,
    revision integer NOT NULL,
    policy_version text NOT NULL,
    summary text NOT NULL,
    reason text NOT NULL,
    error text NOT NULL,
    no_effect boolean NOT NULL,
    matches jsonb NOT NULL,
    shares jsonb NOT NULL,
    requirements jsonb NOT NULL,
    votes jsonb NOT NULL,
    claims jsonb NOT NULL,
    deadline timestamptz,
    escalate_at timestamptz,
    state_since timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,

    -- Prevents a review, approval or lease that never ends.
    CONSTRAINT timed_states_have_a_deadline
        CHECK (deadline IS NOT NULL OR state NOT IN ('pending', 'approved', 'running'))
);
CREATE INDEX actions_by_age ON sayso.actions (created_at, id);
CREATE INDEX actions_by_run ON sayso.actions (run_id, created_at) WHERE run_id <> '';
CREATE INDEX actions_open ON sayso.actions (state, deadline, id)
    WHERE state IN ('pending', 'approved', 'running', 'in_doubt');
CREATE INDEX actions_pending ON sayso.actions (policy_name, agent, run_id) WHERE state = 'pending';
CREATE INDEX actions_queued ON sayso.actions (policy_name, agent, queue, state_since)
    WHERE state = 'approved' AND queue <> '';
CREATE INDEX actions_to_escalate ON sayso.actions (escalate_at) WHERE escalate_at IS NOT NULL;
CREATE INDEX actions_joinable ON sayso.actions (fingerprint)
    WHERE run_id <> '' AND state IN ('pending', 'approved', 'running', 'in_doubt', 'rejected');
CREATE INDEX actions_edited ON sayso.actions (edited_fingerprint)
    WHERE edited_fingerprint IS NOT NULL;

-- The calls that name an action: its own, those that joined it, and each with edited arguments.
-- The key prevents one call from becoming two actions.
CREATE TABLE sayso.call_names (
    fingerprint text COLLATE "C",
    call_id text COLLATE "C",
    action_id uuid NOT NULL,
    PRIMARY KEY (fingerprint, call_id)
);
CREATE INDEX call_names_by_action ON sayso.call_names (action_id);

-- The key prevents one claim id from naming two actions or runs.
CREATE TABLE sayso.claims (
    claim_id text COLLATE "C",
    agent text COLLATE "C",
    policy_name text COLLATE "C",
    for_run boolean,
    subject_id uuid NOT NULL,
    PRIMARY KEY (claim_id, agent, policy_name, for_run)
);
CREATE INDEX claims_by_subject ON sayso.claims (subject_id);

-- Tools that have actions, by folded name. They stay tracked whatever a later policy says.
CREATE TABLE sayso.tracked_tools (
    policy_name text,
    tool text,
    id bigint GENERATED ALWAYS AS IDENTITY,
    PRIMARY KEY (policy_name, tool)
);

-- One row a run. lifecycle/runs.py explains the columns.
CREATE TABLE sayso.runs (
    id uuid PRIMARY KEY,
    policy_name text NOT NULL,
    agent text NOT NULL,
    run_id text NOT NULL,
    traceparent text NOT NULL,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    version integer NOT NULL,
    revision bigint NOT NULL,
    save_digest text NOT NULL DEFAULT '',
    queue text NOT NULL DEFAULT '',
    note text NOT NULL DEFAULT '',
    claim_id text NOT NULL DEFAULT '',
    deadline timestamptz,
    succeeded boolean,
    result_json text NOT NULL DEFAULT '',
    error text NOT NULL DEFAULT '',
    checkpoint bytea NOT NULL,
    checkpoint_format text NOT NULL,
    UNIQUE (policy_name, agent, run_id),
    -- Prevents a finished run from being leased.
    CONSTRAINT finished_runs_have_no_lease CHECK (succeeded IS NULL OR deadline IS NULL)
);
CREATE INDEX runs_by_age ON sayso.runs (created_at, id);
CREATE INDEX runs_leased ON sayso.runs (deadline) WHERE deadline IS NOT NULL;
CREATE INDEX runs_queued ON sayso.runs (policy_name, agent, queue, updated_at)
    WHERE succeeded IS NULL AND deadline IS NULL AND queue <> '';

-- One row a transition of an action or a run, written in its commit and never changed.
-- It holds all that its span needs. store/events.py explains the columns.
CREATE TABLE sayso.events (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    subject_id uuid NOT NULL,
    for_run boolean NOT NULL,
    at timestamptz NOT NULL,
    kind text NOT NULL,
    from_state text NOT NULL,
    to_state text NOT NULL,
    revision bigint NOT NULL,
    actor text NOT NULL,
    note text NOT NULL,
    payload text NOT NULL,
    detail jsonb NOT NULL,
    trace_id text NOT NULL,
    span_id text NOT NULL,
    parent_span_id text NOT NULL,
    link text NOT NULL,
    digest_before text NOT NULL,
    digest_after text NOT NULL,
    -- Ids are not in commit order, so readers follow the table by snapshot.
    transaction_id xid8 NOT NULL DEFAULT pg_current_xact_id()
);
CREATE INDEX events_by_subject ON sayso.events (subject_id, id);
CREATE INDEX events_by_transaction ON sayso.events (transaction_id);

-- One running total: the shares that are waiting, and those granted after `horizon`.
-- Its row lock is what makes a limit atomic across replicas.
CREATE TABLE sayso.limit_totals (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    policy_name text NOT NULL,
    limit_name text NOT NULL,
    key text NOT NULL,
    total numeric NOT NULL DEFAULT 0,
    horizon timestamptz NOT NULL DEFAULT '-infinity',
    UNIQUE (policy_name, limit_name, key),
    -- Prevents a share from being given back twice.
    CONSTRAINT totals_are_not_negative CHECK (total >= 0)
) WITH (fillfactor = 50);

-- What each action adds to a total. The key prevents a repeat from counting twice.
CREATE TABLE sayso.limit_shares (
    action_id uuid,
    total_id bigint,
    amount numeric NOT NULL,
    -- 'infinity' while the action waits, which puts it in every window.
    granted_at timestamptz NOT NULL,
    PRIMARY KEY (action_id, total_id)
);
CREATE INDEX limit_shares_by_time ON sayso.limit_shares (total_id, granted_at);

-- Untracked calls, written in batches after they were answered.
CREATE TABLE sayso.call_log (
    at timestamptz NOT NULL,
    policy_name text NOT NULL,
    policy_version text NOT NULL,
    agent text NOT NULL,
    on_behalf_of text NOT NULL,
    run_id text NOT NULL,
    call_id text NOT NULL,
    phase text NOT NULL,
    tool text NOT NULL,
    arguments_json text NOT NULL,
    context_json text NOT NULL,
    result_json text NOT NULL,
    -- Redacted values were masked before the row was written.
    masked boolean NOT NULL,
    effect text NOT NULL,
    rules text[] NOT NULL,
    shadow_rules text[] NOT NULL
);
CREATE INDEX call_log_by_age ON sayso.call_log (at);

-- Runs without their checkpoints, and with what follows from their actions.
CREATE VIEW sayso.run_states AS
SELECT id, policy_name, agent, run_id, traceparent, created_at, updated_at, version, revision,
    save_digest, queue, note, claim_id, deadline, succeeded, result_json, error, has_pending,
    CASE
        WHEN succeeded THEN 'succeeded'
        WHEN NOT succeeded THEN 'failed'
        WHEN deadline IS NOT NULL THEN 'running'
        WHEN has_pending THEN 'waiting'
        ELSE 'ready'
    END AS state
FROM sayso.runs AS r, LATERAL (
    SELECT EXISTS (
        SELECT FROM sayso.actions AS a
        WHERE (a.policy_name, a.agent, a.run_id) = (r.policy_name, r.agent, r.run_id)
            AND a.state = 'pending' AND a.deadline > now()
    ) AS has_pending
) AS pending;
