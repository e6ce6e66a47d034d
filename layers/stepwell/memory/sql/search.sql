-- Row-level security would keep Postgres from using the full-text index, so search_passages
-- bypasses it and filters by tenant itself. The other routines here have its rights only when it
-- calls them.

CREATE OR REPLACE FUNCTION readable_tenants() RETURNS text[] LANGUAGE sql STABLE AS $$
    SELECT array_remove(ARRAY[current_tenant()], '*') || '*'::text
$$;

CREATE OR REPLACE FUNCTION nearest_in_graph(
    p_shelves text[], p_model text, p_vector halfvec, p_limit integer
) RETURNS bigint[] LANGUAGE plpgsql SET enable_sort = off AS $$
DECLARE
    v_dimensions integer := vector_dims(p_vector);
    v_found bigint[];
BEGIN
    PERFORM set_config('hnsw.ef_search', '200', true),
            set_config('hnsw.iterative_scan', 'relaxed_order', true);
    EXECUTE format(
        'SELECT ARRAY(SELECT passage FROM passage_vectors
                      WHERE %s AND tenant = ANY($1) AND shelf = ANY($2)
                      ORDER BY %s <=> %s LIMIT $4)',
        graph_rows(p_model, v_dimensions),
        graph_key('embedding', v_dimensions), graph_key('$3', v_dimensions)
    ) INTO v_found USING readable_tenants(), p_shelves, p_vector, p_limit;
    RETURN v_found;
END $$;

-- Returns the nearest passages. Vectors outside the graph are compared exactly, and so are those in
-- it if the graph returns too few. Bitmap scans are off because a shelf's rows are spread one to a
-- page, where a bitmap saves no reads and costs more than computing the distances.
CREATE OR REPLACE FUNCTION nearest_passages(
    p_shelves text[], p_model text, p_vector halfvec, p_limit integer
) RETURNS bigint[] LANGUAGE plpgsql STRICT SET enable_bitmapscan = off AS $$
DECLARE
    v_tenants text[] := readable_tenants();
    v_dimensions integer := vector_dims(p_vector);
    v_found bigint[] := '{}';
    v_too_few boolean := false;
BEGIN
    IF EXISTS (
        SELECT FROM unnest(v_tenants) reader, unnest(p_shelves) wanted, LATERAL (
            SELECT FROM passage_vectors
            WHERE (shelf, tenant, model) = (wanted, reader, p_model) AND graphed LIMIT 1
        ) one
    ) THEN
        v_found := nearest_in_graph(p_shelves, p_model, p_vector, p_limit);
        v_too_few := cardinality(v_found) < p_limit;
    END IF;
    -- Only equalities reach the index's later columns. With OR or ANY, a large shelf is read whole.
    RETURN v_found || ARRAY(
        SELECT passage FROM unnest(v_tenants) reader, unnest(p_shelves) wanted, LATERAL (
            SELECT passage, embedding FROM passage_vectors
            WHERE (shelf, tenant, model) = (wanted, reader, p_model) AND graphed IS NULL
            UNION ALL
            SELECT passage, embedding FROM passage_vectors
            WHERE (shelf, tenant, model) = (wanted, reader, p_model) AND NOT graphed
            UNION ALL
            SELECT passage, embedding FROM passage_vectors
            WHERE (shelf, tenant, model) = (wanted, reader, p_model) AND graphed AND v_too_few
            OFFSET 0
        ) listed
        WHERE vector_dims(embedding) = v_dimensions
        ORDER BY embedding <=> p_vector, passage DESC LIMIT p_limit
    );
END $$;

-- Returns up to p_limit passages from each shelf that have all of these terms.
CREATE OR REPLACE FUNCTION passages_with(p_shelves text[], p_terms text[], p_limit integer)
RETURNS SETOF bigint LANGUAGE sql STABLE AS $$
    SELECT found.id FROM unnest(readable_tenants()) reader, unnest(p_shelves) wanted, LATERAL (
        SELECT id FROM passages
        WHERE term_keys(tenant, shelf, terms) @> term_keys(reader, wanted, p_terms)
        LIMIT p_limit
    ) found
$$;

-- Returns the best passages by keywords and the best by vector, each with both scores. `overlap` is
-- the share of the query's weight that a passage has, where a term's weight is its emphasis times
-- its BM25 rarity. Counting stops at 150 passages for a term and 1,000 in all, so the cost does not
-- grow with the size of a shelf.
CREATE OR REPLACE FUNCTION search_passages(
    p_shelves text[], p_terms text[], p_emphases float8[], p_model text, p_vector halfvec,
    p_limit integer
) RETURNS TABLE (
    id bigint, shelf text, text text, length integer, overlap float8, similarity float8
) LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    v_nearest bigint[] := nearest_passages(p_shelves, p_model, p_vector, p_limit);
BEGIN
    RETURN QUERY
    WITH shelved AS MATERIALIZED (
        SELECT greatest(count(*), 100) AS size FROM (
            SELECT FROM unnest(readable_tenants()) reader, unnest(p_shelves) wanted, LATERAL (
                SELECT FROM passage_vectors v WHERE (v.shelf, v.tenant) = (wanted, reader) LIMIT 1000
            ) held LIMIT 1000
        ) counted
    ), postings AS MATERIALIZED (
        SELECT term, emphasis, ARRAY(SELECT * FROM passages_with(p_shelves, ARRAY[term], 150)) AS ids
        FROM unnest(p_terms, p_emphases) asked (term, emphasis)
    ), weighed AS MATERIALIZED (
        SELECT term, ids, emphasis * ln(
            1 + (greatest(size - holders, 0) + 0.5) / (holders + 0.5)
        )::float8 AS weight
        FROM postings, shelved, greatest(cardinality(ids), 1) holders
    ), candidates (id) AS (
        (SELECT holder FROM weighed, unnest(ids) holder
         GROUP BY holder ORDER BY sum(weight) DESC, holder DESC LIMIT p_limit)
        UNION  -- Common terms' postings were cut short, and may have lost those that have them all.
        SELECT holder FROM (
            SELECT array_agg(term) AS terms FROM weighed WHERE ids <> '{}'
            HAVING max(cardinality(ids)) >= 150
        ) known, passages_with(p_shelves, known.terms, p_limit) holder
        UNION SELECT unnest(v_nearest)
    )
    SELECT p.id, p.shelf, p.text, cardinality(p.terms),
        coalesce((SELECT sum(weight) FILTER (WHERE term = ANY(p.terms)) / sum(weight) FROM weighed), 0),
        (SELECT 1 - (embedding <=> p_vector) FROM passage_vectors
         WHERE passage = p.id AND model = p_model AND vector_dims(embedding) = vector_dims(p_vector))
    FROM passages p
    WHERE p.id = ANY(ARRAY(SELECT c.id FROM candidates c))
        AND p.tenant = ANY(readable_tenants()) AND p.shelf = ANY(p_shelves);
END $$;
