-- The staff who may not approve the calls of runs that a key, a token or a schedule starts.

-- For an end user's key or token, the staff who made it. For a staff key, the keys that it replaced.
ALTER TABLE keys ADD stands_for text[] NOT NULL DEFAULT '{}';
ALTER TABLE browser_tokens ADD stands_for text[] NOT NULL DEFAULT '{}';
ALTER TABLE schedules ADD authors text[] NOT NULL DEFAULT '{}';

WITH RECURSIVE lineage (key, earlier) AS (
    SELECT id::text, id::text FROM keys
    UNION ALL SELECT key, keys.id::text FROM lineage JOIN keys ON keys.replaced_by = earlier
), staff AS (
    SELECT key, earlier AS id FROM lineage JOIN keys ON keys.id = key
    WHERE user_id IS NULL AND earlier <> key
    UNION
    SELECT key, actor FROM lineage JOIN keys ON keys.id = key
    JOIN audit ON subject = earlier AND action = 'key.created'
    WHERE keys.user_id IS NOT NULL AND actor IS NOT NULL
)
UPDATE keys SET stands_for = found.ids
FROM (SELECT key, array_agg(id) AS ids FROM staff GROUP BY key) AS found WHERE keys.id = found.key;

UPDATE browser_tokens t
SET stands_for = CASE WHEN k.user_id IS NULL THEN k.stands_for || k.id::text ELSE k.stands_for END
FROM keys k WHERE k.id = t.key;

UPDATE schedules s SET authors = saved.actors FROM (
    SELECT tenant, subject, array_agg(DISTINCT actor) AS actors FROM audit
    WHERE action = 'schedule.saved' AND actor IS NOT NULL GROUP BY tenant, subject
) AS saved WHERE (s.tenant, s.name) = (saved.tenant, saved.subject);
