-- Runs that exist already began with no default dollar limit, and go on without one.
ALTER TABLE runs
    ADD has_default_limit boolean NOT NULL DEFAULT false,
    ADD agent_usage jsonb NOT NULL DEFAULT '{}';  -- See stepwell/limits/usage.py.
ALTER TABLE runs ALTER has_default_limit SET DEFAULT true;

-- The dollar limit of each member agent that a call works for, by the agent's name.
ALTER TABLE calls ADD member_limits jsonb;

-- A tenant's runs that name no user count together as one user. Their dollars are a part of the
-- tenant's own row of `spending`, and their requests have a row of `rates` beside the tenant's.
ALTER TABLE spending ADD anonymous_usd double precision NOT NULL DEFAULT 0;
ALTER TABLE rates
    ADD anonymous boolean NOT NULL DEFAULT false,
    DROP CONSTRAINT rates_pkey,
    ADD PRIMARY KEY (tenant, user_id, anonymous);
