# Written by `pennant train`, on data up to 2024-01-26T00:00:00Z.
symbols:
- SIM.A
plugins:
  agent: pennant.challengers.agent.rule:Agent
strategies:
  threshold:
    enabled: false
  trend:
    enabled: false
  dip:
    enabled: false
  agent:
    capital: 1.0
    data.bar: 1h
    data.stale_after: 2h
    model.horizon: 4h
    model.refit: 1d
    model.window: 5d
    model.min_history: 2d
    model.trees: 3
    rule.entry: agent
    rule.options.file: agent.safetensors
    sizing.band: 0.0
