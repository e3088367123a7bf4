"""FraudDetector and its components. Nothing here imports the ledger, a run or the engine."""
