-- name: queue_gauges
-- One row for every policy, idle ones too. Reads only open actions.
SELECT name, coalesce(pending, 0), coalesce(extract(epoch FROM now() - oldest), 0)::float8,
    coalesce(in_doubt, 0)
FROM (SELECT DISTINCT name FROM sayso.policies) AS known
LEFT JOIN (
    SELECT policy_name AS name,
        count(*) FILTER (WHERE state = 'pending') AS pending,
        min(state_since) FILTER (WHERE state = 'pending') AS oldest,
        count(*) FILTER (WHERE state = 'in_doubt') AS in_doubt
    FROM sayso.actions WHERE state IN ('pending', 'in_doubt') GROUP BY policy_name
) AS waiting USING (name)
ORDER BY name;
