-- The writes. The gate works out a change from what it read; one call here commits it with its
-- event, or commits nothing and says why. No lock is held while a sidecar thinks, so a stalled
-- sidecar blocks no one.
--
-- Locks are taken in one order: the call or the action, totals, the claim, the run, the tool.

CREATE TYPE sayso.write_result AS (
    -- 'written', or the obstacle.
    status text,
    at timestamptz,
    event_id bigint,
    -- The action's shares as they were counted.
    shares jsonb,
    -- With 'found', the action that the call names or joins.
    found_id uuid,
    -- With a grant, whether there is a checkpoint to fetch.
    has_run boolean
);

CREATE FUNCTION sayso.record_event(event json, moment timestamptz, topics text) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    event_id bigint;
    may_be_news boolean;
BEGIN
    INSERT INTO sayso.events (
        subject_id, for_run, at, kind, from_state, to_state, revision, actor, note, payload,
        detail, trace_id, span_id, parent_span_id, link, digest_before, digest_after
    )
    SELECT subject_id, for_run, moment, kind, from_state, to_state, revision, actor, note, payload,
        detail, trace_id, span_id, parent_span_id, link, digest_before, digest_after
    FROM json_populate_record(NULL::sayso.events, event)
    RETURNING id, NOT for_run AND to_state NOT IN ('running', 'succeeded', 'failed', 'denied')
    INTO event_id, may_be_news;
    IF may_be_news THEN
        PERFORM sayso.address_messages(event_id);
    END IF;
    -- NOTIFY serialises commits, so it is kept for changes that someone may be waiting on.
    IF topics IS NOT NULL THEN
        PERFORM pg_notify('sayso_wake', topics);
    END IF;
    RETURN event_id;
END $$;

-- Ties a new claim id to an action or run. False if the id was taken.
CREATE FUNCTION sayso.take_claim(claim text, holder text, scope text, is_run boolean, subject uuid)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO sayso.claims VALUES (claim, holder, scope, is_run, subject) ON CONFLICT DO NOTHING;
    RETURN FOUND;
END $$;

CREATE FUNCTION sayso.claimed_by(claim text, holder text, scope text, is_run boolean) RETURNS uuid
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN subject_id FROM sayso.claims
    WHERE (claim_id, agent, policy_name, for_run) = (claim, holder, scope, is_run);
END $$;

-- The open action, or standing rejection, that a call joins. The call becomes a name for it.
-- A scan looks cheapest while the table is small, and that plan would outlive its smallness.
CREATE FUNCTION sayso.join_action(call sayso.actions) RETURNS uuid
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    joined record;
BEGIN
    SELECT id, fingerprint, edited_fingerprint INTO joined FROM sayso.actions
    WHERE (fingerprint = call.fingerprint OR edited_fingerprint = call.fingerprint)
        AND run_id <> '' AND state IN ('pending', 'approved', 'running', 'in_doubt', 'rejected')
        AND (state IN ('running', 'in_doubt') OR deadline > clock_timestamp())
        AND context_digests && call.context_digests
    ORDER BY created_at LIMIT 1
    FOR SHARE;
    IF FOUND AND call.call_id <> '' THEN
        INSERT INTO sayso.call_names
        SELECT name, call.call_id, joined.id
        FROM unnest(ARRAY[joined.fingerprint, joined.edited_fingerprint]) AS name
        WHERE name IS NOT NULL
        ON CONFLICT DO NOTHING;
    END IF;
    RETURN joined.id;
END $$;

CREATE FUNCTION sayso.has_room_to_hold(scope text, holder text, most integer) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    pending integer;
BEGIN
    -- An agent's holds queue up behind one lock only when it is near its limit.
    FOR exact IN 0..1 LOOP
        SELECT count(*) INTO pending FROM sayso.actions
        WHERE (policy_name, agent) = (scope, holder) AND state = 'pending';
        EXIT WHEN exact = 1 OR pending < most * 0.9;
        PERFORM pg_advisory_xact_lock(hashtext(scope), hashtext(holder));
    END LOOP;
    RETURN pending < most;
END $$;

-- Saves the checkpoint that came with a hold. False if the caller may not write to the run.
CREATE FUNCTION sayso.hold_checkpoint(held sayso.actions, data bytea, format text, run_claim text)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO sayso.runs AS r (
        id, policy_name, agent, run_id, traceparent, created_at, updated_at, version, revision,
        checkpoint, checkpoint_format
    )
    SELECT gen_random_uuid(), held.policy_name, held.agent, held.run_id, held.traceparent,
        held.created_at, held.created_at, 1, 1, data, format
    WHERE run_claim = '' OR EXISTS (
        SELECT FROM sayso.runs
        WHERE (policy_name, agent, run_id) = (held.policy_name, held.agent, held.run_id)
    )
    ON CONFLICT (policy_name, agent, run_id) DO UPDATE
    SET version = r.version + 1, revision = r.revision + 1, updated_at = held.created_at,
        checkpoint = data, checkpoint_format = format, save_digest = '',
        succeeded = NULL, result_json = '', error = ''
    WHERE run_claim = CASE WHEN r.deadline > clock_timestamp() THEN r.claim_id ELSE '' END;
    RETURN FOUND;
