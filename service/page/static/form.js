// The backtest form: the strategies, what the store covers, and the main settings.

import { byId, fill, h } from "./dom.js";
import { day, moment, plainTimes, settingMinutes, words } from "./format.js";
import { FIELDS, PERCENT, readSettings, tidy } from "./settings.js";

const DAY_MS = 86400000;
const SPANS = { "7 days": 7, "30 days": 30, "90 days": 90, "1 year": 365 };
// A change reaches every chosen strategy, and the other fields make sense for one of them alone.
const isShared = (key) => /^(costs|account)\./.test(key);
const THRESHOLD = "threshold";

let paperModel = {};
const configured = {};

const form = byId("order");
const dayOf = (milliseconds) => day(new Date(milliseconds).toISOString());

/** Returns false if there is nothing to test on. What the user has typed is left alone. */
export function prepareForm(series, current, strategies) {
  const { symbols, settings, presets } = current;
  if (!series.length) {
    fill(byId("coverage"), "The store is empty. Fill it with pennant import or pennant download");
    return false;
  }
  // The paper's recipe needs its own short window and deep trees, or it would fit for days.
  paperModel = settings.model?.recipe === "paper" ? {} : presets.paper.model;
  const choose = prepareRange(series, symbols, settings.model?.min_history ?? "0s");
  if (byId("fields").children.length) return true;

  const blend = strategies.some((one) => one.capital > 0) ? ["portfolio"] : [];
  const usual = current.default_strategy;
  const names = [...new Set([...blend, ...strategies.map((one) => one.name), THRESHOLD, usual])];
  // A replay knows which strategies its data cannot run.
  const runs = (one) => one.status !== "off";
  const parts = strategies.filter((one) =>
    usual === "portfolio" ? one.capital : one.name === usual,
  );
  const first = parts.every(runs) ? usual : (strategies.find(runs)?.name ?? usual);
  // The others trade slowly, so they take a long range to say anything.
  choose(first === THRESHOLD ? 14 : 365);
  fill(
    byId("chosen"),
    h("legend", "Strategies"),
    names.map((name) => chip("strategy", name, words(name), name === first)),
  );
  const coins = [...new Set(series.map((one) => one.symbol))];
  fill(
    byId("symbols"),
    h("legend", "Coins"),
    coins.map((coin) => chip("symbol", coin, coin, !symbols.length || symbols.includes(coin))),
  );
  fill(
    byId("fields"),
    FIELDS.map((one) => field(one, settings)),
  );
  restore();
  fitFields();
  return true;
}

const ticked = (name) => new FormData(form).getAll(name);
const thresholdAlone = () => `${ticked("strategy")}` === THRESHOLD;

function fitFields() {
  for (const [key] of FIELDS) {
    const input = form.elements[key];
    input.disabled = input.parentNode.hidden = thresholdAlone() ? !configured[key] : !isShared(key);
    input.parentNode.classList.toggle("changed", isChanged(key));
    if (isShared(key)) input.placeholder = thresholdAlone() ? configured[key] : "As configured";
  }
}

const isChanged = (key) => form.elements[key].value !== (isShared(key) ? "" : configured[key]);

// Only what the user has changed is kept, so that the rest follows the service's settings.
function remember({ target }) {
  const kept = JSON.parse(sessionStorage.getItem("form")) ?? {};
  if (target.type === "checkbox") kept[target.name] = ticked(target.name);
  else if (target.name) kept[target.name] = target.value;
  sessionStorage.setItem(
    "form",
    JSON.stringify({ ...kept, start: form.start.value, end: form.end.value }),
  );
}

function restore() {
  const kept = JSON.parse(sessionStorage.getItem("form")) ?? {};
  for (const input of [...form.elements].filter((one) => one.name in kept)) {
    if (input.type === "checkbox") input.checked = kept[input.name].includes(input.value);
    else input.value = kept[input.name] || input.value;
  }
  form.querySelector("details").open = Boolean(form.other.value);
}

form.addEventListener("input", (event) => {
  remember(event);
  if (byId("fields").children.length) fitFields();
});
form.addEventListener("submit", () => remember({ target: form.start }));

function prepareRange(series, followed, warmUp) {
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
  const ready = Date.parse(start) + settingMinutes(warmUp) * 60000;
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
  return choose;
}

function chip(name, value, label, checked) {
  const box = h("input", { type: "checkbox", name, value });
  box.defaultChecked = checked;
  return h("label", box, label);
}

function field([key, label, kind], settings) {
  const [section, name] = key.split(".");
  // The settings hold only what the strategy reads, and any other field stays hidden.
  const value = settings[section]?.[name];
  configured[key] = value === undefined ? "" : String(kind === PERCENT ? tidy(value * 100) : value);
  const input =
    typeof kind === "object"
      ? h(
          "select",
          Object.entries(kind).map(([one, text]) => h("option", { value: one }, text)),
        )
      : h("input", { type: kind === "text" ? "text" : "number", step: "any" });
  const shared = isShared(key);
  Object.assign(input, { name: key, value: shared ? "" : configured[key], required: !shared });
  return h("label.field", { title: key }, label, input);
}

const clash = (key, label) =>
  new Error(
    `${key} under “Any other setting” clashes with the field “${label}”; set it in the field alone`,
  );

/** The request for a job. Throws an Error whose message is for the user. */
export function readForm() {
  const [names, symbols] = [ticked("strategy"), ticked("symbol")];
  if (!names.length) throw new Error("choose at least one strategy");
  if (!symbols.length) throw new Error("choose at least one coin");
  const paper = thresholdAlone() && form.elements["model.recipe"].value === "paper";
  const overrides = paper ? { model: paperModel } : {};
  const { symbols: coins = symbols, ...other } = readSettings(form.other.value);
  if (`${[coins].flat().toSorted()}` !== `${symbols.toSorted()}`) throw clash("symbols", "Coins");
  for (const [key, label, kind] of FIELDS) {
    const { value, disabled } = form.elements[key];
    const shown = value || (thresholdAlone() ? configured[key] : "");
    if (disabled || !shown) continue;
    const setting = kind === PERCENT ? tidy(shown / 100) : shown;
    if (key in other && String(other[key]) !== String(setting)) throw clash(key, label);
    if (isChanged(key)) overrides[key] = setting;
  }
  // Left alone, the coins are the service's choice, which for a universe may be any that it stores.
  const untouched = [...byId("symbols").elements].every(
    (box) => box.checked === box.defaultChecked,
  );
  return {
    strategy: names,
    start: form.start.value,
    end: form.end.value,
    symbols: untouched && !thresholdAlone() ? [] : symbols,
    overrides: { ...overrides, ...other },
    wait: false,
  };
}

/** A refusal that names a field's setting, in the field's own label and unit. */
export function inFormWords(message) {
  const reworded = message.split("; ").map((whole) => {
    const problem = whole.replace(/^in the strategy \w+, /, "");
    const [key, label, kind] = FIELDS.find(([one]) => one === problem.split(/:? /)[0]) ?? [];
    if (!key || form.elements[key].disabled || !isChanged(key)) return whole;
    const rest = problem.slice(key.length).replace(/not '(-?[\d.]+)'$/, "not $1");
    const inPercent = rest.replace(/-?\d[\d.]*(e-?\d+)?/g, (value) => `${tidy(value * 100)}%`);
    return `“${label}”${kind === PERCENT ? inPercent : rest}`;
  });
  return plainTimes(reworded.join("; "));
}
