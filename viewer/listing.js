// A method's lines with their time, and with their code where the page has it.

import { numberCell, table, valueCell } from "#cells";
import { element } from "#dom";

/** @typedef {import("#profile").Profile} Profile */

// A method that is longer starts with only its first line, those that have this share, and their neighbours.
const LONG_METHOD = 25;
const NOTABLE_SHARE = 0.02;
const NEIGHBOURS = 2;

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
  if (profile.header.sources)
    return ["The file could not be read where this page was made, or is neither Ruby nor a template."];
  return [
    "This page has no source. ",
    code("rbsight serve"),
    " shows it, and ",
    code("rbsight view --source"),
    " saves it.",
  ];
}

/**
 * What wraps stays to the right of the line's indentation.
 * @param {number} line
 * @param {string} text
 */
function codeCell(line, text) {
  const code = element("span", "", line ? text : "(line unknown)");
  code.style.setProperty("--indent", `${Math.max(text.search(/\S/), 0) + 2}ch`);
  return element("td", "", element("div", "line code", element("span", "faint", String(line || "?")), code));
}

/**
 * @param {import("#store").Store} store
 * @param {ReturnType<typeof import("#sums").measureFocus>} focus
 * @param {import("#cells").Lists} lists
 */
export function listing(store, { lines, total }, lists) {
  const { profile, method } = store.state;
  const source = sourceOf(profile, method);
  const { texts } = source;
  /** @type {(a: number, b: number) => number} */
  const inOrder = (a, b) => (a || Infinity) - (b || Infinity);
  const all = [...new Set([...texts.keys(), ...lines.keys()])].sort(inOrder);
  const notable = [...lines].flatMap(([line, sums]) => (sums.total >= NOTABLE_SHARE * total ? [line] : []));
  const first = all.filter(
    (line, index) => !index || notable.some((hot) => Math.abs(line - hot) <= NEIGHBOURS),
  );
  const [shown, more] = lists.cut(
    `lines ${method}`,
    [...new Set([...first, ...all])],
    all.length > LONG_METHOD && notable.length ? first.length : all.length,
  );
  const margin = [...texts.values()].reduce(
    (least, text) => (text.trim() ? Math.min(least, text.search(/\S/)) : least),
    Infinity,
  );
  const rows = shown.sort(inOrder).map((line, index) => {
    const sums = lines.get(line);
    const cells = sums
      ? [valueCell(store, sums.total, total), numberCell(sums.self, store.metric.unit)]
      : [element("td", ""), element("td", "")];
    const skips = texts.size && index && line !== shown[index - 1] + 1;
    const row = element(
      "tr",
      skips ? "skips" : "",
      ...cells,
      codeCell(line, texts.get(line)?.slice(margin) ?? ""),
    );
    row.style.setProperty("--heat", `${(40 * (sums?.total ?? 0)) / total}%`);
    return row;
  });
  const note = remark(profile, method, source);
  return element(
    "section",
    "listing",
    table(["Total", "Leaf"], "Line", rows),
    more,
    note.length > 0 && element("p", "faint remark", ...note),
  );
}
