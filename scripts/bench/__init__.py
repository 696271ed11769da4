"""The benchmark behind scripts/benchmark. It shares no code with firn, which it judges."""
