// What each process's RSS is made of, and what holds the heap's objects. Both are the report's.

import { Lists, naming, numberCell, table } from "#cells";
import { siteLink } from "#details";
import { byId, element, fill, swatch, titled } from "#dom";
import { shortTitle } from "#profile";
import { bytes } from "#units";

const FIRST_ROWS = 10;

/** Each part's key in the report, which with "_bytes" names its counter; its title; and its colour. */
export const RSS_PARTS = [
  ["ruby_heap", "Ruby heap", "gc"],
  ["malloc_used", "malloc, used", "io"],
  ["malloc_free", "malloc, free", "of-gem"],
  ["jit", "JIT code", "ruby"],
  ["files", "Files", "lock"],
  ["profiler", "Profiler", "starved"],
  ["other", "Other", "unknown"],
];

/** @param {import("#header").ProcessRow} process */
const sizeOf = ({ memory }) => RSS_PARTS.reduce((sum, [key]) => sum + (memory?.[key] ?? 0), 0);

/**
 * @param {import("#header").ProcessRow} process
 * @param {number} largest the size that fills the bar
 */
function partsRow(process, largest) {
  const pieces = RSS_PARTS.map(([key, title, color]) => {
    const size = process.memory?.[key] ?? 0;
    const piece = titled(swatch(color), `${title}: ${bytes(size)}`);
    piece.style.width = `${(100 * size) / largest}%`;
    return piece;
  });
  const sizes = [sizeOf(process), ...RSS_PARTS.map(([key]) => process.memory?.[key] ?? 0)];
  const name = element("div", "name", `${process.pid} ${shortTitle(process)}`);
  return element(
    "tr",
    "",
    ...sizes.map((size) => numberCell(size, "bytes")),
    element("td", "", name, element("div", "parts", ...pieces)),
  );
}

/** @param {import("#store").Store} store */
export function mountMemory(store) {
  const draw = () => {
    const { report } = store.state.profile.header;
    const processes = report.processes.filter(sizeOf).sort((a, b) => sizeOf(b) - sizeOf(a));
    const [shownProcesses, moreProcesses] = lists.cut("processes", processes, FIRST_ROWS);
    const parts = table(
      ["RSS", ...RSS_PARTS.map(([, title]) => title)],
      "Process",
      shownProcesses.map((process) => partsRow(process, sizeOf(processes[0]))),
    );
    RSS_PARTS.forEach(([, , color], index) => parts.rows[0].cells[index + 1].prepend(swatch(color)));
    fill(byId("rss-parts"), processes.length > 0 && parts, moreProcesses);

    const [holders, moreHolders] = lists.cut("holders", report.holders, FIRST_ROWS);
    const rows = holders.map((holder) =>
      element(
        "tr",
        "",
        numberCell(holder.bytes, "bytes"),
        numberCell(holder.retained_bytes, "bytes"),
        numberCell(holder.objects, "count"),
        element(
          "td",
          "",
          element("div", "name", ...naming(holder.path, holder.class ?? "")),
          holder.allocated_in && siteLink(store, holder.allocated_in, "allocates them"),
        ),
      ),
    );
    fill(
      byId("holders"),
      rows.length > 0 && table(["Bytes", "Only here", "Objects"], "Held by", rows),
      moreHolders,
    );
    byId("memory-section").hidden = !processes.length && !rows.length;
  };
  const lists = new Lists(draw);
  store.on(["profile"], draw);
}
