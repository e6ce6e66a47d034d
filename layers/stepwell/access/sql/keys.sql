-- The tenant is not known until its key is found, and an owner may act in every tenant. These
-- routines therefore bypass row-level security.

CREATE OR REPLACE FUNCTION is_live(k keys) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT k.revoked_at IS NULL AND coalesce(k.expires_at > now(), true)
$$;

-- Records that a key was used. It writes at most once a minute, and never waits for a lock.
CREATE OR REPLACE FUNCTION note_use(p_key text) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path FROM CURRENT AS $$
    UPDATE keys SET last_used_at = now() WHERE id = (
        SELECT id FROM keys
        WHERE id = p_key AND coalesce(last_used_at < now() - interval '1 minute', true)
        FOR NO KEY UPDATE SKIP LOCKED
    )
$$;

-- Returns the live key or token that has this digest or this id.
CREATE OR REPLACE FUNCTION use_credential(p_digest bytea, p_id text)
RETURNS TABLE (id text, kind text, tenant text, role text, user_id text, agents text[],
               context json, expires_at timestamptz, seal bytea)
LANGUAGE sql SECURITY DEFINER SET search_path FROM CURRENT AS $$
    SELECT k.id, 'key', k.tenant, k.role, k.user_id, k.agents, k.context, k.expires_at, NULL::bytea
    FROM keys k, note_use(CASE WHEN is_live(k) THEN k.id END)
    WHERE (k.digest = p_digest OR k.id = p_id) AND is_live(k)
    UNION ALL
    SELECT t.id, 'token', t.tenant, t.role, t.user_id, t.agents, t.context,
        least(t.expires_at, k.expires_at), t.seal
    FROM browser_tokens t LEFT JOIN keys k ON k.id = t.key
    WHERE (t.digest = p_digest OR t.id = p_id) AND t.expires_at > now() AND is_live(k)
$$;

-- Like `use_credential`, with a key's name and groups. A token has neither.
CREATE OR REPLACE FUNCTION identify_credential(p_digest bytea, p_id text)
RETURNS TABLE (id text, kind text, tenant text, role text, user_id text, agents text[],
               context json, expires_at timestamptz, seal bytea, name text, groups text[])
LANGUAGE sql SECURITY DEFINER SET search_path FROM CURRENT AS $$
    SELECT c.*, coalesce(k.name, ''), coalesce(k.groups, '{}')
    FROM use_credential(p_digest, p_id) c LEFT JOIN keys k ON k.id = c.id::id
$$;

-- Like `identify_credential`, with the staff whom the key or token stands for.
CREATE OR REPLACE FUNCTION identify_caller(p_digest bytea, p_id text)
RETURNS TABLE (id text, kind text, tenant text, role text, user_id text, agents text[],
               context json, expires_at timestamptz, seal bytea, name text, groups text[],
               stands_for text[])
LANGUAGE sql SECURITY DEFINER SET search_path FROM CURRENT AS $$
    SELECT c.*, coalesce(k.stands_for, t.stands_for, '{}')
    FROM identify_credential(p_digest, p_id) c
    LEFT JOIN keys k ON k.id = c.id::id LEFT JOIN browser_tokens t ON t.id = c.id::id
$$;

CREATE OR REPLACE FUNCTION has_owner_key() RETURNS boolean
LANGUAGE sql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
    SELECT EXISTS (SELECT FROM keys k WHERE role = 'owner' AND is_live(k))
$$;

CREATE OR REPLACE FUNCTION tenant_of(p_id text) RETURNS text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
    SELECT tenant FROM runs WHERE id = p_id UNION ALL SELECT tenant FROM keys WHERE id = p_id
    UNION ALL SELECT tenant FROM batches WHERE id = p_id
$$;
