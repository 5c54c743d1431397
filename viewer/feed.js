// Where profiles come from: the page itself, or the `rbsight serve` that sent it.

import { byId, element, fill, pressed } from "#dom";
import { fromBase64 } from "#payload";

/** @typedef {(gzipped: Blob) => Promise<void>} Show */

const POLL_MS = 1000;
// A big recording is fetched less often, so that reading it leaves most of the CPU to the program.
const REST_PER_LOAD = 4;
// The only port that Perfetto's page may fetch from.
const PERFETTO_PORT = "9001";

function showLinks() {
  /** @type {(text: string, href: string) => HTMLElement} */
  const link = (text, href) =>
    Object.assign(element("a", "", text), { href, target: "_blank", rel: "noreferrer" });
  const [firefox, perfetto] = ["firefox", "perfetto"].map((format) => new URL(format, location.href).href);
  fill(
    byId("links"),
    link("Firefox Profiler", `https://profiler.firefox.com/from-url/${encodeURIComponent(firefox)}`),
    location.port === PERFETTO_PORT
      ? link("Perfetto", `https://ui.perfetto.dev/#!/?url=${perfetto}`)
      : link("Perfetto file", perfetto),
    link("Save page", "html"),
  );
}

/** @param {Show} show */
async function follow(show) {
  const live = byId("live");
  let paused = false;
  let shown = "";
  live.addEventListener("click", () => {
    paused = !paused;
    fill(pressed(live, !paused), paused ? "Paused" : "Live");
  });
  for (;;) {
    const started = performance.now();
    /** @type {{ version: string, running: boolean } | null} */
    const status = await fetch("status").then(
      (response) => response.json(),
      () => null,
    );
    const stale = status && status.version !== shown;
    const response = stale && !paused ? await fetch("data").catch(() => null) : null;
    if (status && response) {
      if (response.ok) await show(await response.blob());
      else fill(byId("message"), status.running ? "Waiting for the first samples…" : await response.text());
      if (response.ok || !status.running) shown = status.version;
    }
    if (!status) fill(byId("message"), "The server has ended, and could not send a profile.");
    live.hidden = !status?.running && !paused;
    byId("links").hidden = !status;
    await new Promise((wake) =>
      setTimeout(wake, Math.max(POLL_MS, REST_PER_LOAD * (performance.now() - started))),
    );
  }
}

/** @param {Show} show is called for each version of the profile */
export function watchProfile(show) {
  const embedded = document.getElementById("data");
  if (embedded) {
    embedded.remove();
    return show(fromBase64(embedded.textContent ?? ""));
  }
  showLinks();
  return follow(show);
}
