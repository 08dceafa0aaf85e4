"""What happened: the request log, usage totals and merge probes."""
