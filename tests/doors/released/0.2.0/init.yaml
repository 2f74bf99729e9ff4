# Pennant's settings. Your own file needs only the keys that you change.
# Returns and costs are fractions (0.01 is 1%). Durations read 2s, 30min, 1h, 7d.

# Coins to trade. Empty: all that are stored, or BTC, ETH, SOL, XRP and BNB when live.
symbols: []

# Named strategies. Each has its share of the portfolio's capital, and any of the settings from
# data to gates that differ from those below. enabled: false keeps one from running live. dip pays
# a costs.slippage of at least 0.001, unless it is given its own here.
strategies:
  threshold: {enabled: true, capital: 0.0}
  trend:
    enabled: true
    capital: 0.6
    data: {bar: 1d, stale_after: 2d}
    universe: {top: 10}
    model:
      recipe: swing
      refit: 1d
      delay: 2min
      rebuild: 30d
      trees: 50
      depth: 3
      learning_rate: 0.08
      bins: 32
      max_rows: 20000
      side_series: []
      features: []
      horizon: 7d
      window: 730d
      min_history: 60d
      min_leaf: 100
      sample_every: 1
    rule: {entry: trend}
    exit: {kind: default}
    sizing: {band: 0.2}
    brake: {max_drawdown: 0.35}
    guard: {enabled: false}
    spo: {enabled: false}
  dip:
    enabled: true
    capital: 0.4
    data: {bar: 1h, stale_after: 2h}
    universe: {top: 20}
    model:
      recipe: swing
      refit: 1d
      delay: 2min
      rebuild: 30d
      trees: 50
      depth: 3
      learning_rate: 0.08
      bins: 32
      max_rows: 20000
      side_series: []
      features: []
      horizon: 1h
      window: 365d
      min_history: 30d
      min_leaf: 200
      label_clip: 12.0
    rule: {entry: dip}
    exit: {kind: default}
    brake: {max_drawdown: 0.25}
    guard: {enabled: false}
    spo: {enabled: false}

# Your own code, by the name that settings call it: like rsi: my_rule.py:Rsi, or lightgbm:
# lightgbm:LGBMRegressor, or an entry point's name.
plugins: {}

# How ticks become bars.
data:
  # Length of a bar.
  bar: 1min
  # A coin with no trade for this long cannot be bought, and the silence is an outage.
  stale_after: 30min

# Which of the coins may be bought. With top set, they are chosen anew each month.
universe:
  # How many of the most traded coins. null: all the symbols, all the time.
  top: null
  # The days whose median quote volume ranks them.
  window: 30d
  # A coin must have traded for this long.
  min_age: 90d

# The rolling forecasts of each coin's largest rise and fall.
model:
  # pooled: one scaled model for all coins. swing: the same for hourly or daily bars, with few
  # features. paper: deep trees per coin. volatility: no trees. Or the name of a forecaster or a
  # regressor under plugins.
  recipe: pooled
  # The settings of such a plug-in.
  options: {}
  # Features under plugins for the model to learn from too: each name, with its options.
  features: {}
  # How far ahead the largest rise and fall are measured.
  horizon: 30min
  # How often the models learn from the newest labels, on the UTC clock.
  refit: 1h
  # A fit takes effect this long after its hour, in backtests too.
  delay: 2min
  # How much history a fit learns from.
  window: 90d
  # A coin is forecast once it has this much labelled history.
  min_history: 12h
  # Trees per label.
  trees: 50
  # Levels per tree.
  depth: 3
  # Share of each tree's correction that is kept.
  learning_rate: 0.08
  # Buckets that each feature is cut into.
  bins: 32
  # Fewest rows in a leaf.
  min_leaf: 200
  # Seed for whatever is drawn at random while fitting.
  seed: 1
  # paper only: earlier bars shown to the model.
  lags: 6
  # How often the base model is rebuilt; refits in between top it up.
  rebuild: 3d
  # pooled only: learn from one bar in this many, but from at least three per horizon.
  sample_every: 10
  # pooled only: rows beyond this many are thinned evenly, which bounds the time of a fit.
  max_rows: 50000
  # pooled only: labels are cut off at this many volatilities.
  label_clip: 6.0
  # pooled only: weight of a ridge regression in the base; the trees have the rest.
  linear_share: 0.5
  # pooled only: shrinkage of that regression, in rows' worth of evidence.
  ridge: 3000.0
  # pooled only: the volatility rule is blended in as if it were this much history.
  prior: 4d
  # pooled only: trees added at each refit.
  top_up_trees: 3
  # pooled only: their learning rate.
  top_up_rate: 0.015
  # pooled only: history that those trees learn from.
  top_up_window: 1d
  # pooled only: the coin whose moves every coin sees, if it is among the symbols.
  lead: BTCUSDT
  # The imported side series to learn from: all, or a list of names. [] is none.
  side_series: all
  # Side series are scaled against this much of their past.
  side_window: 30d

