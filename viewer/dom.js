// Building elements. Strings only ever become text nodes, so no name from a profile can turn into markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {Child[]} children
 */
export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  fill(node, ...children);
  return node;
}

/**
 * Replaces the children, and keeps the keyboard's focus on the button that has the same key as before.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  const focused = document.activeElement;
  const key = focused instanceof HTMLElement && parent.contains(focused) && focused.dataset.key;
  parent.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
  if (!key) return;
  const buttons = [...parent.querySelectorAll("button")];
  (buttons.find((node) => node.dataset.key === key) ?? buttons[0])?.focus({ preventScroll: true });
}

/**
 * @param {string} className
 * @param {string} key tells it from its siblings when they are built again
 * @param {() => void} action
 * @param {Child[]} children
 */
export function button(className, key, action, ...children) {
  const node = element("button", className, ...children);
  node.dataset.key = key;
  node.addEventListener("click", action);
  return node;
}

/**
 * @template {HTMLElement} Type
 * @param {string} id
 * @param {new () => Type} type
 */
export function typed(id, type) {
  const node = document.getElementById(id);
  if (!(node instanceof type)) throw new Error(`the page has no ${type.name} "${id}"`);
  return node;
}

/** @param {string} id */
export const byId = (id) => typed(id, HTMLElement);

/**
 * @template {HTMLElement} Type
 * @param {Type} node
 * @param {boolean} on
 */
export function pressed(node, on) {
  node.setAttribute("aria-pressed", String(on));
  return node;
}

/**
 * @template {HTMLElement} Type
 * @param {Type} node
 * @param {string} title
 */
export function titled(node, title) {
  node.title = title;
  return node;
}

/** @param {string} name of a colour in the style sheet */
export function swatch(name) {
  const node = element("i", "swatch");
  node.style.background = `var(--${name})`;
  return node;
}

/** @param {string} name of a variable in the style sheet */
export const styleValue = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/**
 * Clears a canvas and sizes it for the screen's density. The context draws in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function prepareCanvas(canvas, width, height) {
  const [across, down] = [width, height].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== across || canvas.height !== down)
    Object.assign(canvas, { width: across, height: down });
  canvas.style.height = `${height}px`;
  const context = canvas.getContext("2d");
  if (!context) throw new Error("this browser cannot draw on a canvas");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `12px ${styleValue("sans")}`;
  context.textBaseline = "middle";
  return context;
}

/**
 * Draws as much of `text` as fits.
 * @param {CanvasRenderingContext2D} context
 * @param {string} text
 * @param {number} x
 * @param {number} y
 * @param {number} room
 */
export function drawLabel(context, text, x, y, room) {
  if (room < 26) return;
  const start = text.slice(0, room / 2);
  const width = context.measureText(start).width;
  const fits = width <= room && start === text;
  const kept = Math.min(start.length, Math.floor((start.length * (room - 12)) / width));
  context.fillText(fits ? text : `${start.slice(0, kept)}…`, x, y, room);
}

/**
 * @param {Element} node
 * @param {() => void} action
 */
export function onWidthChange(node, action) {
  let width = node.clientWidth;
  new ResizeObserver(() => {
    if (node.clientWidth === width) return;
    width = node.clientWidth;
    requestAnimationFrame(action);
  }).observe(node);
}
