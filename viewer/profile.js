// A profile as C describes it. States, names, owners and findings arrive ready; this only indexes them.

import { Clock } from "#clock";
import { Leaves, Stacks, Weights } from "#stacks";

/** @typedef {{ name: string, file: string, library: string, line: number, owner: string, gem: string }} Code */

/**
 * A command line without its program's directory.
 * @param {{ title: string } | undefined} process
 */
export const shortTitle = (process) => process?.title.replace(/^\/\S*\//, "") ?? "";

/**
 * A label as a filter names it.
 * @param {string} key
 * @param {string} value
 */
export const labelId = (key, value) => JSON.stringify([key, value]);

export class Profile {
  /** @type {Map<Function, unknown>} */
  #derived = new Map();
  /** @type {Map<string, Leaves>} by table */
  #leaves = new Map();

  /** @param {Awaited<ReturnType<typeof import("#payload").unpack>>} payload */
  constructor({ header, tables }) {
    this.header = header;
    this.tables = tables;
    this.clock = new Clock(header);
    this.threads = new Map(header.threads.map((thread) => [thread.id, thread]));
    this.processes = new Map(header.processes.map((process) => [process.id, process]));
    /** Above every thread's id. */
    this.threadIds = (header.threads.at(-1)?.id ?? 0) + 1;
    /** Whether some events are sums over steps of time. */
    this.summed = this.has("time", "step");
    this.longestStep = this.summed ? new Float64Array(tables.time.step).reduce((a, b) => Math.max(a, b)) : 0;

    const { strings, owners } = header;
    const { name, method, definition, file, library, line, owner, gem } = tables.functions;
    /** @type {Code[]} */
    this.functions = Array.from(name, (text, id) => ({
      name: strings[text],
      file: strings[file[id]],
      library: strings[library[id]],
      line: line[id],
      owner: owners[owner[id]],
      gem: strings[gem[id]],
    }));
    /** @type {Code[]} A method is one definition with its blocks, as in the summary. */
    this.methods = [];
    /** @type {Map<string, number>} */
    this.methodNamed = new Map();
    this.methodOf = method.map((text, id) => {
      const code = { ...this.functions[definition[id] || id], name: strings[text] };
      if (!this.methodNamed.has(code.name)) this.methodNamed.set(code.name, this.methods.push(code) - 1);
      return this.methodNamed.get(code.name) ?? 0;
    });

    /** Columns by frame. */
    this.frames = {
      line: tables.frames.line,
      function: tables.frames.function,
      name: tables.frames.function.map((id) => name[id]),
      method: tables.frames.function.map((id) => this.methodOf[id]),
      application: tables.frames.function.map((id) => +(this.functions[id].owner === "application")),
    };
    const { parent, frame, count } = (this.stacks = Stacks.read(tables.stacks));
    const { site } = tables.stacks;
    /** By stack, the frame that answers for it: the innermost application frame, if there is one. */
    const sites = (this.siteFrames = new Uint32Array(count));
    for (let stack = 1; stack < count; stack++)
      sites[stack] = site[stack] ? frame[stack] : sites[parent[stack]];
  }

  /**
   * What `derive` gives for this profile, computed once.
   * @template Result
   * @param {(profile: Profile) => Result} derive
   */
  once(derive) {
    if (!this.#derived.has(derive)) this.#derived.set(derive, derive(this));
    return /** @type {Result} */ (this.#derived.get(derive));
  }

  /**
   * @param {string} table
   * @param {import("#payload").Column} values by its rows
   */
  weigh(table, values) {
    const leaves = this.#leaves.get(table) ?? new Leaves(this.stacks, this.tables[table].stack);
    this.#leaves.set(table, leaves);
    return new Weights(leaves, values);
  }

  /**
   * Whether a column has anything but zeros.
   * @param {string} table
   * @param {string} column
   */
  has(table, column) {
    return this.header.tables[table].columns[column].offset !== undefined;
  }

  /** @param {string} name */
  hasMetric(name) {
    return this.header.metrics.some((metric) => metric.name === name);
  }

  /** @param {number} frame */
  codeAt(frame) {
    return this.functions[this.frames.function[frame]];
  }

  /**
   * A frame's function, at the frame's line.
   * @param {number} frame
   * @returns {Code}
   */
  placeOf(frame) {
    return { ...this.codeAt(frame), line: this.frames.line[frame] };
  }

  /**
   * A file and line, without the directory that the program ran in or that a gem is installed in.
   * For C code, its library, unless that is the interpreter or the name has it already.
   * @param {{ name?: string | null, file?: string | null, line?: number | null, library?: string }} place
   */
  where({ name, file, line, library = "" }) {
    if (!file && name?.includes("+0x")) return "";
    if (!file) return library.replace(/^.*\//, "").replace(/^(lib)?ruby\b.*/, "");
    const home = this.header.processes.find(({ directory }) => directory && file.startsWith(`${directory}/`));
    const path = home ? file.slice(home.directory.length + 1) : file.replace(/^<internal:(\/.*)>$/, "$1");
    return path.replace(/^.*\/(gems|lib\/ruby\/[\d.]+)\//, "") + (line ? `:${line}` : "");
  }

  /**
   * @param {number} set
   * @returns {[string, string][]}
   */
  labels(set) {
    const { parent, key, value } = this.tables.labels;
    /** @type {[string, string][]} */
    const pairs = [];
    for (; set; set = parent[set])
      pairs.unshift([this.header.strings[key[set]], this.header.strings[value[set]]]);
    return pairs;
  }

  /**
   * The label that names the work in a set, as a filter takes it; empty for none.
   * @param {number} set
   */
  endpointLabel(set) {
    const name = this.header.strings[this.tables.labels.endpoint[set]];
    const pair = this.labels(set).findLast(([, value]) => value === name);
    return pair ? labelId(...pair) : "";
  }

  /** @param {number} id */
  threadName(id) {
    const thread = this.threads.get(id);
    return thread?.ractor ? `${thread.name} (Ractor ${thread.ractor})` : (thread?.name ?? "(unknown)");
  }

  /**
   * With its pid, where that tells it from another process's.
   * @param {number} id
   */
  fullThreadName(id) {
    const process = this.processes.size > 1 && this.processes.get(this.threads.get(id)?.process ?? 0);
    return this.threadName(id) + (process ? ` · ${process.pid}` : "");
  }

  /** @param {number} id */
  processName(id) {
    const process = this.processes.get(id);
    return process ? `${process.pid} ${shortTitle(process)}` : "";
  }
}
