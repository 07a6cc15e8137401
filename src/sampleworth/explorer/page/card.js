// One variable's card. While it is open, each state is a button with a bar.

import { html } from "./dom.js";

const percent = (share) => `${100 * (share ?? 0)}%`;

export class Card {
  buttons = [];
  #observed;
  #posterior;

  constructor(variable, place, width) {
    const [left, top] = variable.corner;
    const style = { left: `${left}px`, top: `${top}px`, width: `${width}px`, height: `${variable.height}px` };
    this.variable = variable;
    this.element = html(
      "div",
      { class: "card", role: "group", "aria-label": variable.name, "data-place": place, style },
      html("h2", { title: variable.name }, variable.name),
    );
  }

  /** Gives the buttons. */
  open() {
    if (this.buttons.length) return this.buttons;
    this.buttons = this.variable.states.map((state) =>
      html(
        "button",
        { class: "state" },
        html("span", { title: state }, state),
        html("i"),
        html("output", { "aria-live": "off" }),
      ),
    );
    this.#paint();
    this.element.append(html("div", { class: "states" }, this.buttons));
    return this.buttons;
  }

  close() {
    if (this.buttons.length) this.element.lastChild.remove();
    this.buttons = [];
  }

  mark(observed, inConflict) {
    this.element.classList.toggle("observed", observed !== undefined);
    this.element.classList.toggle("conflict", inConflict);
    if (observed === this.#observed) return;
    this.#observed = observed;
    this.#paint();
  }

  /** Take a [value, low, high, short text, full text] for each state, or nothing. */
  fill(posterior) {
    this.#posterior = posterior;
    this.#paint();
  }

  #paint() {
    this.buttons.forEach((button, place) => {
      const [value, low, high, short = "", full = ""] = this.#posterior?.[place] ?? [];
      const [, bar, output] = button.children;
      button.ariaPressed = String(this.variable.states[place] === this.#observed);
      button.classList.toggle("withheld", low === null);
      bar.style.cssText = `--value:${percent(value)};--low:${percent(low)};--high:${percent(high)}`;
      Object.assign(output, { title: full, textContent: short });
    });
  }
}
