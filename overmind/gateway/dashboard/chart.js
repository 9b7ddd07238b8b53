// The best-and-bound curve, above a timeline of which engine ran in which slot. They share one time axis.

import { colourOf, duration, html, score, svg } from "./page.js";
import { hostNames } from "./service.js";

const LEFT = 92, RIGHT = 16, TOP = 8, CURVE = 190, AXIS = 26, LANE = 20, ALL_LANES = 240;

export function slotName(slot) {
  const [producer, index] = slot.split("/");
  return `${hostNames.get(producer) ?? producer} #${Number(index) + 1}`;
}

export function chartOf(course, { width, logTime }, marked, pick) {
  const end = Math.max(course.seconds, 1e-3);
  const start = logTime ? Math.max(1e-4, Math.min(end / 10, course.decisions[0].seconds, course.trace[0]?.seconds ?? end)) : 0;
  const warp = logTime ? (seconds) => Math.log(Math.max(seconds, start)) : (seconds) => seconds;
  const x = (seconds) => LEFT + ((width - LEFT - RIGHT) * (warp(seconds) - warp(start))) / (warp(end) - warp(start));
  const curveHeight = course.trace.length || course.bounds.length ? CURVE : 0;
  const turns = turnsOf(course.decisions, end);
  const lanesTop = TOP + curveHeight + AXIS;
  const lane = Math.min(LANE, ALL_LANES / turns.size);
  const height = lanesTop + lane * turns.size;
  const times = (logTime ? decades(start, end) : ticks(0, end)).flatMap((seconds) => [
    svg("line", { class: "grid", x1: x(seconds), x2: x(seconds), y1: TOP, y2: TOP + curveHeight + 4 }),
    svg("text", { x: x(seconds), y: TOP + curveHeight + 17, "text-anchor": "middle" }, duration(seconds)),
  ]);
  const lanes = [...turns].flatMap(([slot, stretches], place) => [
    lane >= 12 && svg("text", { x: LEFT - 8, y: lanesTop + lane * (place + 0.65), "text-anchor": "end" }, slotName(slot).slice(-14)),
    ...stretches.map(({ engine, decision, until }) => {
      const box = { x: x(decision.seconds), y: lanesTop + lane * place, width: Math.max(0.5, x(until) - x(decision.seconds)), height: lane * 0.85 };
      const title = svg("title", {}, `${engine} on ${slotName(slot)}, from ${duration(decision.seconds)}`);
      return svg("rect", { class: "turn", ...box, fill: colourOf(engine), onpointerdown: () => pick(decision) }, title);
    }),
  ]);
  const marker = svg("line", { class: "marker", x1: x(marked.seconds), x2: x(marked.seconds), y1: TOP, y2: height });
  const engines = new Set([...turns.values()].flat().map((turn) => turn.engine));
  const key = (name, background) => html("span", {}, html("i", { background }), name);
  const label = "The best answer and the bound over time, and the engine in each slot";
  return [
    svg("svg", { width, height, role: "img", "aria-label": label }, times, curveHeight ? curves(course, x, end) : [], lanes, marker),
    html("div", { class: "legend" }, [...engines].map((engine) => key(engine, colourOf(engine)))),
  ];
}

function curves(course, x, end) {
  const best = course.trace.map((step) => [step.seconds, step.log10_probability]);
  const bound = course.bounds.map((step) => [step.seconds, step.log10_upper_bound]);
  const values = [...best, ...bound].map(([, value]) => value);
  const margin = 0.08 * (Math.max(...values) - Math.min(...values)) || 0.5;
  const [low, high] = [Math.min(...values) - margin, Math.max(...values) + margin];
  const y = (value) => TOP + (CURVE * (high - value)) / (high - low);
  const staircase = (name, steps, lift) => {
    if (!steps.length) return [];
    const path = steps.map(([seconds, value], place) => (place ? `H${x(seconds)}V${y(value)}` : `M${x(seconds)} ${y(value)}`));
    return [
      svg("path", { class: name, d: `${path.join("")}H${x(end)}` }),
      svg("text", { x: x(end) - 4, y: y(steps.at(-1)[1]) + lift, "text-anchor": "end" }, name),
    ];
  };
  const levels = ticks(low, high).flatMap((value) => [
    svg("line", { class: "grid", x1: LEFT, x2: x(end), y1: y(value), y2: y(value) }),
    svg("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, String(+value.toPrecision(9))),
  ]);
  const finds = course.trace.map((step) => {
    const title = svg("title", {}, `${score(step.log10_probability)}, by ${step.engine} on ${step.host}`);
    return svg("circle", { cx: x(step.seconds), cy: y(step.log10_probability), r: 3.2, fill: colourOf(step.engine) }, title);
  });
  return [...levels, ...staircase("bound", bound, -6), ...staircase("best", best, 15), ...finds];
}

function turnsOf(decisions, end) {
  const turns = new Map();
  for (const decision of decisions) {
    for (const [slot, engine] of Object.entries(decision.changes)) {
      if (!turns.has(slot)) turns.set(slot, []);
      const last = turns.get(slot).at(-1);
      if (last) last.until = Math.min(last.until, decision.seconds);
      if (engine) turns.get(slot).push({ engine, decision, until: end });
    }
  }
  return turns;
}

const range = (first, last) => Array.from({ length: Math.max(0, last - first + 1) }, (_, place) => first + place);
const decades = (low, high) => range(Math.ceil(Math.log10(low)), Math.floor(Math.log10(high))).map((power) => 10 ** power);

function ticks(low, high) {
  const unit = 10 ** Math.floor(Math.log10((high - low) / 6));
  const step = unit * [1, 2, 5, 10].find((multiple) => (high - low) / (unit * multiple) <= 6);
  return range(Math.ceil(low / step), Math.floor(high / step)).map((place) => place * step);
}
