// Reads the charts by pointer, touch and keyboard. Labels hold users' text, so they only ever become text nodes.
const readout = document.getElementById("readout");
const REACH = 40;
const FEW_POINTS = 30;
const SLACK = 1e-6;
const STEPS = {
  ArrowRight: 1,
  ArrowDown: 1,
  ArrowLeft: -1,
  ArrowUp: -1,
  PageDown: 10,
  PageUp: -10,
  End: 1e9,
  Home: -1e9,
};

const fixed = (value, digits) =>
  value.toLocaleString("en-US", {
    minimumFractionDigits: digits,
    maximumFractionDigits: digits,
    signDisplay: "negative",
  });
const amount = (value) => value.toLocaleString("en-US", { maximumFractionDigits: Math.abs(value) < 1000 ? 1 : 0 });
const money = (value) => fixed(value, Math.abs(value) < 1000 ? 2 : 0);
const add = (parent, tag, properties) => parent.appendChild(Object.assign(document.createElement(tag), properties));

// A line with tabs in it is a row of a table.
function write(target, lines) {
  target.replaceChildren();
  let table = null;
  for (const line of lines) {
    if (line.includes("\t")) {
      table ??= add(target, "table");
      const row = table.insertRow();
      for (const [place, textContent] of line.split("\t").entries()) {
        add(row, textContent && (place === 0 || line.startsWith("\t")) ? "th" : "td", { textContent });
      }
    } else {
      add(target, "div", { textContent: line });
    }
  }
}

// Where a curve is at a share of the cases. Each of its rows is a straight piece; a long curve lacks some pieces.
function at(curve, share) {
  const place = curve.rows.findIndex(([end]) => end >= share - SLACK);
  const [end, top, span, rise, threshold, nodes] = curve.rows.at(place);
  const isExact = place === 0 || share > end - span + SLACK;
  const [x0, y0] = isExact ? [end - span, top - rise] : curve.rows[place - 1];
  const [x1, y1] = isExact ? [end, top] : [end - span, top - rise];
  const gain = x1 > x0 ? y0 + ((y1 - y0) * (share - x0)) / (x1 - x0) : y1;
  const [cases, events] = [(curve.cases * share) / 100, (curve.events * gain) / 100];
  const alarms = (100 * (cases - events)) / (curve.cases - curve.events);
  const profit = curve.benefit * events - curve.cost * cases;
  const isInTie = isExact && end - share > SLACK && (span * curve.cases) / 100 > 1.5;
  return { curve, share, gain, lift: gain / share, threshold, nodes, cases, events, alarms, profit, isExact, isInTie };
}

function describe(curves, share) {
  const found = curves.map((curve) => at(curve, share));
  const row = (name, cell) => [name, ...found.map((point) => (point.isExact ? "" : "≈ ") + cell(point))].join("\t");
  const [{ nodes, benefit, isAmount }] = curves;
  return [
    `The top ${Number(share.toPrecision(3))}% of cases`,
    ["", ...curves.map((curve) => curve.name)].join("\t"),
    row("Gain", (point) => `${fixed(point.gain, 1)}%`),
    row("Lift", (point) => fixed(point.lift, 2)),
    row("Threshold", (point) => point.threshold),
    nodes && row(nodes, (point) => point.nodes),
    benefit !== undefined && row("Profit", (point) => money(point.profit)),
    row(isAmount ? "Amount reached" : "Events reached", (point) => amount(point.events)),
    !isAmount && row("Events missed", (point) => amount(point.curve.events - point.events)),
    !isAmount && row("False alarms", (point) => amount(point.cases - point.events)),
    found.some((point) => point.isInTie) && "This cuts through tied cases, which count in proportion.",
  ].filter(Boolean);
}

const curvesOf = (element) => JSON.parse(element.closest("[data-curves]").dataset.curves);
const centre = (box) => [box.left + box.width / 2, box.top + box.height / 2];
const least = (items, distance) => items.reduce((best, item) => (distance(item) <= distance(best) ? item : best));

// A reader has `stops` to step through, finds the stop `near` a pointer, and `show`s one.
function curveReader(drawing) {
  const curves = curvesOf(drawing);
  const { x, y, low, high } = JSON.parse(drawing.dataset.axes);
  const corners = curves.flatMap(({ rows, best }) =>
    rows.length <= FEW_POINTS ? rows.map(([end]) => end) : best || [],
  );
  const wholes = Array.from({ length: 100 }, (_, place) => place + 1);
  const stops = [...new Set([...corners, ...wholes])].sort((a, b) => a - b);
  const area = () => drawing.querySelector(".role-frame path.background").getBoundingClientRect();
  return {
    stops,
    near(left) {
      const { x: start, width } = area();
      const wanted = (100 * (left - start)) / width;
      return least(stops, (share) => Math.abs(at(curves[0], share)[x] - wanted) - (corners.includes(share) ? 1 : 0));
    },
    show(share) {
      const [box, origin] = [area(), drawing.getBoundingClientRect()];
      const mark = (className, point, top) => {
        const element = add(drawing, "i", { className: `cursor ${className}` });
        element.style.left = `${box.left - origin.left + (box.width * point[x]) / 100}px`;
        element.style.top = `${box.top - origin.top + box.height * top}px`;
        return element.style;
      };
      mark("rule", at(curves[0], share), 0).height = `${box.height}px`;
      for (const point of curves.map((curve) => at(curve, share))) {
        if (point[y] <= high && point[y] >= low)
          mark("dot", point, (high - point[y]) / (high - low)).background = point.curve.colour;
      }
      return { lines: describe(curves, share), beside: origin };
    },
  };
}

