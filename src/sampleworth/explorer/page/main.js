// Show the view that the address names.

import * as abView from "./ab-view.js";
import * as address from "./address.js";
import { byId } from "./dom.js";
import * as networkView from "./network-view.js";
import * as networks from "./networks.js";
import * as samplingView from "./sampling-view.js";

const VIEWS = new Map([
  ["network", networkView],
  ["sampling", samplingView],
  ["ab", abView],
]);
let turn = 0;

async function show() {
  const own = ++turn;
  const name = VIEWS.has(address.get("view")) ? address.get("view") : "network";
  for (const tab of document.querySelectorAll("nav a")) {
    tab.href = address.link({ view: tab.dataset.view });
    tab.ariaCurrent = tab.dataset.view === name ? "page" : null;
  }
  byId("source").hidden = name === "ab";
  const network = name === "ab" ? null : await networks.current();
  if (own !== turn) return;
  for (const [id, view] of VIEWS) {
    byId(id).hidden = id !== name || (name !== "ab" && !network);
    if (byId(id).hidden) view.leave();
    else view.show(network);
  }
}

address.onChange(() => {
  networks.forgetTrouble();
  show();
});
show();
