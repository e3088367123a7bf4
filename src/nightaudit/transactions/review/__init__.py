"""Turn scores into work for reviewers: rules, suppression, cases and the queue."""