END $$;

-- Stores a new action, unless its call names or joins one.
CREATE FUNCTION sayso.admit_action(
    draft json, event json, topics text, claim text, counts boolean, most_pending integer,
    folded_tool text, checkpoint bytea, checkpoint_format text, run_claim text
) RETURNS sayso.write_result LANGUAGE plpgsql AS $$
DECLARE
    new sayso.actions := json_populate_record(NULL::sayso.actions, draft);
    result sayso.write_result;
    skew interval;
BEGIN
    -- Calls that could be one action take turns.
    PERFORM pg_advisory_xact_lock(hashtextextended(new.fingerprint || CASE
        WHEN new.run_id <> '' THEN '' WHEN new.call_id <> '' THEN new.call_id ELSE claim END, 0));

    SELECT action_id INTO result.found_id FROM sayso.call_names
    WHERE (fingerprint, call_id) = (new.fingerprint, new.call_id);
    IF result.found_id IS NULL THEN
        result.found_id := sayso.claimed_by(claim, new.agent, new.policy_name, false);
        IF result.found_id IS NOT NULL THEN
            PERFORM FROM sayso.actions
            WHERE (id, fingerprint, call_id) = (result.found_id, new.fingerprint, new.call_id);
            result.status := CASE WHEN FOUND THEN 'found' ELSE 'claim_reused' END;
            RETURN result;
        END IF;
    END IF;
    IF result.found_id IS NULL AND new.run_id <> '' THEN
        result.found_id := sayso.join_action(new);
    END IF;
    IF result.found_id IS NOT NULL THEN
        result.status := 'found';
        RETURN result;
    END IF;

    IF new.state = 'pending' AND NOT sayso.has_room_to_hold(new.policy_name, new.agent, most_pending)
    THEN
        result.status := 'too_many_pending';
        RETURN result;
    END IF;
    IF counts THEN
        new.shares := sayso.count_shares(new.id, new.policy_name, '[]', new.shares);
        result.shares := new.shares;
        IF new.shares IS NULL THEN
            result.status := 'miscounted';
            RETURN result;
        END IF;
    END IF;

    -- The draft's times are on the sidecar's clock. Move them to the database's.
    result.at := clock_timestamp();
    skew := make_interval(secs => extract(epoch FROM result.at - new.created_at));
    new.deadline := new.deadline + skew;
    new.escalate_at := new.escalate_at + skew;
    new.created_at := result.at;
    new.state_since := result.at;
    new.updated_at := result.at;

    IF NOT sayso.take_claim(claim, new.agent, new.policy_name, false, new.id) THEN
        result.status := 'claim_reused';
        RETURN result;
    END IF;
    IF checkpoint IS NOT NULL
        AND NOT sayso.hold_checkpoint(new, checkpoint, checkpoint_format, run_claim)
    THEN
        DELETE FROM sayso.claims WHERE subject_id = new.id;
        result.status := 'lease_lost';
        RETURN result;
    END IF;

    INSERT INTO sayso.actions VALUES (new.*);
    IF new.call_id <> '' THEN
        INSERT INTO sayso.call_names VALUES (new.fingerprint, new.call_id, new.id);
    END IF;
    IF counts THEN
        PERFORM sayso.place_shares(
            new.id, new.policy_name, new.shares,
            CASE WHEN new.state = 'pending' THEN 'infinity' ELSE result.at END);
    END IF;
    PERFORM FROM sayso.tracked_tools WHERE (policy_name, tool) = (new.policy_name, folded_tool);
    IF NOT FOUND THEN
        INSERT INTO sayso.tracked_tools VALUES (new.policy_name, folded_tool) ON CONFLICT DO NOTHING;
        PERFORM pg_notify('sayso_tracked', json_build_array(new.policy_name, folded_tool)::text);
    END IF;
    result.event_id := sayso.record_event(event, result.at, topics);
    result.status := 'written';
    RETURN result;
END $$;

-- Changes an action, unless it has changed, or its deadline has passed, since `read_at`.
-- Payloads that did not change are left out of `changed`. `counted` is NULL if no total moves,
-- and `claim` is NULL unless this is a grant.
CREATE FUNCTION sayso.change_action(
    changed json, read_at timestamptz, event json, topics text, claim text, counted jsonb
) RETURNS sayso.write_result LANGUAGE plpgsql AS $$
DECLARE
    new sayso.actions := json_populate_record(NULL::sayso.actions, changed);
    old record;
    waits boolean := new.state IN ('pending', 'approved');
    result sayso.write_result;
