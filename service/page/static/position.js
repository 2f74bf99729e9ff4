// The open positions, one of them drawn: the real ones, or else the bare rule's on paper.

import { byId, fill, h, paperBadge, table } from "./dom.js";
import * as format from "./format.js";
import { drawTriangle } from "./triangle.js";

let drawn = null;
let picked = null;
let lastOpen = null;

export function openPositions({ positions, position, bare }) {
  return positions.length ? positions : [position ?? bare.position].filter(Boolean);
}

/** `settings` are the threshold rule's. */
export function showPosition(signals, settings, lastTrade) {
  const { strategy } = signals;
  const open = openPositions(signals);
  const position = open.find((one) => one.id === picked) ?? open[0];
  const paper = Boolean(position) && !signals.position;
  byId("position").classList.toggle("paper", paper);
  list(open, position);
  if (position || lastOpen?.strategy !== strategy)
    lastOpen = position && { position, paper, strategy };

  if (position) {
    describe(position, paper, signals.as_of);
    draw(shapeOf(position), { paper, lines: [position.profit_line, position.loss_line] });
  } else if (lastOpen) {
    // The record is read less often than the signals, so it may still end with the trade before.
    const closed =
      lastTrade && Date.parse(lastTrade.exit_time) >= Date.parse(lastOpen.position.signal_time);
    const own = closed && lastTrade.signal_time === lastOpen.position.signal_time;
    if (closed && !own) lastOpen = null;
    describeFlat("Just sold", closed && lastTrade);
    if (lastOpen)
      draw(soldShape(lastOpen.position, own && lastTrade), { paper: lastOpen.paper, closed: true });
  } else {
    const shape = strategy === "threshold" && settings && emptyShape(settings);
    describeFlat(
      shape ? "The next buy starts here, and sells when it touches a line" : "Nothing is held",
      lastTrade,
    );
    draw(shape);
  }
}

function draw(shape, options) {
  const key = JSON.stringify([shape, options]);
  byId("triangle").hidden = !shape;
  if (shape && key !== drawn) drawTriangle(byId("triangle"), shape, options);
  drawn = key;
}

const shapeOf = (position) => ({
  ...position,
  profit_line: position.profit_line_start,
  loss_line: position.loss_line_start,
});

function soldShape(position, trade) {
  const entry = position.entry_time ?? position.signal_time;
  const sale = trade ? [[format.minutesBetween(entry, trade.exit_time), trade.gross_return]] : [];
  const before = position.path.filter(([minutes]) => !trade || minutes < sale[0][0]);
  return { ...shapeOf(position), path: [...before, ...sale] };
}

const emptyShape = ({ rule, exit }) =>
  ["default", "triangle"].includes(exit.kind) && {
    profit_line: rule.stop_profit * rule.profit_line_multiple,
    loss_line: -rule.stop_loss * rule.loss_line_multiple,
    apex_minutes: format.settingMinutes(rule.apex),
    apex_return: rule.apex_return,
    path: [],
  };

function sells({ entry_time: entry, profit_line: above, loss_line: below, apex_time: due }, now) {
  if (!entry) return "Waiting to fill";
  const ways = [
    ...[above, below].filter((level) => level != null).map((level) => `at ${format.signed(level)}`),
    due && `in ${format.duration(Math.max(0, format.minutesBetween(now, due)))}`,
  ].filter(Boolean);
  return `Sells ${new Intl.ListFormat("en", { type: "disjunction" }).format(ways) || "when its rule says so"}`;
}

function describe(position, paper, now) {
  fill(
    byId("position-head"),
    h(
      "header",
      h("h2", paper ? "The bare rule’s position" : "Position"),
      paper && [paperBadge(), h("small", "Not a signal")],
      h("small.push", "Before costs"),
      h("span.figure", format.change(position.gross_return)),
    ),
  );
  const shares = Object.values(position.weights).sort((a, b) => b - a);
  fill(
    byId("position-foot"),
    h(
      "div.weights",
      shares.map((share) => h("span", { style: `flex: ${share * 100}` })),
    ),
    h(
      "div.row",
      h("strong", format.holdings(position.weights, 8)),
      h("span.muted.push", sells(position, now)),
    ),
  );
}

function describeFlat(words, last) {
  fill(byId("position-head"), h("header", h("h2", "Position"), h("span.badge", "None")));
  const recap = last && [
    `Last ${last.real ? "" : "paper "}trade: `,
    format.change(last.net_return),
    ` net · ${format.exit(last.reason)} · ${format.moment(last.exit_time)}`,
  ];
  fill(
    byId("position-foot"),
    h("div.weights"),
    h("div.row.muted", h("span", words), recap && h("span.push", recap)),
  );
}

function list(open, current) {
  byId("positions").hidden = open.length < 2;
  const columns = [
    ["Coins", (one) => format.holdings(one.weights), ".wrap"],
    ["Before costs", (one) => format.change(one.gross_return), ".number"],
    [
      "Bought at",
      (one) =>
        Object.values(one.entry_prices)
          .map((one) => format.price(one))
          .join(", "),
      ".number",
    ],
    ["Since", (one) => format.stamp(one.entry_time ?? one.signal_time), ".wrap"],
  ];
  const attributes = (one) => ({ tabindex: 0, "data-id": one.id, "aria-current": one === current });
  fill(
    byId("positions"),
    h("header", h("h2", "All positions"), h("span.muted", "Click one to draw it")),
    table(columns, open, attributes),
  );
}

function pick({ target }) {
  picked = Number(target.closest("[data-id]")?.dataset.id ?? picked);
}

byId("positions").addEventListener("click", pick);
byId("positions").addEventListener("keydown", (event) => event.key === "Enter" && pick(event));
