// The form: a model, its evidence and a question.

import { api } from "./api.js";
import { byId, count, html, note, show } from "./page.js";

const MOST_SHOWN = 200;
const FEW_VARIABLES = 12;
const QUESTIONS = { best: {}, top: { top: 5 }, posterior: { kind: "posterior" }, partial: { partial: true } };

let models = [];
let chosen = null; // the summary of the model whose variables are on show
let variables = [];
const evidence = new Map();

export async function showModels(latest, wanted = byId("model").value) {
  models = latest;
  show("model", models.map((model) => html("option", { value: model.name }, model.name)));
  const model = models.find((one) => one.name === wanted) ?? models[0] ?? null;
  byId("model").value = model?.name ?? "";
  byId("solve").disabled = byId("delete").disabled = !model;
  if (model && model.digest === chosen?.digest) return;
  const loaded = model ? Object.entries(await api("GET", `models/${model.name}`)) : [];
  if (byId("model").value !== (model?.name ?? "")) return;
  [chosen, variables] = [model, loaded];
  evidence.clear();
  byId("find").value = "";
  showEvidence();
}

// Findings that are set stay in view whatever the search, so nothing unseen goes into a query.
function showEvidence() {
  const sought = byId("find").value.trim().toLowerCase();
  const matching = variables.filter(([name]) => !evidence.has(name) && name.toLowerCase().includes(sought));
  const shown = [...variables.filter(([name]) => evidence.has(name)), ...matching.slice(0, MOST_SHOWN)];
  const rest = matching.length > MOST_SHOWN ? [note(`Search to reach ${count(matching.length - MOST_SHOWN, "more variable")}.`)] : [];
  const advice = chosen ? [] : [note("Upload a model: BIF, XMLBIF, NET, XDSL, DNE, UAI, Ergo, BKB or JSON.")];
  byId("find").hidden = variables.length <= FEW_VARIABLES;
  byId("evidence").replaceChildren(...shown.map(findingField), ...rest, ...advice);
}

function findingField([name, states]) {
  const select = html("select", { "aria-label": name }, ["unobserved", ...states].map((state) => html("option", {}, state)));
  select.selectedIndex = 1 + states.indexOf(evidence.get(name));
  select.classList.toggle("set", evidence.has(name));
  select.onchange = () => {
    if (select.selectedIndex) evidence.set(name, states[select.selectedIndex - 1]);
    else evidence.delete(name);
    select.classList.toggle("set", evidence.has(name));
  };
  return html("label", {}, name, select);
}

const reporting = (action) => async (event) => {
  event.preventDefault();
  show("ask-error");
  try {
    await action();
  } catch (error) {
    show("ask-error", error.message);
  }
};

byId("upload").onchange = reporting(async () => {
  const [file] = byId("upload").files;
  byId("upload").value = "";
  const name = file.name.replace(/(\.\w+)?(\.gz)?$/i, "").replace(/^\W+|[^\w.-]+/g, "_").slice(0, 128) || "model";
  if (models.some((model) => model.name === name) && !confirm(`Replace the stored model ${name}?`)) return;
  await api("PUT", `models/${name}`, file);
  await showModels(await api("GET", "models"), name);
});

byId("delete").onclick = reporting(async () => {
  const name = byId("model").value;
  if (!confirm(`Delete the stored model ${name}?`)) return;
  await api("DELETE", `models/${name}`);
  await showModels(await api("GET", "models"));
});

byId("ask").onsubmit = reporting(async () => {
  const query = { evidence: Object.fromEntries(evidence), time: byId("time").valueAsNumber, ...QUESTIONS[byId("question").value] };
  location.hash = (await api("POST", "jobs?wait=0", { model: byId("model").value, ...query })).job;
});

byId("model").onchange = reporting(() => showModels(models));
byId("find").oninput = showEvidence;
byId("clear").onclick = () => {
  evidence.clear();
  showEvidence();
};
