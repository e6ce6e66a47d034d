-- Routines for retries and forks. `cut_calls` remembers the calls that a run's end cut short.

-- Records a call that was cut short. Returns whether it may have taken effect, in this run or in
-- one that this run retries.
CREATE OR REPLACE FUNCTION note_cut_call(c calls) RETURNS boolean LANGUAGE sql AS $$
    INSERT INTO cut_calls AS known (
        run, key, fingerprint, call_id, tool, made_by, claim, leased_until, begun, verdict
    ) VALUES (
        c.run, c.key, c.fingerprint, c.id, c.tool,
        CASE WHEN c.state = 'claimed' THEN c.run END,
        CASE WHEN c.state = 'claimed' THEN c.claim END,
        CASE WHEN c.state = 'claimed' THEN c.leased_until END,
        c.attempts > 0 OR c.paused IS NOT NULL OR EXISTS (
            SELECT FROM decisions WHERE run = c.run AND key = c.key AND kind = 'unknown_outcome'
        ),
        -- Choose the verdict that a retry may reuse. An answer or a timer belongs to a paused call,
        -- which a retry does not resume. Neither may pass for an approval, which newer definitions
        -- may ask for.
        CASE WHEN c.by_client OR c.verdict ->> 'status' <> 'approved' AND c.paused IS NULL
            THEN c.verdict
        WHEN EXISTS (
            SELECT FROM decisions WHERE run = c.run AND key = c.key
                AND kind IN ('approval', 'unknown_outcome') AND status = 'approved'
        ) AND c.verdict IS NOT NULL THEN json_build_object(
            'kind', 'approval', 'status', 'approved', 'arguments', c.verdict -> 'arguments'
        ) END
    )
    ON CONFLICT (run, key) DO UPDATE SET
        fingerprint = excluded.fingerprint,
        begun = excluded.begun OR known.fingerprint = excluded.fingerprint AND known.begun,
        verdict = coalesce(
            excluded.verdict, CASE known.fingerprint WHEN excluded.fingerprint THEN known.verdict END
        ),
        call_id = excluded.call_id,
        tool = excluded.tool,
        made_by = coalesce(
            excluded.made_by, CASE known.fingerprint WHEN excluded.fingerprint THEN known.made_by END
        ),
        claim = excluded.claim,
        leased_until = excluded.leased_until,
        inherited = false
    RETURNING begun
$$;

-- Counts one attempt for a call that the retried run had begun, as if its worker had died.
CREATE OR REPLACE FUNCTION inherit_attempt(p_run text, p_key text) RETURNS void LANGUAGE sql AS $$
    UPDATE calls c SET attempts = 1, verdict = cut.verdict FROM cut_calls cut
    WHERE (c.run, c.key, c.claim) = (p_run, p_key, 0)
        AND (cut.run, cut.key, cut.fingerprint) = (c.run, c.key, c.fingerprint) AND cut.begun
$$;

-- Handles a retry's call whose tool was still running when the source run ended. Returns true while
-- that tool may yet return. Once it has returned, its result becomes this call's.
CREATE OR REPLACE FUNCTION awaits_late_result(p_run text, p_key text)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    original cut_calls;
BEGIN
    SELECT made.* INTO original FROM calls c
    JOIN cut_calls cut USING (run, key, fingerprint)
    JOIN cut_calls made ON (made.run, made.key) = (cut.made_by, cut.key)
    WHERE (c.run, c.key, c.claim, c.state) = (p_run, p_key, 0, 'ready');
    IF original.outcome IS NULL THEN
        RETURN coalesce(original.leased_until > now(), false);
    END IF;
    UPDATE calls SET data = original.outcome -> 'data' WHERE run = p_run AND key = p_key;
    PERFORM record_outcome(
        p_run, p_key, original.outcome ->> 'content', (original.outcome ->> 'is_error')::boolean
    );
    INSERT INTO results (run, key, content)
    SELECT p_run, key, content FROM results WHERE run = original.run AND key = p_key;
    RETURN false;
END $$;

-- Emits the events of the journal entries that were copied from the source run.
CREATE OR REPLACE FUNCTION tell_recap(p_run text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM emit(p_run, event ->> 0, event -> 1)
    FROM json_array_elements((SELECT recap FROM runs WHERE id = p_run)) AS event;
    UPDATE runs SET recap = NULL WHERE id = p_run;
END $$;
