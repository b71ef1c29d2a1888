"""Several nodes as one server, through Redis or Valkey. A call never waits for it to answer."""
