// What has happened so far: net worth, the signals issued, and the trades.

import { byId, fill, h, paperBadge, table } from "./dom.js";
import { change, clock, day, holdings, moment, signed, words } from "./format.js";
import { asReturns, blank, line, plot, returnAxis } from "./plot.js";

const TRADES = 10;

export function drawWorth({ times, worth, bare_worth: bare, buy_and_hold: held }, guarded) {
  plot(byId("worth"), (colours) => {
    if (times.length < 2) return blank("Nothing to show yet");
    const data = [
      line("Buy and hold", times, asReturns(held), colours.held, { width: 1.25 }),
      guarded &&
        line("Bare rule, on paper", times, asReturns(bare), colours.paper, { dash: "4,2" }),
      line("Signals", times, asReturns(worth), colours.up, { width: 2.25 }),
    ];
    return { data: data.filter(Boolean), layout: { yaxis: returnAxis } };
  });
}

const when = (time) => [h("span.minor", `${day(time)} `), clock(time)];

export function showEvents(events, { guarded }) {
  const action = ({ action, late }) => [
    action === "buy" ? h("strong.up", "▲ Buy") : h("strong.down", "▼ Sell"),
    late && h("small", " late"),
  ];
  const columns = [
    ["Signal", action],
    ["Time", (event) => when(event.time)],
    ["Coins", (event) => holdings(event.weights, 2), ".wrap"],
  ];
  const why = guarded ? " The guard lets a buy out only while the paper record earns it." : "";
  const nothing = h("p.empty", `None yet.${why}`);
  fill(byId("events"), events.length ? table(columns, events.toReversed()) : nothing);
}

export function showTrades(trades) {
  const columns = [
    ["Kind", (trade) => (trade.real ? h("span.badge.signal", "Signal") : paperBadge())],
    ["Bought", (trade) => moment(trade.signal_time), ".minor"],
    ["Sold", (trade) => clock(trade.exit_time)],
    ["Coins", (trade) => holdings(trade.weights), ".wrap"],
    ["Exit", (trade) => words(trade.reason), ".minor"],
    ["Gross", (trade) => signed(trade.gross_return), ".number.minor"],
    ["Net", (trade) => change(trade.net_return), ".number"],
  ];
  const nothing = h("p.empty", "No trade has closed yet, not even on paper.");
  fill(byId("recent"), trades.length ? table(columns, trades.slice(-TRADES).reverse()) : nothing);
}
