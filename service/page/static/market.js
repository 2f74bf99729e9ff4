// Each coin's forecast range, in a table for each period.

import { attempt, nowAndThen } from "./api.js";
import { byId, card, fill, h, table } from "./dom.js";
import * as format from "./format.js";

const { between, horizon, percent, period, price, settingMinutes, signed, words } = format;
const GUIDE =
  "How far each coin may fall, and how far it may rise, at any time in the period. Each chance, such as “9 times in 10”, holds for each side on its own. A range says nothing of direction, and is broken more often in a wild market.";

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
      ? h("p.muted", GUIDE)
      : h("p.empty", "No forecasts yet. They come once a strategy has the history that it needs."),
    [...groups.values()].map(periodCard),
  );
});

const scored = (one) => one.trend_score != null;

function range({ price: start, max_up: up, max_drop: drop }, level, digits) {
  if (up[level] == null || drop[level] == null) return h("span.muted", "Too little history");
  const moves = [-Math.min(1, drop[level]), up[level]];
  const prices = between(moves, (move) => price(+(start * (1 + move)).toPrecision(5)));
  return [between(moves, (move) => signed(move, digits)), start != null && h("small", prices)];
}

function periodCard(forecasts) {
  const [first] = forecasts;
  const digits = forecasts.some((one) => one.max_up.mean < 0.02) ? 2 : 1;
  const trend =
    first.trend_days &&
    `The trend score is the share of look-backs, from ${between(first.trend_days, (days) => +days.toFixed(2))} days, over which a breakout still stands.`;
  const column = (heading, level) => [heading, (one) => range(one, level, digits), ".number"];
  const columns = [
    ["Coin", (one) => [h("strong", one.symbol), h("small", `from ${price(one.price)}`)]],
    forecasts.some(scored) && ["Trend score", (one) => percent(one.trend_score, 0), ".number"],
    column("9 times in 10", "q90"),
    column("Half the time", "q50"),
    column("99 times in 100", "q99"),
    column("On average", "mean"),
  ];
  return card(
    `Over ${horizon(first.horizon)}`,
    `${period(first)} · made by ${words(first.strategy)}`,
    table(columns, forecasts),
    trend && h("small", trend),
  );
}
