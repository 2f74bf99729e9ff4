// The checks for a buy, under the time at which each was made.

import { fill, h } from "./dom.js";
import { moment, number, percent, words } from "./format.js";

const YES_NO = "yes/no";

export function showChecks(parent, { reasons, checked_at: times, as_of: now, ...signals }) {
  const bought = ({ position, last_sale: sale }, time) =>
    [position, sale?.position].some((one) => one?.signal_time === time);
  const when = (time) => {
    if (time === now) return "Checks for a buy, now";
    if (bought(signals, time)) return `Checks at the buy of ${moment(time)}`;
    if (bought(signals.bare, time)) return `Checks at the paper buy of ${moment(time)}`;
    return `Checks for a buy at ${moment(time)}`;
  };
  const groups = Map.groupBy(reasons, (one) => times[one.name]);
  fill(
    parent,
    [...groups].map(([time, checks]) => [
      h("div.check.when", h("small.heading", when(time)), h("small", "Needs")),
      checks.map(row),
    ]),
  );
}

function writer(unit) {
  if (unit === "fraction") return percent;
  const suffix = unit === "seconds" ? " s" : unit && ` ${unit}`;
  return (value, digits = Number.isInteger(value) || value >= 100 ? 0 : 2) =>
    number(value, digits) + (value == null ? "" : suffix);
}

/** A value, with more digits where it would otherwise read the same as its limit. */
const against = (value, limit, write) =>
  value !== limit && write(value) === write(limit) ? write(value, 4) : write(value);

function row({ name, label, unit, passed, value, needs, limit, detail }) {
  const write = writer(unit);
  // Holding a position stops a second buy, but it is nothing to worry about.
  const blocks = !passed && name !== "flat";
  const mark = passed ? "span.mark.up" : blocks ? "span.mark.down" : "span.mark.muted";
  const figures = unit !== YES_NO && [
    h("strong", against(value, limit, write)),
    h("small", `${needs} ${write(limit)}`),
  ];
  return h(
    "div.check",
    { title: detail },
    h(mark, { role: "img", "aria-label": passed ? "Passed" : "Failed" }, passed ? "✓" : "✕"),
    figures ? [h("span", label ? words(label) : detail), figures] : h("span.said", detail),
    blocks && figures && Boolean(label) && h("small.detail", detail),
  );
}
