-- `attachments` holds every file that a tool makes, and lends its files to the session's workspace.
ALTER TABLE attachments
    ADD call_key text,  -- The key of the call that made the file.
    ADD claim integer,  -- Set until that attempt at the call is settled. The file is hidden meanwhile.
    ADD path text COLLATE "C",  -- Its name in the workspace, if it was put there.
    ADD removed boolean NOT NULL DEFAULT false,  -- That path has been deleted or overwritten.
    ADD sha256 text,
    ADD for_tools boolean NOT NULL DEFAULT false,  -- No model can be shown it.
    ADD created_at timestamptz;  -- Older rows have none, and no path either.
ALTER TABLE attachments ALTER created_at SET DEFAULT now();

-- The files that were made by the calls that a retry or a fork copied from its source.
ALTER TABLE runs ADD copied_files text[] NOT NULL DEFAULT '{}';
