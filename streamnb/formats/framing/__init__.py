"""Where records begin and end in a stream, a file or a run of messages, and where to resume."""