# Weights minimise -up_weight * max_up + drop_weight * max_drop + semi-variance.
portfolio:
  # Lambda 1, the pull of the forecast rise. Near 1, the risk term stops mattering.
  up_weight: 0.05
  # Lambda 2, the push of the forecast fall.
  drop_weight: 0.04
  # Returns that the semi-covariance is taken from.
  risk_window: 1d
  # A bar's return counts as risk below this fraction.
  benchmark: 0.0
  # Cap on one coin's share, as a fraction.
  max_weight: 1.0

# When to buy, and the triangle that sells.
rule:
  # threshold: buy on the forecasts. crossover: buy when the fast average crosses the slow. trend,
  # dip, or the name of a rule under plugins.
  entry: threshold
  # The settings of such a plug-in.
  options: {}
  # Profit level, as a fraction (0.02 is 2%).
  stop_profit: 0.02
  # Loss level, as a positive fraction.
  stop_loss: 0.01
  # Buy only if the forecast rise is above up_multiple * stop_profit.
  up_multiple: 0.5
  # Buy only if the forecast fall is below drop_multiple * stop_loss.
  drop_multiple: 1.0
  # The stop-profit line starts at this multiple of stop_profit.
  profit_line_multiple: 1.0
  # The stop-loss line starts at this multiple of stop_loss, below zero.
  loss_line_multiple: 1.0
  # Time from entry until the lines meet: the longest hold.
  apex: 1h
  # The return at which they meet, as a fraction.
  apex_return: 0.0
  # crossover only: length of the fast moving average.
  fast_average: 15min
  # crossover only: length of the slow one.
  slow_average: 1h

# What sells a position, besides the rule.
exit:
  # default: the rule's own choice. triangle: as set under rule. lines, trailing or time_limit: as
  # set under options. next_close: sell when the next bar ends. rule: only the rule sells. Or the
  # name of an exit under plugins.
  kind: default
  # lines: take_profit, stop_loss, time_limit. trailing: distance, time_limit. time_limit: after.
  options: {}

# From the rule's weights to orders.
sizing:
  # Every weight is multiplied by this, and the rest stays in cash.
  exposure: 1.0
  # A position is resized only when it is off its target by more than this share of it.
  band: 0.1

# The money behind the signals.
account:
  # Starting equity, in the quote currency. The larger it is, the less of a resting bid fills.
  size: 10000.0

# What a trade pays. Half the spread is added on each side wherever ticks show one.
costs:
  # Exchange fee per side, as a fraction (0.001 is 0.10%).
  fee: 0.001
  # Price given up per side, as a fraction.
  slippage: 0.0002
  # An order fills at the first trade after this long.
  latency: 2s
  # A sell is this much later still, and then gets the market's price and not its line's.
  exit_delay: 0s
  # Ticks that the spread is estimated from.
  spread_window: 6h
  # A buy that has not filled on every coin this long after the latency is abandoned.
  buy_timeout: 15min
  # A coin that is still unsold this long after the latency is written off.
  sell_timeout: 12h
  # Fraction of its last price that a written-off coin loses.
  write_off: 0.05
  # A resting bid fills only if the market trades this fraction below it.
  trade_through: 0.002
  # It gets at most this share of the volume traded there.
  volume_share: 0.1

# The SPO+ gate: a linear model, trained on decisions, must expect the buy to pay.
spo:
  # Part of the bare rule when on.
  enabled: false
  # The cost of buying is drop_penalty * max_drop - max_up.
  drop_penalty: 5.0
  # History that each fit learns from.
  window: 1d
  # Subgradient steps per fit.
  steps: 200
  # Rows per step.
  batch: 64
  # Length of the first step; later ones shrink.
  step_size: 0.3
  # Penalty on the size of the coefficients.
  ridge: 0.01

# The rule always trades on paper. Real buys go out only while that record justifies them.
guard:
  # false turns off the guard, the cooldown and the filter, and leaves the bare rule.
  enabled: true
  # false skips the three checks below, and leaves the cooldown and the filter.
  check_record: true
  # The record is the paper trades that closed within this long.
  window: 30d
  # With fewer paper trades the guard stays shut.
  min_trades: 30
  # Their mean net return must be this many standard errors above zero.
  min_t: 2.0
  # The record may stand at most this fraction below its peak.
  max_drawdown: 0.1

# A pause after a run of losses on paper.
cooldown:
  # Needs guard.enabled.
  enabled: true
  # Losses in a row that start the pause.
  losses: 4
  # Time without buys after the last of them.
  pause: 2h

# For strategies too slow for the guard to judge.
brake:
  # Nothing is bought while the equity is more than this fraction below its peak. null: off.
  max_drawdown: null

# The trade filter: a second model predicts each trade's own net return from earlier ones.
filter:
  # Needs guard.enabled.
  enabled: false
  # Finished paper trades that it learns from.
  window: 30d
  # With fewer, it passes nothing.
  min_trades: 40
  # Shrinkage towards the mean trade, in trades' worth of evidence.
  ridge: 50.0
  # The predicted net return must be above this fraction.
  margin: 0.0

