-- These functions serve an owner, who may see every tenant, so they bypass row-level security.

-- Returns the first tenant after this name that holds any data. Owners' keys do not count.
CREATE OR REPLACE FUNCTION next_tenant(p_after text) RETURNS text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
    SELECT least(
        (SELECT min(tenant) FROM keys WHERE tenant > p_after AND role <> 'owner'),
        (SELECT min(tenant) FROM definitions WHERE tenant > p_after AND kind <> 'erasure'),
        (SELECT min(tenant) FROM sessions WHERE tenant > p_after),
        (SELECT min(tenant) FROM batches WHERE tenant > p_after),
        (SELECT min(tenant) FROM schedules WHERE tenant > p_after),
        (SELECT min(tenant) FROM destinations WHERE tenant > p_after),
        (SELECT min(tenant) FROM documents WHERE tenant > p_after),
        (SELECT min(tenant) FROM facts WHERE tenant > p_after),
        (SELECT min(tenant) FROM files WHERE tenant > p_after)
    )
$$;

CREATE OR REPLACE FUNCTION list_tenants(p_after text, p_limit integer)
RETURNS TABLE (name text, keys bigint, runs bigint, last_run_at timestamptz)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
    WITH RECURSIVE found (name) AS (
        SELECT next_tenant(p_after)
        UNION ALL SELECT next_tenant(name) FROM found WHERE name IS NOT NULL
    )
    SELECT page.name,
        (SELECT count(*) FROM keys k WHERE tenant = page.name AND role <> 'owner' AND is_live(k)),
        (SELECT count(*) FROM runs WHERE tenant = page.name),
        (SELECT created_at FROM runs WHERE tenant = page.name ORDER BY id DESC LIMIT 1)
    FROM (SELECT name FROM found WHERE name <> '*' LIMIT p_limit) page ORDER BY page.name
$$;

-- Deletes the tenant's definitions, which are otherwise append-only, and returns how many.
CREATE OR REPLACE FUNCTION erase_definitions() RETURNS integer
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    own text := nullif(current_tenant(), '*');
    versions integer;
    latest integer;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('stepwell.definitions'));
    DELETE FROM skill_files WHERE tenant = own;
    DELETE FROM definitions WHERE tenant = own AND kind <> 'erasure';
    GET DIAGNOSTICS versions = ROW_COUNT;
    IF versions > 0 THEN
        -- Workers cache each revision for ever, so a later tenant of this name needs a new one.
        latest := nextval('revisions');
        INSERT INTO definitions (kind, name, version, revision) VALUES ('erasure', '', latest, latest);
    END IF;
    RETURN versions;
END $$;
