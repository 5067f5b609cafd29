// Shows the label of the mark nearest to the pointer. Labels hold users' text, so they only ever become text nodes.
const hover = document.getElementById("hover");
const REACH = 40;
let pointed = null;

function nearest(drawing, x, y) {
  let best = null;
  let least = REACH;
  for (const mark of drawing.querySelectorAll('[role="graphics-symbol"][aria-label]')) {
    const box = mark.getBoundingClientRect();
    const outside = Math.hypot(Math.max(box.left - x, x - box.right, 0), Math.max(box.top - y, y - box.bottom, 0));
    // Among marks that overlap, the one whose centre is nearest; among equals, the one on top.
    const distance = outside + Math.hypot(box.left + box.width / 2 - x, box.top + box.height / 2 - y) / 1000;
    if (distance <= least) [best, least] = [mark, distance];
  }
  return best;
}

function describe(mark) {
  hover.replaceChildren();
  let table = null;
  for (const line of mark.getAttribute("aria-label").split("\n")) {
    if (line.includes("\t")) {
      table ??= hover.appendChild(document.createElement("table"));
      const row = table.insertRow();
      for (const cell of line.split("\t")) row.insertCell().textContent = cell;
    } else {
      hover.appendChild(document.createElement("div")).textContent = line;
    }
  }
}

function pointAt(mark) {
  pointed?.classList.remove("pointed");
  pointed = mark;
  hover.hidden = !mark;
  if (mark) {
    mark.classList.add("pointed");
    describe(mark);
  }
}

function follow({ target, clientX: x, clientY: y }) {
  const drawing = target.closest?.(".drawing");
  pointAt(drawing ? nearest(drawing, x, y) : null);
  if (!pointed) return;
  hover.style.left = "0";
  const { width, height } = hover.getBoundingClientRect();
  hover.style.left = `${Math.max(4, Math.min(x + 14, document.documentElement.clientWidth - width - 4))}px`;
  hover.style.top = `${y + height + 18 < innerHeight ? y + 14 : Math.max(4, y - height - 14)}px`;
}

addEventListener("pointermove", follow);
addEventListener("pointerdown", follow);
addEventListener("wheel", () => pointAt(null), { passive: true });
addEventListener("pointercancel", () => pointAt(null));

// Paper cannot be unfolded.
let folded = [];
addEventListener("beforeprint", () => {
  folded = [...document.querySelectorAll(".section:not([open])")];
  for (const section of folded) section.open = true;
});
addEventListener("afterprint", () => {
  for (const section of folded) section.open = false;
});
