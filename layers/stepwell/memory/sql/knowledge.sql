-- Emits a tool's event, unless its call has been closed meanwhile. This keeps `run.finished` the
-- last event of a run.
CREATE OR REPLACE FUNCTION emit_for_call(p_run text, p_key text, p_type text, p_data json)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM runs WHERE id = p_run FOR NO KEY UPDATE;
    PERFORM emit(p_run, p_type, p_data) FROM calls
    WHERE run = p_run AND key = p_key AND state = 'claimed';
END $$;
