// Runs the form as a job, and follows it to its end.

import { attempt, call, pause, Refusal } from "./api.js";
import { byId, fill, h } from "./dom.js";
import { prepareForm, readForm } from "./form.js";
import { percent } from "./format.js";
import { showResult } from "./result.js";

const POLL_MS = 400;

let previous = null;
let busy = false;

// Kept for the tab's life, so that a reload finds its job again.
const jobId = () => sessionStorage.getItem("job");

export async function openBacktest() {
  const [data, settings] = await Promise.all([attempt("data"), attempt("settings")]);
  if (!data || !settings) return pause(2000).then(openBacktest);
  byId("run").disabled = !prepareForm(data.series, settings) || busy;
  if (previous || busy) return;
  fill(byId("result"), h("p.empty", "Run a backtest to see what the signals would have earned."));
  if (jobId()) await work(() => follow(jobId()));
}

async function work(steps) {
  showBusy(true);
  byId("failure").hidden = true;
  try {
    await steps();
  } catch (error) {
    const unreached = error instanceof TypeError || error instanceof DOMException;
    const cause = unreached ? "the service could not be reached; try again" : error.message;
    fill(byId("failure"), h("strong", "No result: "), cause);
    fill(byId("stage"));
    byId("failure").hidden = false;
    sessionStorage.removeItem("job");
  }
  showBusy(false);
}

function showBusy(now) {
  busy = now;
  byId("run").disabled = now;
  byId("cancel").hidden = true;
  byId("progress").hidden = !now;
  byId("progress").removeAttribute("value");
  byId("result").classList.toggle("outdated", now);
}

async function follow(id) {
  byId("cancel").hidden = false;
  for (; ; await pause(POLL_MS)) {
    // The job outlives a dropped connection, so only a refusal ends the wait.
    const job = await call(`backtest/${id}`).catch((error) => {
      if (error instanceof Refusal) throw error;
    });
    if (!job) continue;
    if (job.status === "failed") throw new Error(job.error);
    if (job.status === "cancelled") return fill(byId("stage"), "Cancelled");
    if (job.status === "done") return finish(job.result);
    if (job.progress) byId("progress").value = job.progress;
    else byId("progress").removeAttribute("value");
    fill(byId("stage"), job.stage, job.progress > 0 && ` ${percent(job.progress, 0)}`);
  }
}

function finish(result) {
  fill(byId("stage"));
  showResult(byId("result"), result, previous);
  previous = result;
  byId("result").scrollIntoView({ behavior: "smooth" });
}

byId("order").addEventListener("submit", (event) => {
  event.preventDefault();
  work(async () => {
    const { id } = await call("backtest", "POST", readForm());
    sessionStorage.setItem("job", id);
    await follow(id);
  });
});

byId("cancel").addEventListener("click", () => {
  byId("cancel").hidden = true;
  call(`backtest/${jobId()}`, "DELETE").catch(() => {
    byId("cancel").hidden = !busy;
  });
});
