-- Returns the tenants that have their own prompts. A deploy checks all of them, so this bypasses
-- row-level security. It reveals only the tenants' names.
CREATE OR REPLACE FUNCTION tenants_with_prompts() RETURNS SETOF text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
    SELECT DISTINCT tenant FROM definitions WHERE kind = 'prompt' AND tenant <> '*' ORDER BY tenant
$$;
