-- The user whom a signal is about, if its sender named one.
ALTER TABLE signals ADD user_id text;
CREATE INDEX ON signals (tenant, user_id) WHERE user_id IS NOT NULL;

-- A short value could be guessed from its digest, so the digest is encrypted with the outcome.
ALTER TABLE signals ALTER digest DROP NOT NULL;

-- Retention deletes the oldest first.
CREATE INDEX ON forgotten_facts (forgotten_at);
