-- No release calls this routine. Keys are looked up by use_credential.
DROP FUNCTION IF EXISTS find_key(bytea);
