-- What the web inbox needs: sessions, and ways to its pages that do not slow down with size.

-- A browser that has signed in. Nothing here can be used to sign in.
CREATE TABLE sayso.sessions (
    secret_sha256 text COLLATE "C" PRIMARY KEY,
    expires_at timestamptz NOT NULL,
    name text NOT NULL,
    -- The identity's token, looked up on each request so that removing it ends the session.
    token_sha256 text NOT NULL,
    -- Or the OIDC provider that vouched for the name, and the groups that it gave.
    issuer text NOT NULL,
    groups text[] NOT NULL,
    -- Prevents a session that nothing vouches for.
    CONSTRAINT sessions_have_one_source CHECK ((token_sha256 = '') <> (issuer = ''))
);
CREATE INDEX sessions_by_expiry ON sayso.sessions (expires_at);

-- Whose queue each pending action is in. It follows lifecycle/quorum.py, which alone decides who
-- may vote: this only chooses what to list.
CREATE TABLE sayso.review_queue (
    action_id uuid NOT NULL,
    -- A group; '$anyone'; '$requester NAME'; or '*', for the local admin, who is in every group.
    audience text COLLATE "C" NOT NULL,
    deadline timestamptz NOT NULL,
    -- People who have voted on this revision, or whose own request it is.
    barred text[] NOT NULL
);
CREATE INDEX review_queue_by_audience ON sayso.review_queue (audience, deadline, action_id);
CREATE INDEX review_queue_by_action ON sayso.review_queue (action_id);

CREATE FUNCTION sayso.person(name text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN lower(btrim(normalize(name, NFKC)));

CREATE FUNCTION sayso.requeue() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    voters text[];
BEGIN
    IF TG_OP <> 'INSERT' THEN
        DELETE FROM sayso.review_queue WHERE action_id = OLD.id;
    END IF;
    IF TG_OP = 'DELETE' OR NEW.state <> 'pending' THEN
        RETURN NULL;
    END IF;
    voters := ARRAY(
        SELECT sayso.person(reviewer) FROM jsonb_to_recordset(NEW.votes)
            AS vote (reviewer text, seen_revision integer, edited boolean)
        WHERE seen_revision + edited::integer = NEW.revision
    );
    INSERT INTO sayso.review_queue
    SELECT DISTINCT NEW.id,
        CASE audience WHEN '$requester' THEN '$requester ' || sayso.person(NEW.on_behalf_of)
            ELSE audience END,
        NEW.deadline,
        CASE WHEN audience = '$requester' OR (review->>'allow_self')::boolean THEN voters
            ELSE voters || sayso.person(NEW.on_behalf_of) || sayso.person(NEW.agent) END
    FROM jsonb_to_recordset(NEW.requirements) AS requirement (review jsonb, since float8),
    LATERAL (
        SELECT CASE
            WHEN review->'by' = '[]' THEN '["$anyone"]'
            WHEN NEW.updated_at >= NEW.created_at
                + make_interval(secs => since + (review->>'escalate_after')::float8)
                THEN (review->'by') || (review->'escalate_to')
            ELSE review->'by'
        END AS groups
    ) AS eligible,
    jsonb_array_elements_text(
        CASE WHEN groups <@ '["$requester"]' THEN groups ELSE groups || '["*"]' END
    ) AS audience;
    RETURN NULL;
END $$;

-- Calls that are never held do not run the function.
CREATE TRIGGER enqueue AFTER INSERT ON sayso.actions FOR EACH ROW
    WHEN (NEW.state = 'pending') EXECUTE FUNCTION sayso.requeue();
CREATE TRIGGER requeue AFTER UPDATE ON sayso.actions FOR EACH ROW
    WHEN (OLD.state = 'pending' OR NEW.state = 'pending') EXECUTE FUNCTION sayso.requeue();
CREATE TRIGGER dequeue AFTER DELETE ON sayso.actions FOR EACH ROW
    WHEN (OLD.state = 'pending') EXECUTE FUNCTION sayso.requeue();

CREATE INDEX actions_reviewed ON sayso.actions (created_at, id) WHERE requirements <> '[]';
CREATE INDEX call_log_by_run ON sayso.call_log (run_id, at) WHERE run_id <> '';
CREATE INDEX events_for_people ON sayso.events (id)
    WHERE ARRAY[from_state, to_state] && '{pending,approved,in_doubt}';
