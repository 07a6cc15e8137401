// The network as cards whose states are buttons, joined by arcs.

import * as address from "./address.js";
import { byId, html, svg } from "./dom.js";
import { frame, isFar, reveal } from "./viewport.js";

const graph = byId("graph");
const percent = (share) => `${100 * (share ?? 0)}%`;
let cards = [], arcs = [], near;

function card(variable, place, width) {
  const states = variable.states.map((state) =>
    html("button", { class: "state", "aria-pressed": "false" }, html("span", { title: state }, state), html("i"), html("output", { "aria-live": "off" })));
  const [left, top] = variable.corner;
  const style = { left: `${left}px`, top: `${top}px`, width: `${width}px`, height: `${variable.height}px` };
  const element = html("div", { class: "card", role: "group", "aria-label": variable.name, "data-place": place, style },
    html("h2", { title: variable.name }, variable.name), html("div", { class: "states" }, states));
  return { variable, element, states };
}

const curve = ({ points: [start, ...rest] }) => `M${start}C${rest.join(" ")}`;
const head = ({ points }) => `M${points.at(-1)}h-4l4,7l4,-7z`;

/** Draw a network anew, and give its cards. */
export function build(network) {
  arcs = network.arcs;
  cards = network.variables.map((variable, place) => card(variable, place, network.card_width));
  near = svg("path", { class: "near" });
  graph.style.setProperty("--labels", `${network.label_width}px`);
  graph.replaceChildren(
    svg("svg", { class: "arcs", width: network.width, height: network.height, "aria-hidden": "true" },
      svg("path", { d: arcs.map(curve).join("") }), svg("path", { class: "heads", d: arcs.map(head).join("") }), near),
    ...cards.map(({ element }) => element));
  frame(network);
  return cards;
}

/** Mark the observed states, and the variables whose findings conflict. */
export function mark(conflict = []) {
  const given = address.given();
  for (const { variable, element, states } of cards) {
    if (!given.has(variable.name) && !element.classList.contains("observed")) continue;
    element.classList.toggle("observed", given.has(variable.name));
    element.classList.toggle("conflict", conflict.includes(variable.name));
    states.forEach((button, place) => (button.ariaPressed = String(variable.states[place] === given.get(variable.name))));
  }
}

/** Show a [value, low, high, short text, full text] for each state of each variable. With none, show no numbers. */
export function fill(posteriors) {
  cards.forEach(({ states }, variable) => states.forEach((button, state) => {
    const [value, low, high, short = "", full = ""] = posteriors?.[variable][state] ?? [];
    const [, bar, output] = button.children;
    if (output.title === full) return;
    output.title = full;
    output.textContent = short;
    button.classList.toggle("withheld", low === null);
    bar.style.cssText = `--value:${percent(value)};--low:${percent(low)};--high:${percent(high)}`;
  }));
}

export function visit({ element, states }) {
  reveal(element);
  states[0].focus({ preventScroll: true });
}

const cardOf = (event) => cards[event.target.closest(".card")?.dataset.place];

/** The nearest card in a direction. A step aside counts for more than a step onward. */
function neighbour({ variable: { corner: [x, y] } }, across, down) {
  const costs = cards.map(({ variable: { corner: [ownX, ownY] } }) => {
    const onward = (ownX - x) * across + (ownY - y) * down;
    return onward > 1 ? onward + (across ? 8 * Math.abs(ownY - y) : Math.abs(ownX - x) / 2) : Infinity;
  });
  const least = Math.min(...costs);
  return least < Infinity ? cards[costs.indexOf(least)] : undefined;
}

graph.addEventListener("click", (event) => {
  const own = cardOf(event);
  if (own && isFar()) return visit(own);
  const state = own?.variable.states[own.states.indexOf(event.target.closest(".state"))];
  if (state !== undefined) address.observe(own.variable.name, address.given().get(own.variable.name) === state ? null : state);
});

const STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
graph.addEventListener("keydown", (event) => {
  const own = cardOf(event), step = STEPS[event.key];
  if (!own || !step || event.altKey || event.metaKey) return;
  event.preventDefault();
  const within = step[1] ? own.states[own.states.indexOf(event.target) + step[1]] : undefined;
  (within ?? neighbour(own, ...step)?.states.at(step[1] < 0 ? -1 : 0))?.focus();
});

for (const type of ["pointerover", "focusin"]) {
  graph.addEventListener(type, (event) => {
    const place = Number(event.target.closest(".card")?.dataset.place);
    near.setAttribute("d", arcs.filter(({ parent, child }) => parent === place || child === place).map(curve).join(""));
  });
}
