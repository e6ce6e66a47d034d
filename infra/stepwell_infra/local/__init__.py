"""The local host, which runs every function on one machine and stands in for AWS's services."""
