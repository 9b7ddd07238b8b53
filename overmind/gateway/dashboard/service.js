// Agents, hosts and the list of jobs.

import { colourOf, count, duration, html, note, pill, row, score, show, table } from "./page.js";

export const hostNames = new Map();
export const modelOfJob = new Map();

export function showService(status) {
  for (const host of status.hosts) hostNames.set(host.address, host.name);
  modelOfJob.clear();
  for (const job of status.jobs) modelOfJob.set(job.job, job.model);
  const slots = status.hosts.reduce((total, host) => total + host.slots, 0);
  const agent = (text, alive) => pill(text, alive ? "up" : "down");
  show(
    "agents",
    agent("overseer", true),
    agent(status.allocator ? "allocator" : "no allocator", status.allocator),
    agent(count(status.consumers, "consumer"), status.consumers),
    agent(count(slots, "slot"), slots),
    pill(count(status.open_jobs, "open job"), ""),
  );
  show("hosts", status.hosts.length ? status.hosts.map(hostCard) : note("None. Start one with: overmind producer"));
  const headings = ["Job", "Model", "State", "Time", "Best", "Bound"];
  show("jobs", status.jobs.length ? table(headings, status.jobs.map(jobRow)) : note("None yet. Upload a model and press Solve."));
}

export function showOutage(error) {
  const cause = { 401: "not signed in", 503: "no overseer answers" }[error.status] ?? "the gateway does not answer";
  show("agents", pill(cause, "down"));
}

function hostCard(host) {
  const slot = (running) =>
    running
      ? html("a", { class: "slot", href: `#${running[0]}`, title: running[0], background: colourOf(running[1]) }, running[1])
      : html("span", { class: "slot" }, "idle");
  const facts = ` ${count(host.slots, "slot")} of ${(host.slot_memory / 2 ** 30).toFixed(1)} GiB, speed ${(host.speed / 1e9).toFixed(2)}`;
  return html("div", { class: "host" }, html("b", {}, host.name), html("small", {}, facts), html("div", { class: "slots" }, host.running.map(slot)));
}

function jobRow(job) {
  const link = html("a", { href: `#${job.job}` }, job.job);
  const cells = [link, job.model, pill(job.status ?? job.state), duration(job.seconds), score(job.log10_probability), score(job.log10_upper_bound)];
  return row(cells, location.hash === `#${job.job}` ? { class: "chosen" } : {});
}
