import { byId } from "./dom.js";
import { day } from "./format.js";
import { showResult } from "./result.js";

const result = JSON.parse(byId("data").textContent);
const simulated = result.market === "simulated" ? ", simulated" : "";
document.title = `Pennant backtest, ${day(result.start)} to ${day(result.end)}${simulated}`;
showResult(byId("result"), result, null);
