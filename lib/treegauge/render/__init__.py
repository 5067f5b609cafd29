"""What people see of a run, drawn from its result tables alone."""
