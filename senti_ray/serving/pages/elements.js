// DOM and formatting functions. Text from a user or the server is never parsed as HTML.

export const $ = (id) => document.getElementById(id);

export const createElement = (tag, properties) => Object.assign(document.createElement(tag), properties);

export function fillTable(table, rows) {
  table.replaceChildren();
  for (const cells of rows) {
    const row = table.insertRow();
    for (const cell of cells) row.insertCell().append(cell);
  }
}

export const formatCount = (count) => count.toLocaleString("en");

export const formatPercent = (fraction, digits = 0) => `${(100 * fraction).toFixed(digits)}%`;

export const formatList = (items) => new Intl.ListFormat("en").format(items);

export const formatLanguage = (code) =>
  code === "und" ? "an unidentified language" : new Intl.DisplayNames("en", { type: "language" }).of(code);
