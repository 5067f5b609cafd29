"""One module per job: a source in, result tables out."""
