-- Each embedding model has an HNSW index, its graph, which holds the vectors of large shelves alone.
-- A model's dimensions are known only once it has answered, and the app's role may not make indexes.

-- HNSW takes 4,000 dimensions at most. The first 4,000 find candidates, and all of them rank.
CREATE OR REPLACE FUNCTION graph_key(p_vector text, p_dimensions integer) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('subvector(%s, 1, %2$s)::halfvec(%2$s)', p_vector, least(p_dimensions, 4000))
$$;

CREATE OR REPLACE FUNCTION graph_rows(p_model text, p_dimensions integer) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('graphed AND model = %L AND vector_dims(embedding) = %s', p_model, p_dimensions)
$$;

CREATE OR REPLACE FUNCTION make_graph(p_model text, p_dimensions integer) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET lock_timeout = '2s' AS $$
DECLARE
    v_name text := format('graph_%s_%s', p_model, p_dimensions);
BEGIN
    IF to_regclass(quote_ident(v_name)) IS NULL THEN
        PERFORM pg_advisory_xact_lock(hashtext('stepwell.graphs'));
        EXECUTE format(
            'CREATE INDEX IF NOT EXISTS %I ON passage_vectors USING hnsw ((%s) halfvec_cosine_ops)
             WITH (ef_construction = 100) WHERE %s',
            v_name, graph_key('embedding', p_dimensions), graph_rows(p_model, p_dimensions)
        );
    END IF;
END $$;

CREATE OR REPLACE FUNCTION drop_empty_graphs(p_current_model text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET lock_timeout = '2s' AS $$
DECLARE
    v_graph record;
BEGIN
    FOR v_graph IN
        SELECT relname AS name, split_part(relname, '_', 2) AS model
        FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
        WHERE indrelid = 'passage_vectors'::regclass AND starts_with(relname, 'graph_')
    LOOP
        CONTINUE WHEN v_graph.model = p_current_model;
        CONTINUE WHEN EXISTS (SELECT FROM passage_vectors WHERE model = v_graph.model AND graphed);
        EXECUTE format('DROP INDEX IF EXISTS %I', v_graph.name);
    END LOOP;
END $$;

-- Returns the tenants that have passages to index. It ends every lease, because a deploy may have
-- fixed the failure that a job is waiting to retry.
CREATE OR REPLACE FUNCTION restart_indexing(p_model text) RETURNS SETOF text
LANGUAGE sql SECURITY DEFINER SET search_path FROM CURRENT AS $$
    DELETE FROM indexing_leases;
    SELECT DISTINCT tenant FROM passage_vectors
    WHERE model <> p_model OR (graphed IS NULL AND embedding IS NOT NULL)
$$;
