-- A tool goes on running after its call is given up. These columns let its result be recorded.
ALTER TABLE cut_calls
    ADD made_by id,  -- The run whose worker had the call: this run, or one that it retries.
    ADD claim integer,  -- That worker's claim, if the worker was this run's.
    ADD leased_until timestamptz,  -- Until then, the worker may still bring a result.
    ADD call_id text,
    ADD tool text,
    ADD outcome json,
    ADD done_at timestamptz;

-- A pending item keeps its last run, to go on from, and has a round only if it has had a run.
UPDATE batch_items SET round = NULL WHERE status = 'pending';

-- The facts or passages that a tool's result quotes, so that later turns can leave out deleted ones.
CREATE TABLE quotations (
    tenant text NOT NULL DEFAULT current_tenant(),
    run id NOT NULL REFERENCES runs ON DELETE CASCADE,
    key id NOT NULL,
    note json NOT NULL,
    PRIMARY KEY (run, key)
);
ALTER TABLE quotations ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON quotations USING (tenant = current_tenant());
