"""One typed object per job: the source of its keywords, options, TOML keys and help."""
