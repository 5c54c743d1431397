// @ts-check
// Zoom and search for the flame graph. The SVG is a complete picture without them.
"use strict";

(() => {
  const CHARACTER_WIDTH = 7.25;
  const PADDING = 4;
  const SEARCH_WIDTH = 240;

  /** @param {string} id */
  const byId = (id) => /** @type {Element} */ (document.getElementById(id));
  const picture = document.documentElement;
  const layer = byId("frames");
  const details = byId("details");
  const overview = details.textContent;

  // Parents come before their children.
  const frames = Array.from(layer.children, (element) => {
    const [title, box, label] = element.children;
    const [start, size, depth] = (element.getAttribute("data-place") ?? "").split(" ").map(Number);
    const name = element.getAttribute("data-name") ?? "";
    return { element, box, label, name, title: title.textContent ?? "", start, end: start + size, depth };
  });
  /** @typedef {typeof frames[number]} Frame */
  const frameOf = new Map(frames.map((frame) => [frame.element, frame]));
  const root = frames[0];
  if (!root) return;
  let focus = root;

  /** @param {string} name @param {number} width */
  function fit(name, width) {
    const room = Math.floor((width - 2 * PADDING) / CHARACTER_WIDTH);
    if (room < 3) return "";
    const characters = Array.from(name);
    return characters.length <= room ? name : `${characters.slice(0, room - 1).join("")}…`;
  }

  /** @param {Frame} target */
  function zoom(target) {
    focus = target;
    const margin = Number(layer.getAttribute("data-margin"));
    const scale = (window.innerWidth - 2 * margin) / (focus.end - focus.start);
    for (const { element, box, label, name, start, end, depth } of frames) {
      const x = margin + (Math.max(start, focus.start) - focus.start) * scale;
      const width = (Math.min(end, focus.end) - Math.max(start, focus.start)) * scale;
      element.classList.toggle("hidden", width <= 0);
      element.classList.toggle("caller", depth < focus.depth);
      if (width <= 0) continue;
      box.setAttribute("x", String(x));
      box.setAttribute("width", String(width));
      label.setAttribute("x", String(x + PADDING));
      label.textContent = fit(name, width);
    }
  }

  /** @param {string} query */
  function search(query) {
    const wanted = query.toLowerCase();
    let matched = 0;
    let countedTo = 0;
    for (const frame of frames) {
      const matches = wanted !== "" && frame !== root && frame.name.toLowerCase().includes(wanted);
      frame.element.classList.toggle("match", matches);
      if (matches && frame.start >= countedTo) {
        matched += frame.end - frame.start;
        countedTo = frame.end;
      }
    }
    layer.classList.toggle("searching", wanted !== "");
    byId("matched").textContent = wanted && `${((100 * matched) / root.end).toFixed(1)}% match`;
  }

  const holder = document.createElementNS("http://www.w3.org/2000/svg", "foreignObject");
  const input = /** @type {HTMLInputElement} */ (
    document.createElementNS("http://www.w3.org/1999/xhtml", "input")
  );
  Object.assign(input, { type: "search", placeholder: "Search ( / )", ariaLabel: "Search" });
  holder.append(input);
  byId("header").append(holder);

  function layOut() {
    const x = window.innerWidth - SEARCH_WIDTH - Number(layer.getAttribute("data-margin"));
    for (const [key, value] of Object.entries({ x, y: 10, width: SEARCH_WIDTH, height: 28 })) {
      holder.setAttribute(key, String(value));
    }
    byId("matched").setAttribute("x", String(x - 10));
    zoom(focus);
  }

  /** @param {Event} event */
  const frameAt = (event) =>
    frameOf.get(/** @type {Element} */ (/** @type {Element} */ (event.target).parentNode));

  layer.addEventListener("click", (event) => zoom(frameAt(event) ?? root));
  layer.addEventListener("mouseover", (event) => {
    details.textContent = frameAt(event)?.title.replaceAll("\n", "  ") ?? overview;
  });
  layer.addEventListener("mouseleave", () => (details.textContent = overview));
  input.addEventListener("input", () => search(input.value));
  window.addEventListener("resize", layOut);
  window.addEventListener("scroll", () =>
    byId("header").setAttribute("transform", `translate(0 ${window.scrollY})`),
  );
  window.addEventListener("keydown", (event) => {
    if (event.key === "Escape") {
      search((input.value = ""));
      zoom(root);
    } else if (
      event.target !== input &&
      (event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey)))
    ) {
      event.preventDefault();
      input.focus();
    }
  });

  picture.removeAttribute("viewBox");
  picture.setAttribute("width", "100%");
  layOut();
})();
