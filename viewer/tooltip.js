import { byId, fill } from "#dom";

const OFFSET = 14;

/**
 * @param {MouseEvent} event
 * @param {import("#dom").Child[]} lines
 */
export function showTooltip({ clientX, clientY }, lines) {
  const tooltip = byId("tooltip");
  fill(tooltip, ...lines);
  tooltip.hidden = !tooltip.firstChild;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const x = Math.max(0, Math.min(clientX + OFFSET, document.documentElement.clientWidth - width - OFFSET));
  const y = clientY + OFFSET + height < innerHeight ? clientY + OFFSET : clientY - OFFSET - height;
  tooltip.style.transform = `translate(${x}px, ${y}px)`;
}

export function hideTooltip() {
  byId("tooltip").hidden = true;
}
