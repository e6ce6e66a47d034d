-- These functions bypass row-level security, because a connection's tenant is not known until its
-- row has been read.

CREATE OR REPLACE FUNCTION find_socket(p_id text) RETURNS TABLE (caller json, seal bytea)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
    SELECT caller, seal FROM sockets WHERE id = p_id
$$;

CREATE OR REPLACE FUNCTION forget_socket(p_id text) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path FROM CURRENT AS $$
    DELETE FROM sockets WHERE id = p_id
$$;

-- No connection lasts over two hours.
CREATE OR REPLACE FUNCTION sweep_sockets() RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path FROM CURRENT AS $$
    DELETE FROM sockets WHERE id IN (
        SELECT id FROM sockets WHERE created_at < now() - interval '125 minutes'
        LIMIT 100 FOR UPDATE SKIP LOCKED
    )
$$;

-- Counts a socket's other subscriptions, which for an owner may be in many tenants. The lock keeps
-- the count true until the caller commits.
CREATE OR REPLACE FUNCTION other_subscriptions(p_socket text, p_run text) RETURNS bigint
LANGUAGE sql SECURITY DEFINER SET search_path FROM CURRENT AS $$
    SELECT FROM sockets WHERE id = p_socket FOR NO KEY UPDATE;
    SELECT count(*) FROM subscriptions WHERE socket = p_socket AND run <> p_run;
$$;
