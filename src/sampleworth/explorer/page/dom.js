// Build elements. Strings become text nodes and attribute values, never markup.

export const byId = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") for (const entry of Object.entries(value)) element.style.setProperty(...entry);
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(2)) if (child) element.append(child);
  return element;
}

export const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const hue = (name) => ({ color: `var(--${name})` });

/** Show a message in an element, or hide the element when there is none. */
export function say(element, message) {
  element.textContent = message ?? "";
  element.hidden = !message;
}

/** Fill a select with [value, text] pairs. */
export function offer(select, choices, chosen) {
  select.replaceChildren(...choices.map(([value, text]) => new Option(text, value)));
  select.value = chosen;
}

/** Set what an input shows, unless that is what is being typed. */
export function reflect(input, value) {
  if (input.value !== value) input.value = value;
}
