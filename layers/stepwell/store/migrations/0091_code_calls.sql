-- A tool of an agent's `code` is in no catalog, so its call holds its `spec`. `data` is what the
-- code needs besides the text of the result, and is journaled with it.
ALTER TABLE calls ADD COLUMN spec json, ADD COLUMN data json;
