"""Files, data and processes for the whole-program tests. Shares no code with firn."""
