-- The idempotency keys of deleted runs and batches, so that a redelivery starts nothing. A row is
-- one digest of the key and its owner together. It has no user, id or time, so the rows of one
-- user can't be found or told from another's.
CREATE TABLE used_keys (
    tenant text NOT NULL DEFAULT current_tenant(),
    digest bytea PRIMARY KEY
);
CREATE INDEX ON used_keys (tenant);
ALTER TABLE used_keys ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON used_keys USING (tenant = current_tenant());

-- A run's key is its user's, and a batch's is its tenant's. A trigger's key is the deployment's.
CREATE FUNCTION key_digest(p_table text, p_tenant text, p_user text, p_key text)
RETURNS bytea LANGUAGE sql STABLE
RETURN sha256(convert_to(CASE
    WHEN p_table = 'batches' THEN json_build_array(p_table, p_tenant, p_key)
    WHEN source_of(p_key) IS NULL THEN json_build_array(p_table, p_tenant, p_user, p_key)
    ELSE json_build_array(p_table, p_key)
END::text, 'UTF8'));

CREATE FUNCTION keep_used_key() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    INSERT INTO used_keys (tenant, digest)
    VALUES (OLD.tenant, key_digest(TG_TABLE_NAME, OLD.tenant, OLD.user_id, OLD.idempotency_key))
    ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;

-- This runs after the insert, which has waited for any deletion of a row with the same key.
CREATE FUNCTION refuse_used_key() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM FROM used_keys
    WHERE digest = key_digest(TG_TABLE_NAME, NEW.tenant, NEW.user_id, NEW.idempotency_key);
    IF FOUND THEN
        RAISE unique_violation USING MESSAGE = 'this key has been used', TABLE = 'used_keys';
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER key_is_kept AFTER DELETE ON runs FOR EACH ROW
    WHEN (OLD.idempotency_key IS NOT NULL AND OLD.chore_of IS NULL)
    EXECUTE FUNCTION keep_used_key();
CREATE TRIGGER key_is_unused AFTER INSERT ON runs FOR EACH ROW
    WHEN (NEW.idempotency_key IS NOT NULL) EXECUTE FUNCTION refuse_used_key();
CREATE TRIGGER key_is_kept AFTER DELETE ON batches FOR EACH ROW
    WHEN (OLD.idempotency_key IS NOT NULL) EXECUTE FUNCTION keep_used_key();
CREATE TRIGGER key_is_unused AFTER INSERT ON batches FOR EACH ROW
    WHEN (NEW.idempotency_key IS NOT NULL) EXECUTE FUNCTION refuse_used_key();
