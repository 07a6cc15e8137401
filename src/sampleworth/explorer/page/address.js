// The page's whole state lives after the # of its address, so that any view can be bookmarked.

const GIVEN = "given.";
const listeners = [];
let fields = new URLSearchParams(location.hash.slice(1));
let replacing;

export const get = (name, otherwise) => fields.get(name) ?? otherwise;

/** The findings, as a Map from variable to state. */
export const given = () =>
  new Map([...fields].filter(([key]) => key.startsWith(GIVEN)).map(([key, state]) => [key.slice(GIVEN.length), state]));

function changed({ given: findings, ...changes }) {
  const next = new URLSearchParams([...fields].filter(([key]) => !findings || !key.startsWith(GIVEN)));
  for (const [name, state] of findings ?? []) next.set(GIVEN + name, state);
  for (const [name, value] of Object.entries(changes)) value === null ? next.delete(name) : next.set(name, value);
  return next;
}

export const link = (changes) => `#${changed(changes)}`;

/** Change fields; null removes one. A `passing` change, such as a keystroke, adds nothing to the history. */
export function set(changes, { passing = false } = {}) {
  fields = changed(changes);
  clearTimeout(replacing);
  // Browsers refuse to change the address as often as a slider moves.
  if (passing) replacing = setTimeout(() => history.replaceState(null, "", `#${fields}`), 150);
  else history.pushState(null, "", `#${fields}`);
  for (const listener of listeners) listener();
}

export function onChange(listener) {
  listeners.push(listener);
}

/** Observe a state, or with null take the finding back. */
export function observe(variable, state) {
  const findings = given();
  state === null ? findings.delete(variable) : findings.set(variable, state);
  set({ given: findings });
}

export const newSeed = () => Math.floor(Math.random() * 1e6);

addEventListener("popstate", () => {
  clearTimeout(replacing);
  fields = new URLSearchParams(location.hash.slice(1));
  for (const listener of listeners) listener();
});
