-- What the model calls in flight have probably used, which is charged if their step is cut off.
-- It is NULL for a step of an earlier release, which is charged all that it had reserved.
ALTER TABLE runs ADD COLUMN estimated_usd double precision;
