// Settings as a user reads, types or pastes them.

export const PERCENT = "percent";
export const FIELDS = [
  ["model.recipe", "Forecasts", { pooled: "Pooled", paper: "Per coin", volatility: "Volatility" }],
  ["guard.enabled", "Guard", { true: "On", false: "Off" }],
  ["rule.stop_profit", "Take-profit, %", PERCENT],
  ["rule.stop_loss", "Stop-loss, %", PERCENT],
  ["rule.up_multiple", "Rise over, × profit", "number"],
  ["rule.drop_multiple", "Fall under, × loss", "number"],
  ["rule.apex", "Longest hold", "text"],
  ["costs.fee", "Fee a side, %", PERCENT],
  ["costs.slippage", "Slippage, %", PERCENT],
  ["account.size", "Account size", "number"],
];

export const tidy = (value) => Number(value.toPrecision(12));

/** A setting's name and its values, in its field's label and unit if it has one. */
export function inWords(key, values) {
  const [, owner, own] = key.match(/^(?:strategies\.(\w+)\.)?(.*)$/);
  const [, label = own, kind] = FIELDS.find(([one]) => one === own) ?? [];
  const write = (value) => {
    if (value == null) return "none";
    if (kind === PERCENT) return `${tidy(value * 100)}%`;
    return (typeof kind === "object" && kind[value]) || String(value);
  };
  const name = [owner, label.replace(", %", "")].filter(Boolean).join(": ");
  return `${name} ${values.map(write).join(" → ")}`;
}

/** By dotted key, from `key=value` lines or indented YAML. Throws an Error for the user. */
export function readSettings(text) {
  const settings = {};
  let headings = [];
  for (const written of text.split("\n")) {
    const bare = written.replace(/("(?:\\.|[^"])*"|'[^']*')|(?:^|\s)#.*/g, "$1").trimEnd();
    if (!bare) continue;
    const item = bare.match(/^\s*- (.*)$/)?.[1];
    if (item && headings.length) {
      const list = headings.map((one) => one.key).join(".");
      settings[list] = [...(settings[list] ?? []), parsed(item)];
      continue;
    }
    const [, indent, key, value] = bare.match(/^(\s*)([\w.]+)\s*(?:=(?=.)|:)\s*(.*)$/) ?? [];
    if (!key) throw new Error(`write “${written}” as key=value, like brake.max_drawdown=0.2`);
    headings = headings.filter((one) => one.depth < indent.length);
    if (value) settings[[...headings.map((one) => one.key), key].join(".")] = parsed(value);
    else headings.push({ key, depth: indent.length });
  }
  return Object.fromEntries(dotted(settings));
}

/** Pairs of a dotted key and its value. An empty group is a value. */
export const dotted = (values, prefix = "") =>
  Object.entries(values).flatMap(([name, value]) =>
    value?.constructor === Object && Object.keys(value).length
      ? dotted(value, `${prefix}${name}.`)
      : [[prefix + name, value]],
  );

// Inside brackets: a quoted text, or a word that ends at a bracket, a comma or a key's colon.
const SCALAR = /"(?:\\.|[^"])*"|'[^']*'|[^\s,:[\]{}](?:[^,:[\]{}]|:(?=\S))*/g;

function parsed(value) {
  try {
    if (!/^[[{]/.test(value)) return JSON.parse(value);
    return JSON.parse(value.replace(SCALAR, (one) => JSON.stringify(parsed(one.trim()))));
  } catch {
    return value.replace(/^'(.*)'$/, "$1");
  }
}
