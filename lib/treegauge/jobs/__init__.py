"""One module for each job, which reads as the steps of its method."""
