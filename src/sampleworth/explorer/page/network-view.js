// The network view: click a state to observe it, and every posterior follows.

import * as address from "./address.js";
import { byId, say } from "./dom.js";
import { showFindings } from "./findings.js";
import { build, fill, mark } from "./graph.js";
import { block } from "./replies.js";
import { searchAmong } from "./search.js";
import { cancel, follow } from "./server.js";

const HINT = "Click a state to observe it, and click it again to take that back.";
let drawn;

function showEvidence(conflict) {
  mark(conflict);
  showFindings(byId("observed"), { hint: HINT, conflict, refuge: byId("viewport") });
}

export function show(network) {
  showEvidence();
  if (drawn !== network) {
    byId("worth").replaceChildren();
    searchAmong(build(network));
    mark();
  }
  drawn = network;
  const request = { network: network.key, given: Object.fromEntries(address.given()) };
  follow(byId("graph"), "posteriors", request, (reply) => {
    fill(reply.posteriors);
    say(byId("conflict"), reply.error);
    byId("worth").replaceChildren(...(reply.blocks ?? []).map(block));
    if (reply.conflict) showEvidence(reply.conflict);
  });
}

export const leave = () => cancel("posteriors");
