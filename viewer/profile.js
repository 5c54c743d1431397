// A profile as C describes it. States, names, owners and findings arrive ready; this only indexes them.

import { Stacks } from "#stacks";

/**
 * @typedef {object} Header
 * @property {Report} report what `rbsight report -f json` prints
 * @property {number} from nanoseconds, as are all times here
 * @property {number} to
 * @property {number} epoch of the recording's start, in milliseconds
 * @property {string} metric of the report
 * @property {boolean} chosen whether the user asked for a metric or a method
 * @property {string | null} method to show first
 * @property {Metric[]} metrics
 * @property {string[]} states
 * @property {string[]} reasons
 * @property {string[]} owners
 * @property {string[]} strings
 * @property {Process[]} processes
 * @property {Thread[]} threads
 * @property {import("#payload").TableShape[]} tables
 */

/** @typedef {{ name: string, title: string, unit: import("#units").Unit, census: boolean }} Metric */
/** @typedef {{ id: number, pid: number, title: string, ruby: string, directory: string }} Process */
/** @typedef {{ id: number, process: number, name: string, family: string, ractor: number }} Thread */
/** @typedef {{ name: string, file: string, library: string, line: number, owner: string, gem: string }} Code */
/** @typedef {{ thread?: string, function?: string, file?: string, line?: number }} Site */

/**
 * @typedef {object} Finding
 * @property {string} kind
 * @property {string} message
 * @property {string[]} evidence
 * @property {string} suggestion
 * @property {string} metric
 * @property {Site | null} culprit
 */

/**
 * @typedef {object} Report
 * @property {number} samples
 * @property {number} lost_samples
 * @property {Finding[]} findings
 * @property {string[]} notes
 * @property {string[]} why_empty
 */

/** @type {Code} */
const NO_CODE = { name: "", file: "", library: "", line: 0, owner: "ruby", gem: "" };

/**
 * A command line without its program's directory.
 * @param {Process | undefined} process
 */
export const shortTitle = (process) => process?.title.replace(/^\/\S*\//, "") ?? "";

export class Profile {
  /**
   * @param {Awaited<ReturnType<typeof import("#payload").unpack>>} payload
   * @param {Profile} [earlier] of the same live recording, whose numbers for methods stay valid
   */
  constructor({ header, tables }, earlier) {
    this.header = header;
    this.tables = tables;
    this.threads = new Map(header.threads.map((thread) => [thread.id, thread]));
    this.processes = new Map(header.processes.map((process) => [process.id, process]));
    /** @type {Code[]} */
    this.functions = Array.from(tables.functions.name, (name, id) => ({
      name: header.strings[name],
      file: header.strings[tables.functions.file[id]],
      library: header.strings[tables.functions.library[id]],
      line: tables.functions.line[id],
      owner: header.owners[tables.functions.owner[id]],
      gem: header.strings[tables.functions.gem[id]],
    }));

    /** @type {Code[]} A method is one definition with its blocks, as in the summary. */
    this.methods = earlier ? [...earlier.methods] : [NO_CODE];
    this.methodNamed = new Map(this.methods.map((code, method) => [code.name, method]));
    this.methodOf = this.functions.map((code, id) => {
      const name = header.strings[tables.functions.method[id]];
      if (!this.methodNamed.has(name)) this.methodNamed.set(name, this.methods.push({ ...code, name }) - 1);
      return this.methodNamed.get(name) ?? 0;
    });
    this.stacks = new Stacks(tables.stacks, (frame) => this.methodOf[tables.frames.function[frame]]);
    this.everyStack = this.stacks.nearestKept(() => true);
    this.foldedStacks = this.#foldLibraries();

    for (const table of Object.values(tables)) {
      if (!table.start) continue;
      table.start = table.start.map((us) => us * 1000);
      table.duration = table.duration.map((us) => us * 1000);
      table.stack = table.stack.map((id) => this.stacks.numberOf[id]);
    }
  }

  // Keeps the application's frames and what they call. A stack that has none keeps its first frame.
  #foldLibraries() {
    const { frame, parent } = this.stacks;
    /** @param {number} stack */
    const ours = (stack) => this.codeAt(frame[stack]).owner === "application";
    return this.stacks.nearestKept((stack) => ours(stack) || ours(parent[stack]) || !parent[stack]);
  }

  /** @param {number} frame */
  codeAt(frame) {
    return this.functions[this.tables.frames.function[frame]];
  }

  /**
   * A file and line, without the directory that the program ran in or that a gem is installed in.
   * For C code, its library, unless that is the interpreter or the name has it already.
   * @param {{ name?: string, file?: string, line?: number, library?: string }} place
   */
  where({ name = "", file, line, library = "" }) {
    if (!file && name.includes("+0x")) return "";
    if (!file) return library.replace(/^.*\//, "").replace(/^(lib)?ruby\b.*/, "");
    const home = this.header.processes.find(({ directory }) => directory && file.startsWith(`${directory}/`));
    const path = home ? file.slice(home.directory.length + 1) : file.replace(/^<internal:(\/.*)>$/, "$1");
    return path.replace(/^.*\/(gems|lib\/ruby\/[\d.]+)\//, "") + (line ? `:${line}` : "");
  }

  /**
   * The method and line on top of a stack.
   * @param {number} stack
   * @returns {Code}
   */
  top(stack) {
    const frame = this.stacks.frame[stack];
    return { ...this.codeAt(frame), line: this.tables.frames.line[frame] };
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

  /** @param {number} id */
  threadName(id) {
    const thread = this.threads.get(id);
    return thread?.ractor ? `${thread.name} (Ractor ${thread.ractor})` : (thread?.name ?? "(unknown)");
  }

  /** @param {number} id */
  processName(id) {
    const process = this.processes.get(id);
    return process ? `${process.pid} ${shortTitle(process)}` : "";
  }
}
