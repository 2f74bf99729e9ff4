// A backtest's result, verdict first.

import { card, h, paperBadge, table, tile } from "./dom.js";
import { costsCard, equityCard } from "./equity.js";
import { settingsButton } from "./exports.js";
import { importanceCard, skillCard } from "./forecasts.js";
import * as format from "./format.js";
import { discardPlots } from "./plot.js";
import { tradesCard } from "./trades.js";

const { change, count, percent, signed } = format;

export function showResult(parent, result, previous) {
  discardPlots(parent);
  parent.replaceChildren(
    verdictCard(result),
    headline(result),
    equityCard(result, previous),
    comparisonCard(result, previous),
    h("div.split", costsCard(result), blockersCard(result)),
    h("div.split.wide-first", skillCard(result), importanceCard(result)),
    monthsCard(result),
    tradesCard(result),
  );
}

function period({ start, end }) {
  const wholeDays = [start, end].every((time) => format.clock(time) === "00:00");
  return [start, end].map(wholeDays ? format.day : format.moment).join(" to ");
}

function verdictCard(result) {
  const { market, symbols, verdict, notes } = result;
  const coins = symbols.length > 6 ? format.plural(symbols.length, "coin") : symbols.join(", ");
  return h(
    "section.card",
    h(
      "header",
      market === "simulated" ? h("span.badge.simulated", "Simulated") : h("span.badge", "History"),
      h("small", { title: symbols.join(", ") }, `${period(result)} · ${coins}`),
      settingsButton(result),
    ),
    h("h1", { id: "verdict" }, verdict),
    notes.length > 0 &&
      h(
        "div.muted",
        notes.map((note) => h("p", note)),
      ),
  );
}

function headline({ summary, bare, guarded, benchmarks: { buy_and_hold: held } }) {
  const interval = summary.mean_trade_interval?.map((end) => signed(end)).join(" to ");
  const doubt = summary.trades ? "Too few days for a range" : "No trades to judge";
  return h(
    "div.tiles",
    tile("Net return", change(summary.net_return), `Buy and hold ${signed(held.net_return)}`),
    tile(
      "Max drawdown",
      percent(summary.max_drawdown),
      `Buy and hold ${percent(held.max_drawdown)}`,
    ),
    tile(
      "Trades",
      count(summary.trades),
      guarded ? `Of the bare rule’s ${count(bare.trades)}` : "The guard was off",
    ),
    tile("Mean trade, net", change(summary.mean_trade), interval ? `95% range ${interval}` : doubt),
  );
}

function comparisonCard(result, previous) {
  const { summary, bare, guarded, benchmarks } = result;
  const rows = [
    ["Signals", summary],
    guarded && [["Bare rule ", paperBadge()], bare],
    previous && [h("em", "Previous run"), previous.summary],
    previous?.guarded && [[h("em", "Previous bare rule "), paperBadge()], previous.bare],
    bare.trades > 0 && ["Random entries", benchmarks.random_entries],
    ["Buy and hold", benchmarks.buy_and_hold],
    ["Cash", benchmarks.cash],
  ];
  const columns = [
    ["", ([name]) => name, ".wrap"],
    ["Net return", ([, one]) => change(one.net_return), ".number"],
    ["Drawdown", ([, one]) => percent(one.max_drawdown), ".number"],
    ["Sharpe", ([, one]) => format.number(one.sharpe), ".number.minor"],
    ["Trades", ([, one]) => count(one.trades), ".number"],
    ["Won", ([, one]) => percent(one.win_rate, 0), ".number.minor"],
    ["Mean gross", ([, one]) => signed(one.mean_gross_trade, 3), ".number.minor"],
    ["Mean net", ([, one]) => signed(one.mean_trade, 3), ".number.minor"],
  ];
  return card(
    "Against the alternatives",
    "Random entries trade as often as the bare rule, with the same triangle and costs",
    table(columns, rows.filter(Boolean)),
    previous && h("p.notice", { id: "changes" }, differences(previous, result)),
  );
}

function differences(previous, result) {
  const flat = (run) => ({
    range: period(run),
    coins: run.symbols.join(" "),
    ...Object.fromEntries(
      Object.entries(run.settings).flatMap(([section, values]) =>
        Object.entries(values).map(([name, value]) => [`${section}.${name}`, String(value)]),
      ),
    ),
  });
  const [before, after] = [flat(previous), flat(result)];
  const changed = Object.keys(after).filter((key) => before[key] !== after[key]);
  if (!changed.length) return "The previous run had the same range, coins and settings.";
  const list = changed.map((key) => `${key} ${before[key]} → ${after[key]}`).join("; ");
  return `Since the previous run: ${list}. The best of many tries looks better than it is.`;
}

function blockersCard({ blocked }) {
  const style = (one) => format.checkStyle(one.check);
  const columns = [
    ["Check", (one) => h("span", { title: one.detail }, style(one)[0]), ".wrap"],
    ["Bars", (one) => count(one.blocked), ".number"],
    ["Closest", (one) => format.against(one.closest, one.limit, style(one)[1]), ".number"],
    ["Needs", (one) => `${one.needs} ${style(one)[1](one.limit)}`, ".number"],
  ];
  const body = blocked.length ? table(columns, blocked) : h("p.empty", "No check ever failed.");
  return card("What stopped buys", "One bar can fail several checks", body);
}

function monthsCard({ months, guarded }) {
  const columns = [
    ["Month", (one) => one.month],
    ["Trades", (one) => count(one.trades), ".number.minor"],
    ["Signals", (one) => change(one.net_return), ".number"],
    guarded && ["Paper trades", (one) => count(one.bare_trades), ".number.minor"],
    guarded && ["On paper", (one) => change(one.bare_net_return), ".number"],
    ["Buy and hold", (one) => change(one.buy_and_hold), ".number"],
  ];
  return card("By month", "After costs", table(columns.filter(Boolean), months));
}
