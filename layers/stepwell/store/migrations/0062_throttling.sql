-- How long the run's latest deferrals in a row have waited for a throttled model.
ALTER TABLE runs ADD throttled_seconds float NOT NULL DEFAULT 0;