BEGIN
    SELECT version, deadline, shares, edited_fingerprint, claims <> '[]' AS was_granted,
        state IN ('pending', 'approved') AS waited
    INTO old FROM sayso.actions WHERE id = new.id FOR NO KEY UPDATE;
    IF old.version IS DISTINCT FROM new.version - 1 THEN
        result.status := 'stale';
        RETURN result;
    END IF;
    -- A retry waits again, so its shares count whatever their age, and for a window after the wait.
    IF counted IS NULL AND old.was_granted AND old.waited <> waits THEN
        counted := nullif(old.shares, '[]');
    END IF;
    IF counted IS NOT NULL THEN
        counted := sayso.count_shares(new.id, new.policy_name, old.shares, counted);
        IF counted IS NULL THEN
            result.status := 'miscounted';
            RETURN result;
        END IF;
        result.shares := nullif(counted, '[]');
    END IF;
    result.at := clock_timestamp();
    IF old.deadline > read_at AND old.deadline <= result.at THEN
        result.status := 'stale';
        RETURN result;
    END IF;
    IF claim IS NOT NULL THEN
        IF NOT sayso.take_claim(claim, new.agent, new.policy_name, false, new.id) THEN
            IF sayso.claimed_by(claim, new.agent, new.policy_name, false) <> new.id THEN
                result.status := 'claim_reused';
                RETURN result;
            END IF;
        END IF;
        result.has_run := EXISTS (
            SELECT FROM sayso.runs
            WHERE (policy_name, agent, run_id) = (new.policy_name, new.agent, new.run_id));
    END IF;

    UPDATE sayso.actions AS a SET
        arguments_json = coalesce(new.arguments_json, a.arguments_json),
        context_json = coalesce(new.context_json, a.context_json),
        result_json = coalesce(new.result_json, a.result_json),
        input_json = coalesce(new.input_json, a.input_json),
        original_arguments_json = coalesce(new.original_arguments_json, a.original_arguments_json),
        original_result_json = coalesce(new.original_result_json, a.original_result_json),
        context_digests = new.context_digests, edited_fingerprint = new.edited_fingerprint,
        edit_summary = new.edit_summary, state = new.state, version = new.version,
        revision = new.revision, policy_version = new.policy_version, summary = new.summary,
        reason = new.reason, error = new.error, no_effect = new.no_effect, matches = new.matches,
        shares = coalesce(result.shares, new.shares), requirements = new.requirements,
        votes = new.votes, claims = new.claims, deadline = new.deadline,
        escalate_at = new.escalate_at, state_since = new.state_since, updated_at = new.updated_at
    WHERE id = new.id;

    IF counted IS NOT NULL THEN
        PERFORM sayso.place_shares(
            new.id, new.policy_name, counted, CASE WHEN waits THEN 'infinity' ELSE result.at END);
    END IF;
    IF new.edited_fingerprint <> coalesce(old.edited_fingerprint, '') THEN
        INSERT INTO sayso.call_names
        SELECT new.edited_fingerprint, call_id, new.id FROM sayso.call_names WHERE action_id = new.id
        ON CONFLICT DO NOTHING;
    END IF;
    IF event IS NOT NULL THEN
        result.event_id := sayso.record_event(event, result.at, topics);
    END IF;
    result.status := 'written';
    RETURN result;
END $$;

-- Creates or changes a run, on the same terms as change_action. `data` is NULL if the checkpoint
-- stays, and `claim` is NULL unless a new claim takes the lease.
CREATE FUNCTION sayso.change_run(
    changed json, read_at timestamptz, event json, topics text, claim text, data bytea, format text
) RETURNS sayso.write_result LANGUAGE plpgsql AS $$
DECLARE
    new sayso.runs := json_populate_record(NULL::sayso.runs, changed);
    result sayso.write_result;
BEGIN
    IF claim IS NOT NULL AND NOT sayso.take_claim(claim, new.agent, new.policy_name, true, new.id)
    THEN
        result.status := 'claim_reused';
        RETURN result;
    END IF;
    IF new.version = 1 THEN
        new.checkpoint := data;
        new.checkpoint_format := format;
        INSERT INTO sayso.runs VALUES (new.*) ON CONFLICT DO NOTHING;
    ELSE
        UPDATE sayso.runs AS r SET
            checkpoint = coalesce(data, r.checkpoint),
            checkpoint_format = coalesce(format, r.checkpoint_format),
            updated_at = new.updated_at, version = new.version, revision = new.revision,
            save_digest = new.save_digest, queue = new.queue, note = new.note,
            claim_id = new.claim_id, deadline = new.deadline, succeeded = new.succeeded,
            result_json = new.result_json, error = new.error
        WHERE id = new.id AND version = new.version - 1
            AND (deadline > read_at AND deadline <= clock_timestamp()) IS NOT TRUE;
    END IF;
    IF NOT FOUND THEN
        DELETE FROM sayso.claims WHERE subject_id = new.id AND claim_id = claim;
        result.status := 'stale';
        RETURN result;
    END IF;
    result.at := clock_timestamp();
    IF event IS NOT NULL THEN
        result.event_id := sayso.record_event(event, result.at, topics);
    END IF;
    result.status := 'written';
    RETURN result;
END $$;
