// Where profiles come from: the page itself, or the `rbsight serve` that sent it.

import { byId, element, fill, pressed } from "#dom";
import { fromBase64, unpack } from "#payload";
import { Profile } from "#profile";

/** @typedef {(profile: Profile, afresh?: boolean) => void} Show `afresh` when it covers another time */

const POLL_MS = 1000;
// A big recording is fetched less often, so that reading it leaves most of the CPU to the program.
const REST_PER_LOAD = 4;
// The only port that Perfetto's page may fetch from.
const PERFETTO_PORT = "9001";

/** @param {string} window the end of each address */
function showLinks(window) {
  /** @type {(text: string, href: string) => HTMLElement} */
  const link = (text, href) =>
    Object.assign(element("a", "", text), { href, target: "_blank", rel: "noreferrer" });
  const [firefox, perfetto] = ["firefox", "perfetto"].map(
    (format) => new URL(format + window, location.href).href,
  );
  fill(
    byId("links"),
    link("Firefox Profiler", `https://profiler.firefox.com/from-url/${encodeURIComponent(firefox)}`),
    location.port === PERFETTO_PORT
      ? link("Perfetto", `https://ui.perfetto.dev/#!/?url=${perfetto}`)
      : link("Perfetto file", perfetto),
    link("Save page", `html${window}`),
  );
}

/** @param {number} ms */
const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

/** @param {Response} response */
const profileOf = async (response) => new Profile(await unpack(await response.arrayBuffer()));

export class Feed {
  served = !document.getElementById("data");
  /** Whether a window of the input is shown, or is being read. */
  inDetail = false;
  /** @type {Profile | null} */
  #whole = null;
  #pointerIsDown = false;
  #requests = 0;

  /** @param {Show} show is called for each profile */
  constructor(show) {
    this.show = show;
    for (const type of ["pointerdown", "pointerup", "pointercancel", "contextmenu", "blur"])
      addEventListener(type, () => (this.#pointerIsDown = type === "pointerdown"), type !== "blur");
  }

  async start() {
    if (this.served) return this.#follow();
    const embedded = byId("data");
    embedded.remove();
    this.show(new Profile(await unpack(fromBase64(embedded.textContent ?? ""))));
  }

  /**
   * Shows a window of the input as finely as the server has it. With a third time, compares its two parts.
   * @param {number[]} times in seconds since the epoch
   */
  async showDetail(...times) {
    const request = ++this.#requests;
    const wasInDetail = this.inDetail;
    this.inDetail = true;
    fill(byId("progress"), "Reading…");
    const response = await fetch(`data/${times.join("/")}`).catch(() => null);
    const result = response?.ok
      ? await profileOf(response)
      : ((await response?.text()) ?? "the server has ended");
    if (request !== this.#requests) return;
    fill(byId("progress"), typeof result === "string" && `That cannot be shown: ${result}`);
    if (typeof result === "string") return void (this.inDetail = wasInDetail);
    showLinks(`/${times[2] ?? times[0]}/${times[1]}`);
    this.show(result, true);
  }

  showWhole() {
    this.#requests++;
    this.inDetail = false;
    fill(byId("progress"));
    showLinks("");
    if (this.#whole) this.show(this.#whole, true);
  }

  /** @param {Profile} profile */
  async #update(profile) {
    this.#whole = profile;
    // Nothing may move or be replaced under a drag or a click.
    while (this.#pointerIsDown) await sleep(100);
    if (!this.inDetail) this.show(profile);
  }

  async #follow() {
    const live = byId("live");
    let paused = false;
    let shown = "";
    showLinks("");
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
      const stale = status && status.version !== shown && !paused && !this.inDetail;
      const response = stale ? await fetch("data").catch(() => null) : null;
      const profile = response?.ok && (await profileOf(response));
      const rest = Math.max(POLL_MS, REST_PER_LOAD * (performance.now() - started));
      if (status && response) {
        if (profile) await this.#update(profile);
        else fill(byId("message"), status.running ? "Waiting for the first samples…" : await response.text());
        if (profile || !status.running) shown = status.version;
      }
      if (!status) fill(byId("message"), "The server has ended, and could not send a profile.");
      live.hidden = !status?.running && !paused;
      byId("links").hidden = !status;
      await sleep(rest);
    }
  }
}
