// A result, as a person reads it.

import { count, html, note, row, score, table } from "./page.js";

const MOST_SHOWN = 2000;
const heading = (text) => html("h3", {}, text);
const scrolling = (content) => html("div", { class: "scroll" }, content);
const rest = (entries) => entries.length > MOST_SHOWN && note(`The API gives ${count(entries.length - MOST_SHOWN, "more variable")}.`);

export function answerOf(result) {
  if (result.status === "impossible") {
    const cause = result.clash?.length ? `These findings clash: ${result.clash.join(", ")}.` : "";
    return [html("p", { class: "error" }, `The evidence is impossible. ${cause}`)];
  }
  if (result.kind === "cases") return [note(`Part of a batch: ${count(result.explanations.length, "case")}.`)];
  if (result.posteriors) return posteriors(result);
  return result.assignment ? explanation(result) : [note("No answer was found in the time.")];
}

function explanation(result) {
  const entries = Object.entries(result.assignment);
  const lacksRule = (name) => Object.hasOwn(result.unsupported ?? {}, name);
  const finding = ([name, state]) =>
    html("div", lacksRule(name) ? { class: "error" } : {}, html("span", {}, name), html("b", {}, state, lacksRule(name) && " (no rule)"));
  const title = { optimal: "The most probable explanation, proved", incomplete: "The least incomplete world" }[result.status];
  const chance = result.posterior == null ? "" : `; P(explanation | evidence) = ${result.posterior.toPrecision(3)}`;
  const differences = (other) =>
    Object.entries(other.assignment).filter(([name, state]) => result.assignment[name] !== state).map((pair) => pair.join(" = ")).join(", ");
  const ranks = result.explanations.map((other, place) => row([String(place + 1), score(other.log10_probability), differences(other)]));
  return [
    heading((title ?? "The best explanation found") + chance),
    html("div", { class: "states" }, entries.slice(0, MOST_SHOWN).map(finding)),
    rest(entries),
    ranks.length > 1 && scrolling(table(["Rank", "log₁₀ P", "Differs by"], ranks)),
  ];
}

function posteriors(result) {
  const entries = Object.entries(result.posteriors);
  const rows = entries.slice(0, MOST_SHOWN).flatMap(([name, chances]) =>
    Object.entries(chances).map(([state, value], place) => {
      const error = result.errors ? ` ± ${result.errors[name][state].toPrecision(2)}` : "";
      return row([place ? "" : name, state, value.toFixed(4) + error, html("progress", { value })]);
    }),
  );
  const title = result.exact ? "Exact posteriors" : `Posteriors estimated from ${count(result.samples, "sample")}`;
  return [heading(title), scrolling(table(["Variable", "State", "Probability", ""], rows)), rest(entries)];
}
