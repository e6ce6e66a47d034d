-- A deploy concerns every tenant, so this sees past row-level security. It returns names alone.
CREATE OR REPLACE FUNCTION tenants_with_prompts() RETURNS SETOF text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
    SELECT DISTINCT tenant FROM definitions WHERE kind = 'prompt' AND tenant <> '*' ORDER BY tenant
$$;
