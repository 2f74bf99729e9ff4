// The open position in its triangle: the real one, or else the bare rule's on paper.

import { byId, fill, h, paperBadge } from "./dom.js";
import * as format from "./format.js";
import { drawTriangle } from "./triangle.js";

let drawn = null;

export function showPosition(signals, rule, lastTrade) {
  const position = signals.position ?? signals.bare.position;
  const paper = Boolean(position) && !signals.position;
  byId("position").classList.toggle("paper", paper);
  if (position) describe(position, paper, signals.as_of);
  else describeFlat(lastTrade);

  const shape = position ? shapeOf(position) : rule && emptyShape(rule);
  const key = JSON.stringify([shape, paper]);
  if (shape && key !== drawn) drawTriangle(byId("triangle"), shape, { paper });
  drawn = key;
}

const shapeOf = (position) => ({
  ...position,
  profit_line: position.profit_line_start,
  loss_line: position.loss_line_start,
});

const emptyShape = (rule) => ({
  profit_line: rule.stop_profit * rule.profit_line_multiple,
  loss_line: -rule.stop_loss * rule.loss_line_multiple,
  apex_minutes: format.settingMinutes(rule.apex),
  apex_return: rule.apex_return,
  path: [],
});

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
  const [above, below] = [position.profit_line, position.loss_line].map((v) => format.signed(v));
  const left = format.duration(Math.max(0, format.minutesBetween(now, position.apex_time)));
  fill(
    byId("position-foot"),
    h(
      "div.weights",
      shares.map((share) => h("span", { style: `flex: ${share * 100}` })),
    ),
    h(
      "div.row",
      h("strong", format.holdings(position.weights, 8)),
      h(
        "span.muted.push",
        position.apex_time ? `Sells at ${above}, at ${below}, or in ${left}` : "Waiting to fill",
      ),
    ),
  );
}

function describeFlat(last) {
  fill(byId("position-head"), h("header", h("h2", "Position"), h("span.badge", "None")));
  const recap = last && [
    `Last ${last.real ? "" : "paper "}trade: `,
    format.change(last.net_return),
    ` net, at ${format.clock(last.exit_time)}`,
  ];
  fill(
    byId("position-foot"),
    h("div.weights"),
    h(
      "div.row.muted",
      h("span", "The next buy starts here, and sells when it touches a line"),
      recap && h("span.push", recap),
    ),
  );
}
