"""Times perfpipe beside its peers. `scripts/bench` runs it."""
