-- The one host that uses this database. Only the tables' owner reads or writes the row.
CREATE TABLE host (
    tenant text PRIMARY KEY DEFAULT '*' CHECK (tenant = '*'),
    kind text CHECK (kind IN ('local', 'deployment')),  -- NULL while no host uses the database.
    id text,
    machine text,  -- A local host's machine, data folder and last heartbeat.
    folder text,
    seen_at timestamptz,
    token_key_secret text,  -- The secret that holds a deployment's token key. It outlives the stack.
    token_key_digest text
);
INSERT INTO host DEFAULT VALUES;
ALTER TABLE host ENABLE ROW LEVEL SECURITY;
