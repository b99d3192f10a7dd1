"""The workloads in other tools. Each module's `prepare(case)` gives a call with no arguments."""
