# pennant backtest --config examples/config.yaml --strategy rsi,surge,boosted --start ... --end ...
plugins:
  rsi: rsi.py:Rsi
  volume_surge: volume_surge.py:VolumeSurge
  boosted: boosted.py:Boosted  # Needs lightgbm.

strategies:
  trend: {capital: 0}  # The built-in strategies make room in the portfolio.
  dip: {capital: 0}
  rsi:
    capital: 0.5
    data.bar: 15min
    rule: {entry: rsi, options: {period: 14}}
    exit: {kind: lines, options: {stop_loss: 0.05}}
  surge:
    like: threshold
    capital: 0.25
    model.features: [volume_surge]
  boosted:
    like: threshold
    capital: 0.25
    model: {recipe: boosted, options: {trees: 40}}

# pennant tune --config examples/config.yaml --strategy rsi --start ... --end ...
tune:
  ranges:
    rule.options.period: [5, 30]
    rule.options.buy_below: [20.0, 45.0]
