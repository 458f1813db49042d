"""Finding, parsing and safely writing files."""
