// Settings as a user types or pastes them.

/** By dotted key, from `key=value` lines or indented YAML. Throws an Error for the user. */
export function readSettings(text) {
  const settings = {};
  let headings = [];
  for (const written of text.split("\n")) {
    const bare = written.replace(/("(?:\\.|[^"])*"|'[^']*')|(?:^|\s)#.*/g, "$1").trimEnd();
    if (!bare) continue;
    const [, indent, key, value] = bare.match(/^(\s*)([\w.]+)\s*(?:=(?=.)|:)\s*(.*)$/) ?? [];
    if (!key) throw new Error(`write “${written}” as key=value, like portfolio.max_weight=0.5`);
    headings = headings.filter((one) => one.depth < indent.length);
    if (value) settings[[...headings.map((one) => one.key), key].join(".")] = parsed(value);
    else headings.push({ key, depth: indent.length });
  }
  return settings;
}

function parsed(value) {
  try {
    return JSON.parse(value);
  } catch {
    return value.replace(/^'(.*)'$/, "$1");
  }
}
