// Runs the form as a job, and follows it to its end.

import { attempt, call, pause, Refusal } from "./api.js";
import { byId, fill, h } from "./dom.js";
import { inFieldWords } from "./fields.js";
import { prepareForm, readForm } from "./form.js";
import { percent } from "./format.js";
import { prose } from "./prose.js";
import { showResults } from "./result.js";

const POLL_MS = 400;

let latest = [];
let busy = false;
let cancelled = false;

// Kept for the tab's life, so that a reload finds the `running` run and the `finished` ones again.
const kept = (name) => JSON.parse(sessionStorage.getItem(name));
const keep = (name, value) => sessionStorage.setItem(name, JSON.stringify(value));

export async function openBacktest(portfolio) {
  const [stored, replies] = await offered(portfolio).catch((error) => {
    fill(byId("coverage"), "The form could not be loaded: ", cause(error));
    return [];
  });
  if (!stored) return pause(2000).then(() => openBacktest(portfolio));
  const ready = prepareForm(stored.series, replies, portfolio.strategies);
  byId("run").disabled = !ready || busy;
  if (!ready || latest.length || busy) return;
  fill(byId("result"), h("p.empty", "Run a backtest to see what the signals would have earned."));
  await work(async () => {
    const jobs = await Promise.all((kept("finished") ?? []).map((id) => attempt(`backtest/${id}`)));
    const [last, before] = jobs.flatMap((job) => job?.result ?? []).reverse();
    if (before) latest = resultsOf(before);
    if (last) show(last);
    cancelled = Boolean(kept("running") && kept("cancelled"));
    if (kept("running")) await run(kept("running"));
    else markOld(kept("old"));
  });
}

/** What the store holds, and by name the settings of all that can be run. */
async function offered({ strategies }) {
  const [stored, usual] = await Promise.all([call("data"), call("settings")]);
  const blend = strategies.some((one) => one.capital > 0) ? ["portfolio"] : [];
  const names = new Set([...blend, ...usual.strategies]);
  const settings = (name) =>
    call(`settings?strategy=${name}`).then(
      (reply) => [[name, reply]],
      (error) => (error.status === 404 ? [] : Promise.reject(error)),
    );
  return [stored, Object.fromEntries((await Promise.all([...names].map(settings))).flat())];
}

function cause(error) {
  if (error instanceof Refusal) return prose(inFieldWords(error.message));
  const unreached = error instanceof TypeError || error instanceof DOMException;
  return unreached ? "the service could not be reached; try again" : error.message;
}

async function work(steps) {
  cancelled = false;
  byId("failure").hidden = byId("old").hidden = true;
  fill(byId("stage"));
  showBusy(true);
  try {
    await steps();
  } catch (error) {
    fill(byId("failure"), h("strong", "No result: "), cause(error));
    fill(byId("stage"));
    byId("failure").hidden = false;
    markOld(true);
  }
  keep("running", null);
  keep("cancelled", false);
  showBusy(false);
}

/** Whether the result on show is from before the last try. */
function markOld(old) {
  keep("old", old);
  byId("old").hidden = !(old && latest.length);
}

function showBusy(now) {
  busy = now;
  byId("run").disabled = now;
  byId("cancel").hidden = true;
  byId("progress").hidden = !now;
  byId("progress").removeAttribute("value");
  byId("result").classList.toggle("outdated", now);
}

async function run(id) {
  keep("running", id);
  const result = await follow(id);
  markOld(!result);
  fill(byId("stage"), !result && "Cancelled");
  if (!result) return;
  show(result);
  keep("finished", [...(kept("finished") ?? []), id].slice(-2));
  byId("result").scrollIntoView({ behavior: "smooth" });
}

/** The job's result, or null if it was cancelled. */
async function follow(id) {
  for (; ; await pause(POLL_MS)) {
    byId("cancel").hidden = cancelled;
    // The job outlives a dropped connection, so only a refusal ends the wait.
    const job = await call(`backtest/${id}`, cancelled ? "DELETE" : "GET").catch((error) => {
      if (error.status === 404 && cancelled) return { status: "cancelled" };
      if (error.status === 404)
        throw new Refusal(404, "the service no longer has this backtest; run it again");
      if (error instanceof Refusal) throw error;
    });
    if (!job) continue;
    if (job.status === "failed") throw new Refusal(422, job.error);
    if (job.status === "cancelled") return null;
    if (job.status === "done") return cancelled ? null : job.result;
    if (job.progress) byId("progress").value = job.progress;
    else byId("progress").removeAttribute("value");
    fill(byId("stage"), job.stage, job.progress > 0 && ` ${percent(job.progress, 0)}`);
  }
}

/** A reply is one result, or a comparison. */
const resultsOf = (reply) => reply.results ?? [reply];

function show(reply) {
  const results = resultsOf(reply);
  showResults(byId("result"), results, latest);
  latest = results;
}

byId("order").addEventListener("submit", (event) => {
  event.preventDefault();
  work(async () => run((await call("backtest", "POST", readForm())).id));
});

byId("cancel").addEventListener("click", () => {
  cancelled = byId("cancel").hidden = true;
  keep("cancelled", true);
});
