import { byId, h } from "./dom.js";
import { day } from "./format.js";
import { showResult } from "./result.js";

const results = JSON.parse(byId("data").textContent);
const [result] = results;
const simulated = result.market === "simulated" ? ", simulated" : "";
document.title = `Pennant backtest, ${day(result.start)} to ${day(result.end)}${simulated}`;
for (const one of results) {
  const part = h("div");
  byId("result").append(...(results.length > 1 ? [h("h2", one.strategy)] : []), part);
  showResult(part, one, null);
}
