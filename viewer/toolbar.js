// The pickers, the search and the switches, with their keys.

import { button, byId, element, fill, pressed, swatch, titled, typed } from "#dom";
import { UNFILTERED, isFiltered, mayRest } from "#filter";
import { labelId } from "#profile";
import { describeLatency } from "#requests";
import { duration } from "#units";

/** @typedef {import("#store").Store} Store */

// Labels such as trace ids have a value for each request, which no menu can hold.
const MOST_VALUES = 200;
const FAMILY = "family ";

/**
 * @param {string} title
 * @param {HTMLOptionElement[]} options
 */
function optionGroup(title, options) {
  const group = element("optgroup", "", ...options);
  group.label = title;
  return group;
}

/** @param {import("#profile").Profile} profile */
function labelOptions(profile) {
  const uses = new Float64Array(profile.tables.labels.key.length);
  for (const name of new Set(["requests", ...profile.header.metrics.map(({ table }) => table)])) {
    const { labels } = profile.tables[name];
    for (let row = 0; uses.length > 1 && row < labels.length; row++) uses[labels[row]]++;
  }
  /** @type {Map<string, Map<string, number>>} */
  const keys = new Map();
  uses.forEach((times, set) => {
    for (const [key, value] of times ? profile.labels(set) : []) {
      const values = keys.get(key) ?? new Map();
      keys.set(key, values.set(value, (values.get(value) ?? 0) + times));
    }
  });
  return [...keys].map(([key, values]) => {
    const commonest = [...values].sort((a, b) => b[1] - a[1]).slice(0, MOST_VALUES);
    const options = commonest.map(([value]) => new Option(value, labelId(key, value)));
    const title = values.size > MOST_VALUES ? `${key} (the ${MOST_VALUES} commonest)` : key;
    return optionGroup(
      title,
      options.sort((a, b) => a.text.localeCompare(b.text)),
    );
  });
}

/** @param {import("#store").State} state */
function threadOptions({ profile, process }) {
  /** @type {Map<number, HTMLOptGroupElement>} */
  const groups = new Map();
  /** @type {Map<string, number>} */
  const families = new Map();
  for (const thread of profile.header.threads) {
    if (process && thread.process !== process) continue;
    const group = groups.get(thread.process) ?? optionGroup(profile.processName(thread.process), []);
    group.append(new Option(profile.fullThreadName(thread.id), String(thread.id)));
    groups.set(thread.process, group);
    families.set(thread.family, (families.get(thread.family) ?? 0) + 1);
  }
  const pools = [...families].filter(([, size]) => size > 1);
  return [
    ...pools.map(([name, size]) => new Option(`${name} (${size} threads)`, FAMILY + name)),
    ...groups.values(),
  ];
}

/**
 * Leaves a menu that has not changed alone, since a live recording would otherwise keep closing it.
 * @param {HTMLSelectElement} picker
 * @param {HTMLElement[]} options
 */
function offer(picker, options) {
  const same =
    options.length === picker.children.length &&
    options.every((node, i) => node.isEqualNode(picker.children[i]));
  if (!same) fill(picker, ...options);
  if (picker.parentElement)
    picker.parentElement.hidden = picker.id !== "metric" && picker.length < (picker.id === "label" ? 2 : 3);
}

/** @param {Store} store */
function mountPickers(store) {
  const [metric, process, thread, label] = ["metric", "process", "thread", "label"].map((id) =>
    typed(id, HTMLSelectElement),
  );
  metric.addEventListener("change", () => store.set({ metric: metric.value }));
  process.addEventListener("change", () =>
    store.set({ process: Number(process.value), thread: 0, family: "" }),
  );
  thread.addEventListener("change", () =>
    store.set({
      thread: Number(thread.value) || 0,
      family: thread.value.startsWith(FAMILY) ? thread.value.slice(FAMILY.length) : "",
    }),
  );
  label.addEventListener("change", () => store.set({ label: label.value }));
  byId("reset").addEventListener("click", () => store.set(UNFILTERED));

  store.on(["profile"], () => {
    const { profile } = store.state;
    const { metrics, processes } = profile.header;
    offer(
      metric,
      metrics.map(({ name, title }) => new Option(title[0].toUpperCase() + title.slice(1), name)),
    );
    offer(process, [
      new Option("All", "0"),
      ...processes.map(({ id }) => new Option(profile.processName(id), String(id))),
    ]);
    offer(label, [new Option("All", ""), ...labelOptions(profile)]);
  });
  store.on(["profile", "process"], () =>
    offer(thread, [new Option("All", "0"), ...threadOptions(store.state)]),
  );
  store.on(["weights"], () => {
    const { state } = store;
    metric.value = store.metric.name;
    process.value = String(state.process);
    thread.value = state.family ? FAMILY + state.family : String(state.thread);
    label.value = state.label;
    // A table can pick a value that is too rare for the menu.
    if (label.selectedIndex < 0)
      label.append(new Option(JSON.parse(state.label)[1], state.label, false, true));
    for (const picker of [process, thread, label])
      picker.classList.toggle("active", picker.selectedIndex !== 0);
    byId("reset").hidden = !isFiltered(state);
    fill(byId("total"), store.amount(store.total));
    byId("total").dataset.value = String(store.total);
  });
}

