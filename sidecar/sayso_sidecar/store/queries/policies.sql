-- name: save_policy
-- Keeps a policy's text, so that any replica can judge by it later.
INSERT INTO sayso.policies (version, name, text) VALUES ($1, $2, $3)
ON CONFLICT (version) DO UPDATE SET used_at = now();

-- name: read_policy
-- The text of one version.
SELECT text FROM sayso.policies WHERE version = $1;

-- name: tracked_tools
-- A stamp for the tools that have actions, and their names unless the stamp is still $2.
SELECT stamp, CASE WHEN stamp <> $2
    THEN ARRAY(SELECT tool FROM sayso.tracked_tools WHERE policy_name = $1) END
FROM (
    SELECT concat(count(*), '/', sum(id)) AS stamp FROM sayso.tracked_tools WHERE policy_name = $1
) AS current;
