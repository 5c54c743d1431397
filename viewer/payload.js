// Unpacks what src/report/html/data.c writes: gzip of a JSON header, a NUL, and columns of varints.

/** @typedef {Uint32Array | Float64Array} Column */
/** @typedef {Record<string, Column>} Table its columns, all of one length */
/** @typedef {{ type: "id" | "amount" | "time", offset?: number }} ColumnShape without an offset, all zeros */
/** @typedef {{ rows: number, columns: Record<string, ColumnShape> }} TableShape */

/**
 * @param {Uint8Array} bytes
 * @param {number} at
 * @param {Uint32Array} values
 */
function readIds(bytes, at, values) {
  for (let row = 0; row < values.length; row++) {
    let value = 0;
    let shift = 0;
    for (; bytes[at] >= 128; shift += 7) value |= (bytes[at++] & 127) << shift;
    values[row] = value | (bytes[at++] << shift);
  }
}

/**
 * These outgrow the 32 bits that JavaScript can shift.
 * @param {Uint8Array} bytes
 * @param {number} at
 * @param {Float64Array} values
 */
function readAmounts(bytes, at, values) {
  for (let row = 0; row < values.length; row++) {
    let value = 0;
    let scale = 1;
    for (; bytes[at] >= 128; scale *= 128) value += (bytes[at++] - 128) * scale;
    values[row] = value + bytes[at++] * scale;
  }
}

/** @param {Float64Array} values zigzag differences of microseconds, which become nanoseconds */
function accumulate(values) {
  let sum = 0;
  for (let row = 0; row < values.length; row++) {
    const half = Math.floor(values[row] / 2);
    sum += half * 2 === values[row] ? half : -half - 1;
    values[row] = sum * 1000;
  }
}

/**
 * A column is read when it is first used. Equal columns share one array, so nothing may write to them.
 * @param {Uint8Array} bytes
 * @param {TableShape} shape
 */
function tableOf(bytes, { rows, columns }) {
  /** @type {Map<string, Column>} */
  const known = new Map();
  /** @param {ColumnShape} column */
  const read = ({ type, offset }) => {
    const values = type === "id" ? new Uint32Array(rows) : new Float64Array(rows);
    if (offset === undefined) return values;
    if (values instanceof Uint32Array) readIds(bytes, offset, values);
    else readAmounts(bytes, offset, values);
    if (values instanceof Float64Array && type === "time") accumulate(values);
    return values;
  };
  /** @type {Table} */
  const table = {};
  for (const [name, column] of Object.entries(columns)) {
    const key = `${column.type} ${column.offset}`;
    Object.defineProperty(table, name, {
      get: () => known.get(key) ?? known.set(key, read(column)).get(key),
    });
  }
  return table;
}

/** @param {string} text */
export function fromBase64(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes.buffer;
}

/**
 * These would turn the text around them backwards. They are spelt out, as in the terminal.
 * @param {string} json
 */
const withVisibleControls = (json) =>
  json.replace(/\\(?:\\|u(202[a-e]|206[6-9]))/g, (escape, code) =>
    code ? `\\\\u${code.toUpperCase()}` : escape,
  );

/** @param {ArrayBuffer} gzipped */
export async function unpack(gzipped) {
  const { readable, writable } = new DecompressionStream("gzip");
  const writer = writable.getWriter();
  // Reading reports the same errors.
  Promise.allSettled([writer.write(gzipped), writer.close()]);
  const bytes = new Uint8Array(await new Response(readable).arrayBuffer());
  const headerSize = bytes.indexOf(0);
  /** @type {import("#header").Header} */
  const header = JSON.parse(withVisibleControls(new TextDecoder().decode(bytes.subarray(0, headerSize))));
  const body = bytes.subarray(headerSize + 1);
  const tables = Object.entries(header.tables).map(([name, shape]) => [name, tableOf(body, shape)]);
  return { header, tables: /** @type {Record<string, Table>} */ (Object.fromEntries(tables)) };
}
