// What following the signals has earned so far, and the trades.

import { drawCurves } from "./curves.js";
import { byId, fill, h, paperBadge, table } from "./dom.js";
import { change, exit, holdings, moment, signed } from "./format.js";

const TRADES = 10;

export function drawWorth(element, performance, guarded) {
  const curve = (name, key, colour, style) => {
    const { times, [key]: worth } = performance;
    return { name, times, worth, drawdown: drawdowns(worth), colour, style };
  };
  drawCurves(
    element,
    performance
      ? [
          curve("Buy and hold", "buy_and_hold", "held", { width: 1.25 }),
          guarded && curve("Bare rule, on paper", "bare_worth", "paper", { dash: "4,2" }),
          curve("Signals", "worth", "up", { width: 2.25 }),
        ]
      : [],
  );
}

function drawdowns(worth) {
  let peak = 1;
  return worth.map((value) => {
    peak = Math.max(peak, value);
    return 1 - value / peak;
  });
}

export function showTrades(trades) {
  const shown = trades.slice(-TRADES);
  const columns = [
    ["Coins", (trade) => holdings(trade.weights), ".wrap"],
    ["Kind", (trade) => (trade.real ? h("span.badge.signal", "Signal") : paperBadge())],
    ["Net", (trade) => change(trade.net_return), ".number"],
    ["Gross", (trade) => signed(trade.gross_return), ".number"],
    ["Exit", (trade) => exit(trade.reason)],
    ["Signalled", (trade) => moment(trade.signal_time)],
    ["Sold", (trade) => moment(trade.exit_time)],
  ];
  const nothing = h("p.empty", "No trade has closed since the service began.");
  fill(byId("recent"), shown.length ? table(columns, shown.reverse()) : nothing);
}
