-- Finding the destinations of deliveries. The look-ups bypass row-level security, because a
-- destination in stepwell.yaml belongs to no tenant.

CREATE OR REPLACE FUNCTION has_destinations() RETURNS boolean
LANGUAGE sql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
    SELECT EXISTS (SELECT FROM destinations WHERE tenant IN (current_tenant(), '*') AND enabled)
$$;

-- Returns the webhooks that want this event, and keeps them from deletion until the commit.
CREATE OR REPLACE FUNCTION destinations_for(p_type text, p_agent text)
RETURNS TABLE (owner text, destination text)
LANGUAGE sql SECURITY DEFINER SET search_path FROM CURRENT AS $$
    SELECT tenant, name FROM destinations
    WHERE tenant IN (current_tenant(), '*') AND enabled AND p_type = ANY (events)
        AND (agents IS NULL OR p_agent = ANY (agents))
        AND (tenants IS NULL OR current_tenant() = ANY (tenants))
    ORDER BY tenant, name FOR KEY SHARE
$$;

-- Locks a delivery. Unlike a row lock, this also makes a job wait for a row that has yet to commit.
CREATE OR REPLACE FUNCTION lock_delivery(p_id text) RETURNS void LANGUAGE sql AS $$
    SELECT pg_advisory_xact_lock(hashtext('stepwell.delivery'), hashtext(p_id))
$$;

-- Returns a destination of stepwell.yaml, and keeps it from deletion until the commit. A rule that
-- a tenant wrote finds only destinations that list the tenant.
CREATE OR REPLACE FUNCTION destination_named(p_name text, p_by_tenant boolean)
RETURNS TABLE (owner text, destination text)
LANGUAGE sql SECURITY DEFINER SET search_path FROM CURRENT AS $$
    SELECT tenant, name FROM destinations
    WHERE tenant = '*' AND name = p_name AND (NOT p_by_tenant OR current_tenant() = ANY (tenants))
    FOR KEY SHARE
$$;
