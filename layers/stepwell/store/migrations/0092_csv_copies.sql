-- A ZIP archive of a table's sheets as CSV files, for the built-in tools that read only text.
ALTER TABLE attachments ADD COLUMN csv_copies bytea;
