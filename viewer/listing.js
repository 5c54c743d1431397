// A method's lines with their time, and with their code where the page has it.

import { numberCell, table, valueCell } from "#cells";
import { element } from "#dom";

/** @typedef {import("#profile").Profile} Profile */

/**
 * @param {Profile} profile
 * @param {number} method
 */
function sourceOf(profile, method) {
  const { sources, strings } = profile.header;
  const source = sources?.find(({ file }) => strings[file] === profile.methods[method].file);
  /** @type {Map<number, string>} */
  const texts = new Map();
  for (const [code, first, last] of source?.extents ?? [])
    for (let line = first; source && profile.methodOf[code] === method && line <= last; line++)
      texts.set(line, source.lines[line].replaceAll("\t", "  "));
  return { texts, changed: source?.changed };
}

/**
 * Why the code is missing, or may be wrong.
 * @param {Profile} profile
 * @param {number} method
 * @param {ReturnType<typeof sourceOf>} source
 * @returns {import("#dom").Child[]}
 */
function remark(profile, method, { texts, changed }) {
  /** @param {string} text */
  const code = (text) => element("code", "code", text);
  if (changed) return ["The file was changed after the recording, so its lines may have moved."];
  if (texts.size || profile.methods[method].owner !== "application") return [];
  if (profile.header.sources) return ["The file could not be read where this page was made."];
  return [
    "This page has no source. ",
    code("rbsight serve"),
    " shows it, and ",
    code("rbsight view --source"),
    " saves it.",
  ];
}

/**
 * @param {import("#store").Store} store
 * @param {ReturnType<typeof import("#sums").measureFocus>} focus
 */
export function listing(store, { lines, total }) {
  const { profile, method } = store.state;
  const source = sourceOf(profile, method);
  const { texts } = source;
  const numbers = [...new Set([...texts.keys(), ...lines.keys()])].sort(
    (a, b) => (a || Infinity) - (b || Infinity),
  );
  const margin = [...texts.values()].reduce(
    (least, text) => (text.trim() ? Math.min(least, text.search(/\S/)) : least),
    Infinity,
  );
  const rows = numbers.map((line, index) => {
    const sums = lines.get(line);
    const skips = texts.size && index && line !== numbers[index - 1] + 1;
    const cells = sums
      ? [valueCell(store, sums.total, total), numberCell(sums.self, store.metric.unit)]
      : [element("td", ""), element("td", "")];
    const text = line ? (texts.get(line)?.slice(margin) ?? "") : "(line unknown)";
    const code = element(
      "div",
      "line code",
      element("span", "faint", String(line || "?")),
      element("span", "", text),
    );
    const row = element("tr", skips ? "skips" : "", ...cells, element("td", "", code));
    row.style.setProperty("--heat", `${(40 * (sums?.total ?? 0)) / total}%`);
    return row;
  });
  const note = remark(profile, method, source);
  return element(
    "section",
    "listing",
    table(["Total", "Own"], "Line", rows),
    note.length > 0 && element("p", "faint remark", ...note),
  );
}
