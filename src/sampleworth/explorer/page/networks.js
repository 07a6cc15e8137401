// Choose a network, open one from a file, and fetch the one that the address names.

import * as address from "./address.js";
import { byId, offer, say } from "./dom.js";
import { askOnce } from "./server.js";

const FRESH = { given: new Map(), target: null, state: null };
let shelf, held;

export const forgetTrouble = () => say(byId("trouble"), null);

async function fetched(wanted) {
  const contents = await askOnce("shelf", {});
  if (!contents || contents.error) return contents;
  shelf = contents;
  const key = wanted ?? shelf.first;
  offer(byId("networks"), shelf.networks, key);
  return askOnce("network", { network: key });
}

/** The network's variables and layout, or null when it cannot be had. */
export async function current() {
  const wanted = address.get("network");
  if (!held || (held.wanted !== wanted && held.key !== (wanted ?? shelf?.first)))
    held = { wanted, reply: fetched(wanted) };
  const own = held;
  const network = await own.reply;
  if (own !== held || !network) return null;
  if (network.error) {
    held = null;
    say(byId("trouble"), network.error);
    return null;
  }
  own.key = network.key;
  return network;
}

async function open(file) {
  const limit = shelf?.upload_bytes ?? Infinity;
  if (file.size > limit) {
    const advice = "Compress it with gzip, or give it to `sampleworth explore`.";
    return say(byId("trouble"), `${file.name} is over the page's limit of ${limit / 2 ** 20} MB. ${advice}`);
  }
  byId("open").textContent = "Opening…";
  const reply = await askOnce("upload", file);
  byId("open").textContent = "Open a file…";
  if (reply?.error) say(byId("trouble"), reply.error);
  // A bookmark that was waiting for this file keeps its evidence.
  else if (reply) address.set(reply.key === address.get("network") ? {} : { ...FRESH, network: reply.key });
}

byId("networks").addEventListener("change", ({ target }) => address.set({ ...FRESH, network: target.value }));
byId("open").addEventListener("click", () => byId("file").click());
byId("file").addEventListener("change", async ({ target }) => {
  if (target.files.length) await open(target.files[0]);
  target.value = "";
});
