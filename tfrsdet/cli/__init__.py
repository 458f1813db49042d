"""One thin module a command. Each imports its work only when it runs, so that help is instant."""
