data: {bar: 5min}
model: {recipe: volatility, window: 2d, refit: 6h, rebuild: 1d}
rule: {drop_multiple: 5}
guard: {enabled: false}
compute: {workers: 1}
tune:
  trials: 3
  intervals: 2
  min_trades: 2
  ranges:
    rule.up_multiple: [0.1, 0.3]
