"""One request, with no socket: resolve, admit, run, write out, account."""
