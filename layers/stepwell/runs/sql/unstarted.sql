-- Returns false if the claim has lapsed or the run has ended. The run is locked first, so a
-- cancellation either sees the new count or makes this return false.
CREATE OR REPLACE FUNCTION set_call_attempts(
    p_run text, p_key text, p_claim integer, p_attempts integer
) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM runs WHERE id = p_run AND finished_at IS NULL FOR NO KEY UPDATE;
    IF FOUND THEN
        UPDATE calls SET attempts = p_attempts
        WHERE run = p_run AND key = p_key AND claim = p_claim AND state = 'claimed';
    END IF;
    RETURN FOUND;
END $$;
