// How good a backtest's forecasts were, and what they rested on.

import { card, each, h, table } from "./dom.js";
import { horizon, number, percent, words } from "./format.js";
import { axisTitle, line, plot } from "./plot.js";

const LABELS = { max_up: "Largest rise", max_drop: "Largest fall", direction: "Direction" };
const FEATURES = 14;

export function skillCard({ skill }) {
  if (!Object.keys(skill).length) return null;
  const title = "Forecast against outcome";
  const scored = Object.keys(LABELS).filter((name) => skill[name]?.model.calibration.length);
  if (!scored.length) return card(title, null, h("p.empty", "Too few forecasts to score."));
  const score = (who, measure) => (name) => number(skill[name][who][measure], 3);
  const columns = [
    ["", (name) => LABELS[name]],
    ["Model R²", score("model", "r2"), ".number"],
    ["Volatility rule R²", score("volatility_rule", "r2"), ".number"],
    ["Model rank corr.", score("model", "rank_correlation"), ".number"],
    ["Rule rank corr.", score("volatility_rule", "rank_correlation"), ".number"],
  ];
  const charts = scored
    .filter((name) => name !== "direction")
    .map((name) => [h("h3", LABELS[name]), calibration(skill[name])]);
  return card(
    title,
    "Out of sample. On the diagonal, forecasts were right on average",
    h("div.pair", each("div", charts)),
    table(columns, scored),
  );
}

function calibration({ model, volatility_rule: rule }) {
  const chart = h("div.chart.short", { role: "img", "aria-label": "Mean outcome by forecast" });
  plot(chart, (colours) => {
    const ends = [0, Math.max(...model.calibration.flat(), ...rule.calibration.flat())];
    const curve = (name, { calibration: points }, colour, symbol) => {
      const [x, y] = [0, 1].map((axis) => points.map((point) => point[axis]));
      const trace = line(name, x, y, colour, { width: 1.25 });
      return { ...trace, mode: "lines+markers", marker: { symbol, size: 6 } };
    };
    const diagonal = line("", ends, ends, colours.held, { width: 1, dash: "2,3" });
    const axis = (text) => ({
      title: axisTitle(text),
      tickformat: ".2~%",
      hoverformat: ".2%",
      nticks: 5,
    });
    return {
      data: [
        { ...diagonal, showlegend: false, hoverinfo: "skip" },
        curve("Volatility rule", rule, colours.held, "diamond-open"),
        curve("Model", model, colours.up, "circle"),
      ],
      layout: { hovermode: "closest", xaxis: axis("Forecast"), yaxis: axis("Outcome") },
    };
  });
  return chart;
}

export function coverageCard(results) {
  // The portfolio repeats its members' forecasts.
  const key = (one) => [`${one.strategy} ${one.label}`, one];
  const all = [...new Map(results.flatMap((result) => result.coverage.map(key))).values()];
  if (!all.length) return null;
  const shares = (span) => (one) => one[span]?.map((share) => percent(share, 1)).join(" · ") ?? "–";
  const columns = [
    ["Forecast", (one) => `${LABELS[one.label]} in ${horizon(one.horizon)}`, ".wrap"],
    results.length > 1 && ["Made by", (one) => words(one.strategy)],
    ["All months", shares("overall"), ".number"],
    all.some((one) => one.calm_months) && ["Calm months", shares("calm_months"), ".number"],
    all.some((one) => one.wild_months) && ["Wild months", shares("wild_months"), ".number"],
  ];
  return card(
    "How often the forecast ranges held",
    "They are meant to hold 50% · 90% · 99% of the time",
    table(columns, all),
  );
}

export function importanceCard({ importance, feature_names: names }) {
  const all = Object.entries(importance);
  if (!all.length) return null;
  const rows = all
    .slice(0, FEATURES)
    .map(([name, share]) => [
      h("span", names[name]),
      h("span.bar", { style: `width: ${(100 * share) / all[0][1]}%` }),
      h("span.muted.number", percent(share, 1)),
    ]);
  return card(
    "What the forecasts relied on",
    `Each input’s share, top ${rows.length} of ${all.length}`,
    h("div.bars", rows),
  );
}
