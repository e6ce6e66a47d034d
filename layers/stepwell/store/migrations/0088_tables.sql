-- A table's columns, size and sample, which a model gets when the table does not fit in its prompt.
ALTER TABLE attachments ADD COLUMN description text;

-- The number of the source's header row, so that an export can repeat the blank rows below it.
ALTER TABLE batches ADD COLUMN header_row integer;
