-- The tools that an MCP server listed and Stepwell can't use, each with the reason.
ALTER TABLE tool_lists ADD left_out json NOT NULL DEFAULT '[]';
