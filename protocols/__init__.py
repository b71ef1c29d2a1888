"""Wire formats: messages in, messages out. Nothing here owns a socket or a task."""
