// Unpacks what src/report/html/data.c writes: gzip of a JSON header, a NUL, and columns of varints.

/** @typedef {Record<string, Float64Array>} Table its columns, all of one length */
/** @typedef {{ name: string, rows: number, columns: { name: string, coding: "plain" | "delta" | "zero" }[] }} TableShape */

class Varints {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
    this.at = 0;
  }

  /** @param {number} rows */
  column(rows) {
    const { bytes } = this;
    const values = new Float64Array(rows);
    let { at } = this;
    for (let row = 0; row < rows; row++) {
      let value = 0;
      let scale = 1;
      for (; bytes[at] >= 128; scale *= 128) value += (bytes[at++] - 128) * scale;
      values[row] = value + bytes[at++] * scale;
    }
    this.at = at;
    return values;
  }
}

/** @param {Float64Array} values zigzag differences, which become what they lead to */
function accumulate(values) {
  let sum = 0;
  for (let row = 0; row < values.length; row++) {
    const half = Math.floor(values[row] / 2);
    values[row] = sum += half * 2 === values[row] ? half : -half - 1;
  }
  return values;
}

/** @param {string} text */
export function fromBase64(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return new Blob([bytes]);
}

/** @param {Blob} gzipped */
export async function unpack(gzipped) {
  const stream = gzipped.stream().pipeThrough(new DecompressionStream("gzip"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const headerSize = bytes.indexOf(0);
  /** @type {import("#profile").Header} */
  const header = JSON.parse(new TextDecoder().decode(bytes.subarray(0, headerSize)));
  const varints = new Varints(bytes.subarray(headerSize + 1));
  /** @type {Record<string, Table>} */
  const tables = {};
  for (const { name, rows, columns } of header.tables) {
    tables[name] = {};
    const zeros = new Float64Array(rows);
    for (const column of columns) {
      const values = column.coding === "zero" ? zeros : varints.column(rows);
      tables[name][column.name] = column.coding === "delta" ? accumulate(values) : values;
    }
  }
  return { header, tables };
}
