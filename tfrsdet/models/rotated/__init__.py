"""The oriented-box detector: its network, assignment and losses."""
