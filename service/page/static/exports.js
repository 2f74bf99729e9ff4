// Taking a result away: its settings as YAML and its trades as CSV.

import { h } from "./dom.js";
import { day } from "./format.js";

const CSV_FIELDS = [
  "signal_time",
  "entry_time",
  "exit_time",
  "weights",
  "profit_line",
  "loss_line",
  "reason",
  "filled",
  "gross_return",
  "net_return",
  "strategy",
];

export function settingsButton(result) {
  const onclick = () => copySettings(settingsYaml(result));
  return h("button.push", { type: "button", onclick }, "Copy settings as YAML");
}

/** A JSON value is valid YAML, and its quotes keep any text as text. */
function settingsYaml({ strategy, symbols, settings }) {
  const entry = ([name, value]) => `  ${name}: ${JSON.stringify(value)}`;
  const sections = Object.entries(settings)
    .filter(([, values]) => Object.keys(values).length)
    .flatMap(([name, values]) => [`${name}:`, ...Object.entries(values).map(entry)]);
  // The top level is the threshold rule's. A universe's coins were chosen, and are no setting.
  const own =
    strategy === "threshold"
      ? sections
      : ["strategies:", `  ${JSON.stringify(strategy)}:`, ...sections.map((one) => `    ${one}`)];
  const coins = settings.universe.top ? [] : [`symbols: ${JSON.stringify(symbols)}`];
  return `${[...coins, ...own].join("\n")}\n`;
}

async function copySettings(yaml) {
  // Browsers give no clipboard to a page on plain HTTP from another machine.
  const copied = await navigator.clipboard?.writeText(yaml).then(
    () => true,
    () => false,
  );
  const text = h("pre", yaml);
  const dialog = h(
    "dialog",
    { onclose: () => dialog.remove() },
    h(
      "header",
      h("h2", copied ? "Copied. Paste it into config.yaml" : "Copy this into config.yaml"),
      h("button.push", { type: "button", onclick: () => dialog.close() }, "Close"),
    ),
    text,
  );
  document.body.append(dialog);
  dialog.showModal();
  if (!copied) getSelection().selectAllChildren(text);
}

export function downloadTrades({ market, start, end }, trades, paper) {
  const rows = trades.map((trade) => {
    const weights = Object.entries(trade.weights).map((pair) => pair.join(" "));
    const flat = { ...trade, weights: weights.join(" | ") };
    return [market, paper, ...CSV_FIELDS.map((name) => flat[name])];
  });
  const lines = [["market", "paper", ...CSV_FIELDS], ...rows].map((row) => `${row.map(cell)}\r\n`);
  const href = URL.createObjectURL(new Blob(lines, { type: "text/csv" }));
  const kind = `${market}${paper ? "-paper" : ""}`;
  h("a", { href, download: `pennant-${kind}-trades-${day(start)}-${day(end)}.csv` }).click();
  URL.revokeObjectURL(href);
}

function cell(value) {
  if (typeof value !== "string") return value;
  // A spreadsheet runs text that starts like a formula, even inside quotes.
  const text = /^\s*[=+\-@]/.test(value) ? `'${value}` : value;
  return `"${text.replaceAll('"', '""')}"`;
}
