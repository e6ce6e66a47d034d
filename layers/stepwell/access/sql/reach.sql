-- Whether a caller that is limited to these agents may see the run.
CREATE OR REPLACE FUNCTION within_reach(r runs, p_agents text[]) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT coalesce(r.agents <@ p_agents, false)
        OR coalesce(ARRAY[r.agent, coalesce(r.handed_to, r.agent)] <@ p_agents, false)
$$;

-- Whether such a caller may use the session. Runs share their session's history and files, so the
-- caller must be allowed to see every run in it.
CREATE OR REPLACE FUNCTION session_within_reach(p_user text, p_session text, p_agents text[])
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT NOT EXISTS (
        SELECT FROM runs r
        WHERE user_id = p_user AND session = p_session AND NOT within_reach(r, p_agents)
    )
$$;
