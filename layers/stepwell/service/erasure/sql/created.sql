-- Deletes versions of the tools that a user's runs created, and returns how many. Outside of
-- erasure, definitions are append-only.
CREATE OR REPLACE FUNCTION erase_created_tools(p_user text, p_limit integer) RETURNS integer
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    own text := current_tenant();
    names text[];
    latest integer;
BEGIN
    IF NOT EXISTS (SELECT FROM definitions WHERE tenant = own AND user_id = p_user) THEN
        RETURN 0;
    END IF;
    PERFORM pg_advisory_xact_lock(hashtext('stepwell.definitions'));
    WITH erased AS (
        DELETE FROM definitions WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM definitions WHERE tenant = own AND user_id = p_user LIMIT p_limit
        )) RETURNING name
    )
    SELECT coalesce(array_agg(name), '{}') INTO names FROM erased;

    -- If nobody else wrote a version of a tool, remove every record of its name too.
    WITH gone AS (
        SELECT unnest(names) AS name EXCEPT
        SELECT name FROM definitions WHERE tenant = own AND kind = 'tool' AND body IS NOT NULL
    ), removals AS (
        DELETE FROM definitions
        WHERE tenant = own AND kind = 'tool' AND name IN (SELECT name FROM gone)
    )
    DELETE FROM tool_usage WHERE tenant = own AND tool IN (SELECT name FROM gone);
    -- Vectors record no author, so all are deleted. They are recomputed.
    DELETE FROM tool_vectors WHERE tenant = own;

    -- Workers cache each revision for ever, so new runs need a new revision.
    latest := nextval('revisions');
    INSERT INTO definitions (kind, name, version, revision) VALUES ('erasure', '', latest, latest);
    RETURN cardinality(names);
END $$;
