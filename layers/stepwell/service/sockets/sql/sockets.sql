-- A connection's id is what names the tenant, so these see past row-level security.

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

-- An owner's are in many tenants. The lock makes the count hold until the caller commits.
CREATE OR REPLACE FUNCTION other_subscriptions(p_socket text, p_run text) RETURNS bigint
LANGUAGE sql SECURITY DEFINER SET search_path FROM CURRENT AS $$
    SELECT FROM sockets WHERE id = p_socket FOR NO KEY UPDATE;
    SELECT count(*) FROM subscriptions WHERE socket = p_socket AND run <> p_run;
$$;