/** @param {Store} store */
function mountBusy(store) {
  const box = typed("busy", HTMLInputElement);
  box.addEventListener("change", () => store.set({ busy: box.checked }));
  store.on(["weights"], () => {
    const { profile, busy } = store.state;
    const resting = mayRest(store.metric) && profile.has(store.metric.table, "resting");
    box.checked = busy;
    byId("busy-label").hidden = !resting;
    const canWait = store.metric.name !== "wall" && profile.hasMetric("wall") && isFiltered(store.state);
    byId("flame-empty").hidden = store.total > 0;
    fill(
      byId("flame-empty"),
      `No ${store.metric.title} ${isFiltered(store.state) ? "passes the filters" : "was recorded"}.`,
      canWait && button("quiet link", "wall", () => store.set({ metric: "wall" }, true), "Show wall time"),
      resting &&
        busy &&
        button("quiet link", "rest", () => store.set({ busy: false }), "Count waits for work"),
    );
  });
}

/** @param {Store} store */
function mountChips(store) {
  byId("range").addEventListener("click", () => store.set({ range: null }));
  byId("latency").addEventListener("click", () => store.set({ latency: null }));
  store.on(["range", "latency", "metric"], () => {
    const { profile, range, latency } = store.state;
    byId("range").hidden = !range;
    byId("latency").hidden = !latency;
    if (latency) fill(byId("latency"), `Requests of ${describeLatency(latency)}`);
    if (!range) return;
    const span = range[1] - range[0];
    const remark = store.metric.census ? "the heap is that of the last census" : duration(span);
    fill(byId("range"), `${profile.clock.describe(range, span / 20)} (${remark})`);
  });
}

/** @param {import("#profile").Profile} profile */
function statesOf({ tables }) {
  const { state } = tables.time;
  let seen = 0;
  for (let row = 0; row < state.length; row++) seen |= 1 << state[row];
  return seen;
}

/** @param {Store} store */
function mountStates(store) {
  store.on(["profile", "hiddenStates"], () => {
    const { profile, hiddenStates } = store.state;
    const seen = profile.once(statesOf);
    const chips = profile.header.states.map((name, state) => {
      const toggle = () => store.set({ hiddenStates: hiddenStates ^ (1 << state) });
      const chip = titled(
        button("state", name, toggle, swatch(name), name),
        `Count ${name} time, or leave it out`,
      );
      return (seen >> state) & 1 ? pressed(chip, !((hiddenStates >> state) & 1)) : null;
    });
    fill(byId("states"), ...chips);
  });
}

/** @param {Store} store */
function mountSearch(store) {
  const search = typed("search", HTMLInputElement);
  search.addEventListener("input", () => store.reveal({ search: search.value, method: 0 }));
  search.addEventListener("keydown", ({ key, shiftKey }) => {
    if (key === "Enter") byId(shiftKey ? "previous-match" : "next-match").click();
    if (key !== "Escape") return;
    store.set({ search: "" });
    byId("flame").focus();
  });
  store.on(["matches", "search", "weights"], () => {
    const { weights, matches } = store.state;
    if (search.value !== store.state.search) search.value = store.state.search;
    const found = matches && weights.outermost(matches.frames);
    const total = found?.reduce((sum, stack) => sum + weights.total(stack), 0);
    fill(byId("matched"), found && (total ? `Matches ${store.share(total)}` : "No match"));
  });
  for (const name of /** @type {const} */ (["inverted", "folded", "byChange"])) {
    byId(name).addEventListener("click", () => store.set({ [name]: !store.state[name] }));
    store.on([name], () => pressed(byId(name), store.state[name]));
  }
}

/** @param {Store} store */
export function mountTheme(store) {
  const system = matchMedia("(prefers-color-scheme: dark)");
  /** @param {boolean} dark */
  const apply = (dark) => {
    document.documentElement.style.colorScheme = document.documentElement.dataset.theme = dark
      ? "dark"
      : "light";
    store.set({ dark });
  };
  system.addEventListener("change", () => apply(system.matches));
  byId("theme").addEventListener("click", () => apply(!store.state.dark));
  apply(system.matches);
}

/** @param {Store} store */
function mountKeys(store) {
  const help = typed("help", HTMLDialogElement);
  byId("show-help").addEventListener("click", () => help.showModal());
  /** @type {Record<string, () => void>} */
  const actions = {
    "/": () => byId("search").focus(),
    "?": () => help.showModal(),
    i: () => byId("inverted").click(),
    a: () => byId("folded").click(),
    n: () => byId("next-match").click(),
    N: () => byId("previous-match").click(),
    t: () => byId("theme").click(),
    r: () => store.set({ ...UNFILTERED, search: "", method: 0 }),
    m: () => {
      const { metrics } = store.state.profile.header;
      store.set({ metric: metrics[(metrics.indexOf(store.metric) + 1) % metrics.length].name });
    },
  };
  addEventListener("keydown", (event) => {
    const typing = event.target === byId("search") || event.target instanceof HTMLSelectElement;
    if (typing || help.open || event.altKey || event.ctrlKey || event.metaKey || !(event.key in actions))
      return;
    event.preventDefault();
    actions[event.key]();
  });
}

/** @param {Store} store */
export function mountToolbar(store) {
  for (const mount of [mountPickers, mountBusy, mountChips, mountStates, mountSearch, mountKeys])
    mount(store);
}

/**
 * A link to each section that the profile has. It must be mounted after them.
 * @param {Store} store
 */
export function mountContents(store) {
  store.on(["profile"], () => {
    const sections = document.querySelectorAll("main section[id$=-section]:not([hidden])");
    const links = [...sections].map((section) =>
      button("quiet", section.id, () => section.scrollIntoView(), section.querySelector("h2")?.textContent),
    );
    fill(byId("contents"), ...links);
  });
}
