// Line plots in SVG.
const COLOURS = ["#f2b04c", "#5cb8f0", "#7fd18b", "#e87fa6", "#b79cf2", "#d8dce3"];

const format = (value, digits = 3) =>
  Number.isFinite(value) ? String(Number(value.toPrecision(digits))) : String(value ?? "none");

function addShape(parent, tag, attributes, text = "") {
  const shape = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  shape.textContent = text;
  return parent.appendChild(shape);
}

// Round ticks around the values, and the map from a value to a place between `from` and `to`.
function makeAxis(values, from, to) {
  const least = Math.min(...values), span = Math.max(...values) - least || Math.abs(least) || 1;
  const unit = 10 ** Math.floor(Math.log10(span / 6));
  const step = unit * [1, 2, 5, 10].find(factor => span / (unit * factor) <= 6.001);
  const first = Math.floor(least / step), last = Math.ceil((least + span) / step - 1e-9);
  return {
    ticks: Array.from({ length: last - first + 1 }, (_, i) => (first + i) * step),
    place: value => from + (to - from) * (value / step - first) / (last - first),
  };
}

// `lines` maps each name to its [x, y] points. Returns whether there was anything to draw.
function drawPlot(holder, lines, xLabel, yLabel) {
  holder.replaceChildren();
  const drawn = Object.entries(lines)
    .map(([name, points]) => [name, points.filter(point => point.every(Number.isFinite))])
    .filter(([, points]) => points.length > 1);
  if (!drawn.length) return false;
  const all = drawn.flatMap(([, points]) => points);
  const x = makeAxis(all.map(point => point[0]), 58, 345);
  const y = makeAxis(all.map(point => point[1]), 240, 24);
  const svg = addShape(holder, "svg", { viewBox: "0 0 360 280", fill: "#9ba5b4", role: "img" });
  addShape(svg, "title", {}, `${yLabel} against ${xLabel}`);
  const centred = { "text-anchor": "middle" };
  for (const tick of x.ticks) {
    addShape(svg, "line", { x1: x.place(tick), x2: x.place(tick), y1: 24, y2: 240 });
    addShape(svg, "text", { x: x.place(tick), y: 255, ...centred }, format(tick, 5));
  }
  for (const tick of y.ticks) {
    addShape(svg, "line", { x1: 58, x2: 345, y1: y.place(tick), y2: y.place(tick) });
    addShape(svg, "text", { x: 53, y: y.place(tick) + 4, "text-anchor": "end" }, format(tick, 5));
  }
  addShape(svg, "text", { x: 200, y: 274, ...centred }, xLabel);
  addShape(svg, "text", { transform: "translate(10 132) rotate(-90)", ...centred }, yLabel);
  drawn.forEach(([name, points], i) => {
    const path = points.map(point => `${x.place(point[0])},${y.place(point[1])}`).join(" ");
    addShape(svg, "polyline", { points: path, stroke: COLOURS[i] });
    if (drawn.length > 1)
      addShape(svg, "text", { x: 58 + 290 * i / Math.max(drawn.length, 2.6), y: 14, fill: COLOURS[i] }, `— ${name}`);
  });
  return true;
}
