"""What a case runs, behind the `Workload` protocol."""
