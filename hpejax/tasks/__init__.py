"""One package for each method; `hpejax.protocols` says what it holds."""
