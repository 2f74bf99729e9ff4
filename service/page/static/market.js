// Each coin's forecast range, in a table for each period.

import { attempt, nowAndThen } from "./api.js";
import { byId, card, fill, h, table } from "./dom.js";
import {
  between,
  horizon,
  percent,
  period,
  price,
  settingMinutes,
  signed,
  words,
} from "./format.js";

const GUIDE =
  "How far each coin may fall, and how far it may rise, at any time in the period. “9 times in 10” holds for each side on its own. A range says nothing of direction.";
const TREND = " The trend score is the share of look-backs over which a breakout still stands.";

export const showMarket = nowAndThen(async () => {
  const latest = await attempt("forecasts");
  if (!latest) return;
  const longestFirst = latest.forecasts.toSorted(
    (a, b) => settingMinutes(b.horizon) - settingMinutes(a.horizon),
  );
  const groups = Map.groupBy(longestFirst, (one) => `${one.strategy} ${one.start}`);
  fill(
    byId("forecasts-view"),
    groups.size
      ? h("p.muted", GUIDE, latest.forecasts.some(scored) && TREND)
      : h("p.empty", "No forecasts yet. They come once a strategy has the history that it needs."),
    [...groups.values()].map(periodCard),
  );
});

const scored = (one) => one.trend_score != null;

const range =
  (level) =>
  ({ price: start, max_up: up, max_drop: drop }) => {
    if (up[level] == null || drop[level] == null) return h("span.muted", "Too little history");
    const moves = [-Math.min(1, drop[level]), up[level]];
    const digits = up.mean < 0.02 ? 2 : 1;
    return [
      between(moves, (move) => signed(move, digits)),
      start != null &&
        h(
          "small",
          between(moves, (move) => price(+(start * (1 + move)).toPrecision(5))),
        ),
    ];
  };

function periodCard(forecasts) {
  const [first] = forecasts;
  const columns = [
    ["Coin", (one) => [h("strong", one.symbol), h("small", `from ${price(one.price)}`)]],
    forecasts.some(scored) && ["Trend score", (one) => percent(one.trend_score, 0), ".number"],
    ["9 times in 10", range("q90"), ".number"],
    ["Half the time", range("q50"), ".number"],
    ["99 times in 100", range("q99"), ".number"],
    ["On average", range("mean"), ".number"],
  ];
  return card(
    `Over ${horizon(first.horizon)}`,
    `${period(first)} · made by ${words(first.strategy)}`,
    table(columns, forecasts),
  );
}
