-- What retention may remove. `windows` maps a policy's name, then a limit's, to the longest window
-- that it has lately had, in seconds, or to null for all time.

-- Whether anything shows that a run has ended only since `cutoff`, or not at all.
CREATE FUNCTION sayso.run_is_live(scope text, holder text, run text, cutoff timestamptz)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN run <> '' AND (
        EXISTS (
            SELECT FROM sayso.runs WHERE (policy_name, agent, run_id) = (scope, holder, run)
                AND (succeeded IS NULL OR updated_at >= cutoff)
        ) OR EXISTS (
            SELECT FROM sayso.call_log WHERE (policy_name, agent, run_id) = (scope, holder, run)
                AND run_id <> '' AND at >= cutoff
        ) OR (
            -- Newest first, so that a long run that is still going is not read from its start.
            SELECT true FROM sayso.actions WHERE (policy_name, agent, run_id) = (scope, holder, run)
                AND run_id <> ''
                AND (updated_at >= cutoff OR state IN ('pending', 'approved', 'running', 'in_doubt'))
            ORDER BY created_at DESC LIMIT 1
        ) IS TRUE
    );
END $$;

-- Those of these actions or runs that nothing needs, each with the bytes that verifying it loads.
CREATE FUNCTION sayso.spent(ids uuid[], cutoff timestamptz, windows jsonb)
RETURNS TABLE (id uuid, version integer, size bigint) LANGUAGE sql STABLE SET jit = off AS $$
    WITH ended AS (
        SELECT a.id, a.version, policy_name, agent, run_id,
            octet_length(arguments_json) + octet_length(context_json) + octet_length(result_json)
                + octet_length(original_arguments_json) + octet_length(original_result_json) AS size
        FROM sayso.actions AS a
        WHERE a.id = ANY (ids) AND updated_at < cutoff
            AND state NOT IN ('pending', 'approved', 'running', 'in_doubt')
            AND (state = 'rejected' AND deadline > now()) IS NOT TRUE
            AND NOT EXISTS (
                SELECT FROM sayso.limit_shares AS s
                JOIN sayso.limit_totals AS t ON t.id = s.total_id,
                LATERAL (SELECT windows->t.policy_name->t.limit_name AS seconds) AS w
                WHERE s.action_id = a.id AND seconds IS NOT NULL
                    AND granted_at > sayso.window_start(jsonb_build_object('window', seconds), now())
            )
        UNION ALL
        SELECT r.id, r.version, policy_name, agent, run_id, 0 FROM sayso.runs AS r
        WHERE r.id = ANY (ids)
    ), runs AS MATERIALIZED (
        SELECT *, sayso.run_is_live(policy_name, agent, run_id, cutoff) AS live
        FROM (SELECT DISTINCT policy_name, agent, run_id FROM ended) AS named
    )
    SELECT ended.id, ended.version,
        -- Each event may bring a whole seal.
        ended.size + 20000 * (SELECT count(*) FROM sayso.events WHERE subject_id = ended.id)
    FROM ended JOIN runs USING (policy_name, agent, run_id) WHERE NOT live
$$;

-- Removes actions and runs with all their rows, and puts in the seals that say so. `numbers` is
-- NULL if there is no key to sign with. False, with nothing done, if anything changed meanwhile.
CREATE FUNCTION sayso.remove_spent(
    ids uuid[], versions integer[], cutoff timestamptz, windows jsonb,
    numbers bigint[], signatures text[], replacements json
) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM sayso.lock_seals();
    PERFORM FROM sayso.actions WHERE id = ANY (ids) FOR UPDATE;
    PERFORM FROM sayso.runs WHERE id = ANY (ids) FOR UPDATE;
    IF cardinality(ids) <> (
        SELECT count(*) FROM sayso.spent(ids, cutoff, windows)
        JOIN unnest(ids, versions) AS seen (id, version) USING (id, version)
    ) OR (numbers IS NULL AND EXISTS (SELECT FROM sayso.seals)) THEN
        RETURN false;
    END IF;
    IF numbers IS NOT NULL AND NOT sayso.replace_seals(numbers, signatures, replacements) THEN
        RETURN false;
    END IF;

    DELETE FROM sayso.call_names WHERE action_id = ANY (ids);
    DELETE FROM sayso.claims WHERE subject_id = ANY (ids);
    DELETE FROM sayso.events WHERE subject_id = ANY (ids);
    DELETE FROM sayso.actions WHERE id = ANY (ids);
    DELETE FROM sayso.runs WHERE id = ANY (ids);

    -- Last, since checks wait for these locks, and in count_shares' order.
    PERFORM FROM sayso.limit_totals
    WHERE id IN (SELECT total_id FROM sayso.limit_shares WHERE action_id = ANY (ids))
    ORDER BY policy_name, limit_name, key FOR UPDATE;
    -- A total that no call has looked at lately still includes shares that have left its window.
    WITH freed AS (DELETE FROM sayso.limit_shares WHERE action_id = ANY (ids) RETURNING *)
    UPDATE sayso.limit_totals AS t SET total = total - (
        SELECT coalesce(sum(amount), 0) FROM freed WHERE total_id = t.id AND granted_at > t.horizon
    ) WHERE id IN (SELECT total_id FROM freed);
    RETURN true;
END $$;

-- Removes the totals with no shares among the next `most`. Returns the last id that it looked at.
CREATE FUNCTION sayso.remove_empty_totals(after bigint, most integer) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    page bigint[] := ARRAY(SELECT id FROM sayso.limit_totals WHERE id > after ORDER BY id LIMIT most);
    locked bigint[] := ARRAY(
        SELECT id FROM sayso.limit_totals WHERE id = ANY (page) AND total = 0 FOR UPDATE SKIP LOCKED
    );
BEGIN
    -- A statement of its own, so that it sees every share placed before the locks were taken.
    DELETE FROM sayso.limit_totals AS t
    WHERE id = ANY (locked) AND NOT EXISTS (SELECT FROM sayso.limit_shares WHERE total_id = t.id);
    RETURN page[cardinality(page)];
END $$;
