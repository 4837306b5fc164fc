-- The hash chain over the events. audit/chain.py explains the columns.
CREATE TABLE sayso.seals (
    first_number bigint NOT NULL,
    number bigint PRIMARY KEY,
    at timestamptz NOT NULL,
    previous text NOT NULL,
    hash text NOT NULL,
    last_event_id bigint NOT NULL,
    event_ids bigint[] NOT NULL,
    event_hashes text[] NOT NULL,
    removed_ids bigint[] NOT NULL,
    removed bigint NOT NULL,
    key_id text NOT NULL,
    signature text NOT NULL,
    salt text NOT NULL
);
CREATE INDEX seals_by_event ON sayso.seals (last_event_id);
CREATE INDEX seals_emptied ON sayso.seals (number) WHERE event_ids = '{}';

-- Whoever writes seals takes turns. No check or decision takes this lock.
CREATE FUNCTION sayso.lock_seals() RETURNS void LANGUAGE sql
RETURN pg_advisory_xact_lock(hashtextextended('sayso seals', 0));

-- Extends the chain. False if another replica was first, or an event has gone since it was read.
CREATE FUNCTION sayso.add_seal(seal json) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    new sayso.seals := json_populate_record(NULL::sayso.seals, seal);
BEGIN
    PERFORM sayso.lock_seals();
    INSERT INTO sayso.seals SELECT new.*
    WHERE new.previous = coalesce((SELECT hash FROM sayso.seals ORDER BY number DESC LIMIT 1), '')
        AND cardinality(new.event_ids)
            = (SELECT count(*) FROM sayso.events WHERE id = ANY (new.event_ids));
    RETURN FOUND;
END $$;

-- Swaps the seals with these numbers for others. False if one no longer has its signature.
CREATE FUNCTION sayso.replace_seals(numbers bigint[], signatures text[], replacements json)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM sayso.lock_seals();
    IF cardinality(numbers) <> (
        SELECT count(*) FROM sayso.seals WHERE number = ANY (numbers) AND signature = ANY (signatures)
    ) THEN
        RETURN false;
    END IF;
    DELETE FROM sayso.seals WHERE number = ANY (numbers);
    INSERT INTO sayso.seals SELECT * FROM json_populate_recordset(NULL::sayso.seals, replacements);
    RETURN true;
END $$;
