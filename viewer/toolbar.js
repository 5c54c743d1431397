// The pickers, the search and the switches, with their keys.

import { button, byId, element, fill, pressed, swatch, titled, typed } from "#dom";
import { UNFILTERED } from "#store";
import { duration, instant } from "#units";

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
  for (const { name } of profile.header.metrics) for (const set of profile.tables[name].labels) uses[set]++;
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
    const options = commonest.map(([value]) => new Option(value, JSON.stringify([key, value])));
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
    group.append(new Option(profile.threadName(thread.id), String(thread.id)));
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
    for (const picker of [process, thread, label])
      picker.classList.toggle("active", picker.selectedIndex !== 0);
    byId("reset").hidden = !(
      state.process ||
      state.thread ||
      state.family ||
      state.label ||
      state.hiddenStates ||
      state.range
    );
    fill(byId("total"), store.amount(store.total));
  });
}

/** @param {Store} store */
function mountRange(store) {
  const chip = byId("range");
  chip.addEventListener("click", () => store.set({ range: null }));
  store.on(["range", "metric"], () => {
    const { range } = store.state;
    chip.hidden = !range;
    if (!range) return;
    const span = range[1] - range[0];
    const remark = store.metric.census ? "the heap is that of the last census" : duration(span);
    fill(chip, `${range.map((ns) => instant(ns, span / 20)).join(" – ")} (${remark})`);
  });
}

/** @param {Store} store */
function mountStates(store) {
  store.on(["profile", "hiddenStates"], () => {
    const { profile, hiddenStates } = store.state;
    const seen = (profile.tables.wall ?? profile.tables.cpu)?.state.reduce(
      (bits, state) => bits | (1 << state),
      0,
    );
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
  search.addEventListener("input", () => store.set({ search: search.value }));
  search.addEventListener("keydown", ({ key }) => {
    if (key === "Escape") store.set({ search: "" });
    if (key === "Escape" || key === "Enter") byId("flame").focus();
  });
  store.on(["matches", "search", "weights"], () => {
    const { profile, weights, matches } = store.state;
    const { stacks } = profile;
    if (search.value !== store.state.search) search.value = store.state.search;
    const found =
      matches && stacks.totalsBy(weights, (stack) => (matches.frames[stacks.frame[stack]] ? 0 : -1));
    fill(byId("matched"), found && (found.length ? `Matches ${store.share(found[0].total)}` : "No match"));
  });
  for (const name of /** @type {const} */ (["inverted", "folded"])) {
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
    t: () => byId("theme").click(),
    r: () => store.set({ ...UNFILTERED, search: "", method: 0 }),
    m: () => {
      const { metrics } = store.state.profile.header;
      store.set({ metric: metrics[(metrics.indexOf(store.metric) + 1) % metrics.length].name });
    },
  };
  addEventListener("keydown", (event) => {
    const typing = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
    if (typing || help.open || event.altKey || event.ctrlKey || event.metaKey || !(event.key in actions))
      return;
    event.preventDefault();
    actions[event.key]();
  });
}

/** @param {Store} store */
export function mountToolbar(store) {
  for (const mount of [mountPickers, mountRange, mountStates, mountSearch, mountKeys]) mount(store);
}
