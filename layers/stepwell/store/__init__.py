"""Access to Postgres: connections, migrations, versioned definitions and the audit log."""
