symbols: [BTCUSDT, ETHUSDT]
data.bar: 5min
costs.fee: 0.00075
sizing: {exposure: 0.5, band: 0.3}
brake.max_drawdown: 0.02
universe.min_age: 30d
model: {trees: 9, seed: 4, label_clip: 3, side_window: 3d}
rule: {stop_loss: 0.02, drop_multiple: 3, apex: 3h}
spo.enabled: true
cooldown.losses: 2
strategies:
  threshold: {rule.apex: 2h}
  trend: {rule.stop_loss: 0.1, guard.min_t: 1}
  dip: {exit.kind: triangle, rule.drop_multiple: 1}
  crossing: {rule: {entry: crossover, fast_average: 10min}}
  dips: {rule.entry: dip, data.bar: 1h, model.horizon: 1h}
