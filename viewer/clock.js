// Places on the time axis as people read them: seconds from the start, or in a long recording the time of day.

import { SECOND, instant } from "#units";

const [MINUTE, HOUR, DAY] = [60 * SECOND, 3600 * SECOND, 86400 * SECOND];
const LONG = 2 * MINUTE;
const CLOCK_STEPS = [
  ...[1, 2, 5, 10, 15, 30].flatMap((count) => [count * SECOND, count * MINUTE]),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
].sort((a, b) => a - b);

/** @param {number} least */
function roundStep(least) {
  const decade = 10 ** Math.floor(Math.log10(least));
  return decade * ([1, 2, 5].find((factor) => factor * decade >= least) ?? 10);
}

export class Clock {
  /** @param {import("#header").Header} header */
  constructor({ epoch, zones, from, to }) {
    this.epoch = epoch;
    this.zones = zones;
    this.ofDay = zones.length > 0 && (to - from >= LONG || from >= LONG);
  }

  /** @param {number} ns */
  epochSeconds = (ns) => this.epoch / 1000 + ns / SECOND;

  /** @param {number} ns */
  zone = (ns) => this.zones.findLast(({ since }) => since <= this.epochSeconds(ns) + 0.001) ?? this.zones[0];

  /**
   * As "2026-12-25T14:05:30.000", in the zone of the machine that wrote the page.
   * @param {number} ns
   */
  #local(ns) {
    return new Date(Math.round((this.epochSeconds(ns) + this.zone(ns).offset) * 1000))
      .toISOString()
      .slice(0, -1);
  }

  /**
   * For --from and --to.
   * @param {number} ns
   */
  iso(ns) {
    const { offset } = this.zone(ns);
    const zone = new Date(Math.abs(offset) * 1000).toISOString().slice(11, 16);
    return (
      this.#local(ns).slice(0, 19).replace(/:00$/, "") + (offset ? (offset < 0 ? "-" : "+") + zone : "Z")
    );
  }

  /** @param {number} ns */
  date = (ns) => this.#local(ns).slice(0, 10);

  /** @param {number} ns */
  stamp = (ns) => `${this.#local(ns).slice(0, 19).replace("T", " ")} ${this.zone(ns).name}`;

  /**
   * With enough digits to tell it from one that is `step` away.
   * @param {number} ns
   * @param {number} step
   */
  at(ns, step) {
    if (!this.ofDay) return instant(ns, step);
    return this.#local(ns).slice(11, step >= MINUTE ? 16 : step >= SECOND ? 19 : 23);
  }

  /**
   * The same, with the zone.
   * @param {number[]} times one, or the ends of a range
   * @param {number} step
   */
  describe(times, step) {
    const dated = this.ofDay && this.date(times[0]) !== this.date(times[times.length - 1]);
    const text = times
      .map((ns) => (dated ? `${this.date(ns).slice(5)} ` : "") + this.at(ns, step))
      .join(" – ");
    return this.ofDay ? `${text} ${this.zone(times[times.length - 1]).name}` : text;
  }

  /**
   * Round times that are at least `least` apart. Midnight gives its date.
   * @param {number} from
   * @param {number} to
   * @param {number} least
   */
  ticks(from, to, least) {
    const byClock = this.ofDay && least > SECOND / 2;
    const step = !byClock
      ? roundStep(this.ofDay ? Math.max(1.4 * least, 1e6) : least)
      : (CLOCK_STEPS.find((length) => length >= (length < MINUTE ? 1.2 : 1) * least) ??
        DAY * Math.ceil(least / DAY));
    const ticks = [];
    for (let ns = from; ; ns += step / 2) {
      const shift = this.ofDay ? ((this.epoch + this.zone(ns).offset * 1000) % (DAY / 1e6)) * 1e6 : 0;
      ns = Math.ceil((ns + shift) / step - 1e-9) * step - shift;
      if (ns >= to - least / 2) return ticks;
      const text = this.at(ns, step);
      ticks.push({ ns, text: text === "00:00" ? this.date(ns).slice(5) : text });
    }
  }
}
