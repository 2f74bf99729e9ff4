import { byId } from "./dom.js";
import { day } from "./format.js";
import { showResults } from "./result.js";

const results = JSON.parse(byId("data").textContent);
const [result] = results;
const simulated = result.market === "simulated" ? ", simulated" : "";
document.title = `Pennant backtest, ${day(result.start)} to ${day(result.end)}${simulated}`;
showResults(byId("result"), results, []);
