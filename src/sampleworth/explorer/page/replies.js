// Show the server's pictures, paragraphs and tables: the same descriptions that plots and reports are drawn from.

import { curves } from "./curves.js";
import { html } from "./dom.js";
import { rows } from "./rows.js";
import { follow } from "./server.js";

function table({ columns, rows: cells, labels, title }) {
  const row = (tag) => (texts) =>
    html(
      "tr",
      {},
      texts.map((text, place) => html(tag, place < labels ? { class: "label" } : {}, text)),
    );
  return html(
    "div",
    { class: "table", tabindex: 0 },
    html(
      "table",
      {},
      title && html("caption", {}, title),
      html("thead", {}, row("th")(columns)),
      html("tbody", {}, cells.map(row("td"))),
    ),
  );
}

export const block = (own) => (own.type === "Table" ? table(own) : html("p", { class: own.tone }, own.text));

function panel(own, beside) {
  const body = own.type === "Curves" ? curves(own, beside > 2 ? 190 : 240) : rows(own);
  return html("div", { class: "panel" }, own.title && html("h3", {}, own.title), body);
}

function picture({ title, subtitle, warning, body }) {
  const line = (panels) =>
    html(
      "div",
      { class: "panels", style: { "--least": panels.length > 2 ? "14rem" : "26rem" } },
      panels.map((own) => panel(own, panels.length)),
    );
  return html(
    "div",
    { class: "picture" },
    html("h2", {}, title),
    html("p", { class: "note" }, subtitle),
    warning && html("p", { class: "refusal" }, warning),
    body.map(line),
  );
}

/** Keep an element filled with the latest reply to a request. */
export function showReplies(element, task, request) {
  return follow(element, task, request, ({ parts = [], error }) => {
    if (error) return element.replaceChildren(html("p", { class: "refusal", role: "alert" }, error));
    element.replaceChildren(
      ...parts.map((part) =>
        part.type === "Picture"
          ? picture(part)
          : html("div", { class: "blocks" }, part.title && html("strong", {}, part.title), part.blocks.map(block)),
      ),
    );
  });
}