# Gates under plugins that each buy must pass too: each name, with its options.
gates: {}

# The exchange that `serve` follows and `download` reads.
feed:
  # binance, or the id of a ccxt exchange, such as kraken. ccxt:binance goes through ccxt.
  exchange: binance
  # With no symbols named, a universe is drawn from all the pairs in this currency.
  quote: USDT
  # Base URL for requests. A ccxt exchange keeps its own unless this is changed.
  rest_url: https://data-api.binance.vision
  # Base URL of the trade stream. A ccxt exchange keeps its own unless this is changed.
  stream_url: wss://data-stream.binance.vision
  # Base URL of Binance's archive of daily and monthly files.
  archive_url: https://data.binance.vision
  # binance only: how long a trade waits for an earlier one of another coin. It delays exits.
  reorder_window: 40ms
  # How often the link is checked against the exchange's clock and records; at least 250ms.
  heartbeat: 1s
  # How late the exchange may report a trade. A quiet market is trusted up to this long ago.
  margin: 2s
  # A link that says nothing for this long is dropped and dialled again.
  silence: 10s
  # Longest wait between attempts to reach the exchange.
  max_backoff: 30s

# What clients see, and when.
signals:
  # A buy or a sell stands this long; a client that is later than this does not enter.
  valid_for: 1min
  # Live: no buy goes out later than this after its bar, and a feed this far behind is stale.
  max_lag: 10s
  # Live: how long a finished bar waits for late trades. Exits do not wait.
  grace: 250ms
  # How long the journal keeps decisions that bought nothing. Events are kept for good.
  keep_decisions: 30d
  # URLs that each buy and sell is posted to, signed with $PENNANT_WEBHOOK_SECRET.
  webhooks: []
  # Which markets post to them. Add replay or simulated only to test a receiver.
  webhook_markets: [live]
  # Whose events they get: any of the strategies, or portfolio.
  webhook_strategies: [threshold]

# Messages for people: trades, the guard and brakes, staleness, and a daily summary.
alerts:
  # Apprise URLs, for Telegram, Discord, Slack, ntfy, mail and more. Write each secret as a variable
  # whose name begins with PENNANT_ALERT_, like tgram://$PENNANT_ALERT_BOT/12345.
  urls: []
  # Which markets send them. Add replay or simulated only to see what they look like.
  markets: [live]

# What the live service keeps in the data folder.
store:
  # How long recorded ticks are kept, like 30d; null is for good. Their one-minute bars always stay,
  # and so do ticks that were imported or downloaded.
  keep_ticks: null

# The API and the page. A change here needs a restart.
server:
  # Address to listen on. Any but loopback needs a token in the variable PENNANT_TOKEN.
  host: 127.0.0.1
  # Port to listen on; 0 picks a free one.
  port: 8000
  # Clients of /signals/stream at one time. Fewer are let in if open files would run short.
  max_streams: 500
  # Longest range of a backtest started through the API.
  max_range: 3660d
  # Such a backtest is stopped after this long, on the clock or in processor time with its workers.
  max_work: 6h
  # It is stopped too if it and its workers together hold more gigabytes than this.
  max_memory_gb: 8.0
  # Backtests that may wait behind the one that is running.
  max_queued: 4
  # Finished backtest jobs that can still be read; the oldest is dropped first.
  kept_jobs: 20

# Cores and cache. None of this changes a result.
compute:
  # Processes that fit models and run trials on this machine; 0 uses every core.
  workers: 0
  # A Dask scheduler, like tcp://10.0.0.5:8786, whose workers then do the fitting.
  scheduler: ''
  # Forecasts kept under the data folder; the least recently used go first. 0 keeps none.
  cache_megabytes: 2000

# The search that `pennant tune` runs.
tune:
  # Settings to try. Raise it and run again to go on from where the search stopped.
  trials: 100
  # Each setting to search, with [low, high] in its own unit or a list of choices. This list is
  # threshold's, and any other rule brings its own. Your list replaces them; a key like
  # strategies.dip.rule.options.min_depth is for that strategy alone. Keys under model and spo need
  # new fits, so their trials are slower.
  ranges:
    rule.stop_profit: [0.005, 0.04]
    rule.stop_loss: [0.004, 0.03]
    rule.up_multiple: [0.15, 1.0]
    rule.drop_multiple: [0.4, 2.0]
    rule.apex: [20min, 3h]
    portfolio.up_weight: [0.01, 0.2]
    portfolio.drop_weight: [0.01, 0.2]
  # Consecutive periods that each trial is scored on.
  intervals: 4
  # To win, a trial needs this many trades, or days in the market: in every interval under the
  # threshold rule, and on average under others.
  min_trades: 10
  # Fraction at the end of the range that the search never sees.
  held_out: 0.25
  # Most trials under way together. More can use more cores, but each learns from fewer.
  at_once: 6
  # Seed for the search's draws.
  seed: 1
