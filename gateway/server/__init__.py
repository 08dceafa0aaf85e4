"""What `serve` does: prepare the database, listen, run the processes, and stop them well."""