// The points of a line chart that share an x are read together. Any other mark is read alone.
function markReader(drawing) {
  const marks = [...drawing.querySelectorAll('[role="graphics-symbol"][aria-label]')];
  const box = (mark) => mark.getBoundingClientRect();
  const left = (mark) => mark.transform.baseVal[0].matrix.e;
  const hasLines = drawing.querySelector(".mark-line") !== null;
  const stops = hasLines
    ? [...Map.groupBy(marks.toReversed(), left).values()].sort(([a], [b]) => left(a) - left(b))
    : marks.map((mark) => [mark]);
  return {
    stops,
    near(x, y) {
      const distance = ([mark]) => {
        const { left, right, top, bottom } = box(mark);
        return Math.hypot(Math.max(left - x, x - right, 0), hasLines ? 0 : Math.max(top - y, y - bottom, 0));
      };
      const stop = least(stops, distance);
      return hasLines || distance(stop) <= REACH ? stop : undefined;
    },
    show(stop) {
      for (const mark of stop) mark.classList.add("pointed");
      const lines = new Set(stop.flatMap((mark) => mark.getAttribute("aria-label").split("\n")));
      return { lines, beside: box(hasLines ? drawing : stop[0]) };
    },
  };
}

const readers = new Map();
let current = null;
let pendingFrame = 0;

function close() {
  cancelAnimationFrame(pendingFrame);
  for (const mark of document.querySelectorAll(".pointed")) mark.classList.remove("pointed");
  for (const cursor of document.querySelectorAll(".cursor")) cursor.remove();
  readout.replaceChildren();
  current = null;
}

function readerOf(drawing) {
  if (!readers.has(drawing)) readers.set(drawing, (drawing.dataset.axes ? curveReader : markReader)(drawing));
  return readers.get(drawing);
}

// The readout goes under what it describes, or over it where there is more room, and so hides none of it.
function open(drawing, stop) {
  if (current === drawing && readerOf(drawing).last === stop) return;
  close();
  if (stop === undefined) return;
  [current, readerOf(drawing).last] = [drawing, stop];
  const { lines, beside } = readerOf(drawing).show(stop);
  readout.style.left = "0";
  write(readout, lines);
  const { width, height } = readout.getBoundingClientRect();
  const left = Math.max(4, Math.min(centre(beside)[0] - width / 2, document.documentElement.clientWidth - width - 4));
  const isUnder = innerHeight - beside.bottom > Math.min(height + 4, beside.top);
  const top = Math.max(4, Math.min(isUnder ? beside.bottom + 4 : beside.top - height - 4, innerHeight - height - 4));
  Object.assign(readout.style, { left: `${left + scrollX}px`, top: `${top + scrollY}px` });
}

function follow({ target, clientX, clientY }) {
  const drawing = target.closest?.(".drawing");
  if (drawing && readerOf(drawing).stops.length) open(drawing, readerOf(drawing).near(clientX, clientY));
  else close();
}

addEventListener("pointermove", follow);
addEventListener("pointerdown", follow);
addEventListener("pointercancel", close);
addEventListener("resize", close);
addEventListener("keydown", (event) => event.key === "Escape" && close());

for (const drawing of document.querySelectorAll(".drawing")) {
  Object.assign(drawing, { tabIndex: 0, role: "application", ariaRoleDescription: "chart, read by the arrow keys" });
  drawing.addEventListener("blur", () => current === drawing && close());
  drawing.addEventListener("focus", () => {
    // The page first scrolls to the chart. A key that comes sooner cancels this, through `close`.
    if (drawing.matches(":focus-visible")) pendingFrame = requestAnimationFrame(() => step(drawing, 0));
  });
  drawing.addEventListener("keydown", (event) => {
    if (!(event.key in STEPS) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    step(drawing, STEPS[event.key]);
  });
}

function step(drawing, by) {
  const { stops, last } = readerOf(drawing);
  const from = Math.max(stops.indexOf(last ?? 10), 0);
  open(drawing, stops[Math.max(0, Math.min(from + by, stops.length - 1))]);
}

for (const form of document.querySelectorAll(".cutoff")) {
  const [curves, input, answer] = [curvesOf(form), form.querySelector("input"), form.querySelector("[aria-live]")];
  const update = () => {
    const share = input.valueAsNumber;
    write(answer, share > 0 && share <= 100 ? describe(curves, share).slice(1) : ["Enter a share above 0, up to 100."]);
  };
  input.addEventListener("input", update);
  update();
}
