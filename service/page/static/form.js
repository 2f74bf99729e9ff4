// The backtest form: what the store covers, and the main settings.

import { byId, fill, h } from "./dom.js";
import { day, moment, settingMinutes } from "./format.js";

const DAY_MS = 86400000;
const SPANS = { "7 days": 7, "30 days": 30, "90 days": 90, "1 year": 365 };
const PERCENT = "percent";
const FIELDS = [
  ["model.recipe", "Forecasts", { pooled: "Pooled", paper: "Per coin", volatility: "Volatility" }],
  ["guard.enabled", "Guard", { true: "On", false: "Off" }],
  ["rule.stop_profit", "Stop-profit, %", PERCENT],
  ["rule.stop_loss", "Stop-loss, %", PERCENT],
  ["rule.up_multiple", "Rise over, × profit", "number"],
  ["rule.drop_multiple", "Fall under, × loss", "number"],
  ["rule.apex", "Longest hold", "text"],
  ["costs.fee", "Fee a side, %", PERCENT],
  ["costs.slippage", "Slippage, %", PERCENT],
];

let paperModel = {};

const form = byId("order");
const tidy = (value) => Number(value.toPrecision(12));
const dayOf = (milliseconds) => day(new Date(milliseconds).toISOString());

/** Returns false if there is nothing to test on. What the user has typed is left alone. */
export function prepareForm(series, { symbols, settings, presets }) {
  if (!series.length) {
    fill(byId("coverage"), "The store is empty. Fill it with pennant import or pennant download");
    return false;
  }
  // The paper's recipe needs its own short window and deep trees, or it would fit for days.
  paperModel = settings.model.recipe === "paper" ? {} : presets.paper.model;
  prepareRange(series, symbols, settings.model);
  if (!byId("fields").children.length) {
    fill(
      byId("fields"),
      FIELDS.map((one) => field(one, settings)),
    );
    fill(
      byId("symbols"),
      series.map(({ symbol }) => chip(symbol, symbols)),
    );
  }
  return true;
}

function prepareRange(series, followed, model) {
  const start = series.map((one) => one.start).sort()[0];
  const ends = series.map((one) => one.end).sort();
  const fetches = series.some((one) => !["import", "simulated"].includes(one.source));
  const more = fetches ? "; other days are fetched from the exchange" : "";
  fill(byId("coverage"), `The store covers ${moment(start)} to ${moment(ends.at(-1))}${more}`);

  const midnightAfter = (time) => Math.ceil(Date.parse(time) / DAY_MS) * DAY_MS;
  // A ready-made range ends where most coins do, and not with one that runs on alone.
  const own = series.filter((one) => followed.includes(one.symbol)).map((one) => one.end);
  const usual = own.length ? own.sort() : ends;
  const last = midnightAfter(usual[Math.floor(usual.length / 2)]);
  const ready = Date.parse(start) + settingMinutes(model.min_history) * 60000;
  const first = Math.min(Math.ceil(ready / DAY_MS) * DAY_MS, last - DAY_MS);
  const choose = (days) => {
    form.start.value = dayOf(Math.max(first, last - days * DAY_MS));
    form.end.value = dayOf(last);
  };
  for (const input of fetches ? [] : [form.start, form.end]) {
    Object.assign(input, { min: day(start), max: dayOf(midnightAfter(ends.at(-1))) });
  }
  const spans = Object.entries(SPANS).filter(([, days]) => days * DAY_MS < last - first);
  byId("spans").replaceChildren(
    ...[...spans, ["All", Infinity]].map(([label, days]) =>
      h("button", { type: "button", onclick: () => choose(days) }, label),
    ),
  );
  if (!form.start.value) choose(14);
}

function chip(symbol, followed) {
  const box = h("input", { type: "checkbox", name: "symbol", value: symbol });
  box.checked = !followed.length || followed.includes(symbol);
  return h("label", box, symbol);
}

function field([key, label, kind], settings) {
  const [section, name] = key.split(".");
  const current = String(
    kind === PERCENT ? tidy(settings[section][name] * 100) : settings[section][name],
  );
  const input =
    typeof kind === "object"
      ? h(
          "select",
          Object.entries(kind).map(([value, text]) => h("option", { value }, text)),
        )
      : h("input", { type: kind === "text" ? "text" : "number", step: "any", required: "" });
  Object.assign(input, { name: key, value: current });
  const oninput = () => input.parentNode.classList.toggle("changed", input.value !== current);
  return h("label.field", { title: key, oninput }, label, input);
}

/** The request's body. Throws an Error whose message is for the user. */
export function readForm() {
  const symbols = new FormData(form).getAll("symbol");
  if (!symbols.length) throw new Error("choose at least one coin");
  const overrides = { model: form.elements["model.recipe"].value === "paper" ? paperModel : {} };
  for (const [key, , kind] of FIELDS) {
    const { value } = form.elements[key];
    overrides[key] = kind === PERCENT ? tidy(value / 100) : value;
  }
  for (const text of form.other.value.split("\n").filter((one) => one.trim())) {
    const [, key, value] = text.match(/^\s*([\w.]+)\s*[=:](.+)$/) ?? [];
    if (!key) throw new Error(`write “${text}” as key=value, like portfolio.max_weight=0.5`);
    overrides[key] = value.trim();
  }
  return { start: form.start.value, end: form.end.value, symbols, overrides, wait: false };
}
