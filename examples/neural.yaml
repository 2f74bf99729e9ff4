# pennant backtest --config examples/neural.yaml --strategy crossing,filtered --start ... --end ...
plugins:
  recurrent: pennant.challengers.neural:Recurrent
  signal_filter: pennant.challengers.neural:SignalFilter
  filtered_crossover: pennant.challengers.neural:FilteredCrossover

strategies:
  filtered:
    capital: 0
    data: {bar: 1h, stale_after: 2h}
    universe: {top: 10}
    model:
      recipe: signal_filter
      options: {fast: 24, slow: 120}
      horizon: 1d
      refit: 1d
      rebuild: 30d
      window: 730d
      min_history: 60d
    rule: {entry: filtered_crossover}
  crossing:  # The same signals, with no filter.
    capital: 0
    data: {bar: 1h, stale_after: 2h}
    universe: {top: 10}
    model: {recipe: signal_filter, options: {fast: 24, slow: 120}}
    rule: {entry: filtered_crossover, options: {entries: false, exits: false}}
