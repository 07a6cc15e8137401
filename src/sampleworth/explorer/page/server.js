// Ask the server. A new request for a task cancels the one before it, here and there.

const TAB = crypto.randomUUID();
const running = new Map();
const UNREACHABLE = "The explorer has stopped. Start it again with `sampleworth explore`, then reload this page.";

export function cancel(task) {
  running.get(task)?.abort();
}

async function* replies(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const lines = (rest + part.value).split("\n");
    rest = lines.pop();
    // Each reply replaces the earlier ones, so a slow page skips to the latest.
    if (lines.length) yield JSON.parse(lines.at(-1));
  }
}

/** Yield each reply to a request, which is an object or a file. The last has `done`, and `error` if it failed. */
export async function* ask(task, request) {
  cancel(task);
  const controller = new AbortController();
  running.set(task, controller);
  const isFile = request instanceof File;
  try {
    const response = await fetch(`api/${task}${isFile ? `?${new URLSearchParams({ name: request.name })}` : ""}`, {
      method: "POST",
      headers: { "X-Tab": TAB },
      body: isFile ? request : JSON.stringify(request),
      signal: controller.signal,
    });
    if (!response.ok) return yield { done: true, error: await response.text() };
    for await (const reply of replies(response)) if (!controller.signal.aborted) yield reply;
  } catch {
    if (!controller.signal.aborted) yield { done: true, error: UNREACHABLE };
  }
}

/** The last reply, or nothing if a newer request replaced this one. */
export async function askOnce(task, request) {
  let last;
  for await (last of ask(task, request));
  return last?.done ? last : undefined;
}

/** Hand each reply to `show`, and mark `element` as stale until the first and as busy until the last. */
export async function follow(element, task, request, show) {
  element.classList.add("stale");
  element.ariaBusy = "true";
  for await (const reply of ask(task, request)) {
    element.classList.remove("stale");
    show(reply);
    element.ariaBusy = String(!reply.done);
  }
}
