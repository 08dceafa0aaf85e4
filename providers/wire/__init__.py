"""The four protocols as pure functions over bytes and JSON: no Django, no sockets, no clock that matters."""
