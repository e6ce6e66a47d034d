-- Returns the pending OAuth login that has this state, and uses the state up. A provider's redirect
-- carries no API key, so the tenant is unknown and this bypasses row-level security.

CREATE OR REPLACE FUNCTION take_login(p_state bytea)
RETURNS TABLE (tenant text, id text, source text, user_id text, sealed bytea)
LANGUAGE sql SECURITY DEFINER SET search_path FROM CURRENT AS $$
    UPDATE logins l SET state = NULL WHERE l.state = p_state AND l.expires_at > now()
    RETURNING l.tenant, l.id, l.source, l.user_id, l.sealed
$$;
