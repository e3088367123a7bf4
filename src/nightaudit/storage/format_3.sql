-- From format 2 to 3. Detectors of earlier formats are outdated: see MIN_RUNNABLE_FORMAT in bundles.py.

-- NULL for alerts of earlier formats, and for those of a model that is not calibrated.
ALTER TABLE alerts ADD COLUMN probability REAL;
ALTER TABLE alerts ADD COLUMN expected_loss REAL;

-- Set if the run's threshold applied to the expected loss, and not to the score.
ALTER TABLE nights ADD COLUMN is_cost_threshold INTEGER NOT NULL DEFAULT 0;
