-- The agents that have handed the session off. Their `approve` holds for its later turns.
ALTER TABLE sessions ADD handed_by text[] NOT NULL DEFAULT '{}';

UPDATE sessions s SET handed_by = handed.agents
FROM (
    SELECT r.tenant, r.user_id, r.session, array_agg(DISTINCT front.agent) AS agents
    FROM runs r, LATERAL (
        SELECT r.agent
        UNION SELECT e.data ->> 'by' FROM events e WHERE e.run = r.id AND e.type = 'agent.started'
    ) front (agent)
    WHERE r.handed_to IS NOT NULL AND front.agent IS NOT NULL
    GROUP BY r.tenant, r.user_id, r.session
) handed
WHERE (s.tenant, s.user_id, s.id) = (handed.tenant, handed.user_id, handed.session);

-- The request came from an end user, and not from staff or a trigger.
ALTER TABLE runs ADD by_end_user boolean NOT NULL DEFAULT false;
