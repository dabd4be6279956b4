"""Internal. Answering the events that a client sends: one module for each client, and what they share."""
